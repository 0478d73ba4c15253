// Lets the delta rule update recurrent states where they lie. For the model's thread.
#pragma once

#include <ggml.h>

#include "kernels/taken.h"

namespace hearth::kernels {

// libllama gathers a layer's recurrent states (GET_ROWS), advances them (GATED_DELTA_NET) and copies them back (CPY).
// When they go back to the rows that they came from and nothing else reads either copy, the delta rule can work on
// those rows, and the other nodes have nothing to do. Beside an MTP head earlier states are kept too, for which build
// 9222 adds a PAD, but a batch of one token has none. This finds such chains, anew for each run of a graph.
class InPlaceFinder {
 public:
  // To be called for every node in the graph's order, once `hook` has taken it or left it.
  void observe(ggml_tensor& node, const CustomParams& hook);
  // The nodes observed so far have begun to run, so it is too late to change them.
  void note_running() { waiting_net_ = nullptr; }

 private:
  const ggml_tensor* waiting_net_ = nullptr;  // the last node observed, if a delta rule; only compared
};

// For the kernel of any of those nodes: the rows to work on, or null if the node is to do its usual work.
float* states_in_place(const Params& params);

}  // namespace hearth::kernels
