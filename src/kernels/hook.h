// The entry point of the kernels. A Hook's callback runs on the model's thread.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct ggml_tensor;

namespace hearth::kernels {

// Hands the CPU nodes of a ggml graph to Hearth's kernels, which then run on ggml's own threads.
//
// A Hook serves one context, and must outlive it: the nodes that it has taken point back to it. The
// accessors may be called from any thread.
class Hook {
 public:
  Hook();
  ~Hook();
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;

  // Pass as llama_context_params::cb_eval, with the Hook as user data.
  static bool on_node(ggml_tensor* node, bool ask, void* hook);
  // Likewise as abort_callback. It stops a graph in which a kernel has run out of memory.
  static bool should_abort(void* hook);
  // Once true, the graph's results are undefined and no kernel runs again.
  bool out_of_memory() const;

  // The number of nodes taken over so far. A node of a reused graph counts each time that it is offered.
  uint64_t nodes_taken() const;

  // Distinct short descriptions, such as "MUL_MAT iq1_s", of heavy CPU nodes that were left to ggml.
  std::vector<std::string> left_to_ggml() const;

  // Sets all the callbacks in libllama's parameters of a context.
  void attach(auto& params) {
    params.cb_eval = on_node;
    params.abort_callback = should_abort;
    params.cb_eval_user_data = params.abort_callback_data = this;
  }

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// The Highway target chosen at run time, such as "AVX2".
std::string target_name();
// Leaves out the targets beyond AVX2 from now on, for the whole process. It changes nothing on other processors.
void hold_to_avx2();

}  // namespace hearth::kernels
