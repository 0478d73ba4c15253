#include "kernels/in_place.h"

#include <cstring>
#include <utility>

namespace hearth::kernels {
namespace {

// Kept at the end of a node's Params, of which these ops' kernels read at most the first.
struct Link {
  float* in_place;
  const void* rows;   // of a gather: where its rows begin, if they are consecutive and only the chain reads them
  ggml_tensor* last;  // of a gather: the last node of its chain so far
};
constexpr size_t kLinkOffset = 2;
static_assert(kLinkOffset * sizeof(int32_t) + sizeof(Link) <= sizeof(Params));

Link link_in(const Params& params) {
  Link link;
  std::memcpy(&link, &params[kLinkOffset], sizeof(link));
  return link;
}

Link link_of(const ggml_tensor& node) { return link_in(TakenParams::of(node).original); }

void set_link(ggml_tensor& node, const Link& link) {
  TakenParams params = TakenParams::of(node);
  std::memcpy(&params.original[kLinkOffset], &link, sizeof(link));
  params.store_in(node);
}

ggml_tensor& root(ggml_tensor& tensor) { return tensor.view_src ? *tensor.view_src : tensor; }
size_t output_bytes(const ggml_tensor& net) { return ggml_nelements(net.src[2]) * sizeof(float); }
int64_t tokens_of(const ggml_tensor& net) { return net.src[2]->ne[2]; }

// The states that follow a delta rule's outputs, as delta_net.cpp lays them out.
struct KeptStates {
  explicit KeptStates(const ggml_tensor& net)
      : first(output_bytes(net)),
        bytes(first / tokens_of(net) * net.src[2]->ne[0]),
        count((ggml_nbytes(&net) - first) / bytes),
        newest_first(TakenParams::of(net).original[0] > 0) {}

  size_t newest() const { return first + (newest_first ? 0 : count - 1) * bytes; }

  size_t first, bytes, count;
  bool newest_first;
};

bool does_nothing(const ggml_tensor& node) {
  return node.op == GGML_OP_VIEW || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_PERMUTE ||
         node.op == GGML_OP_TRANSPOSE || ggml_is_empty(&node);
}

const void* consecutive_rows(const ggml_tensor& gather) {
  const ggml_tensor& table = *gather.src[0];
  // Only an input of the graph has its values before the graph runs.
  if (root(*gather.src[1]).op != GGML_OP_NONE || !ggml_is_contiguous(&table)) return nullptr;
  const auto* ids = row_at<int32_t>(*gather.src[1], 0);
  for (int64_t i = 0; i < gather.ne[1]; ++i) {
    if (ids[i] != ids[0] + i || ids[i] < 0 || ids[i] >= table.ne[1]) return nullptr;
  }
  return row_at<float>(table, ids[0]);
}

// Build 9222 copies every kept state back, also those from before a short batch's first token, which nothing wrote.
bool copies_nothing(const ggml_tensor& net, const ggml_tensor& copy) {
  const KeptStates kept(net);
  const ggml_tensor& source = *copy.src[0];
  return !kept.newest_first && source.view_offs >= kept.first &&
         source.view_offs + ggml_nbytes(&source) + tokens_of(net) * kept.bytes <= ggml_nbytes(&net);
}

// The chains among the nodes that one hook has taken.
class Chains {
 public:
  explicit Chains(const CustomParams& hook) : hook_(hook) {}

  bool is(const ggml_tensor& tensor, ggml_op op) const { return taken_op(tensor, hook_) == op; }

  // Null unless `node` is a gather, or a pad or a delta rule that has its states from one.
  ggml_tensor* gather_of(ggml_tensor& node) const {
    ggml_tensor* at = is(node, GGML_OP_GATED_DELTA_NET) ? &root(*node.src[5]) : &node;
    if (is(*at, GGML_OP_PAD)) at = &root(*at->src[0]);
    return is(*at, GGML_OP_GET_ROWS) ? at : nullptr;
  }

  // Whether `copy` takes all of the one state that `net` writes back to the rows that its gather read.
  bool closes(ggml_tensor& net, const ggml_tensor& copy) const {
    const KeptStates kept(net);
    const ggml_tensor &source = *copy.src[0], &states = root(*net.src[5]), *gather = gather_of(net);
    const bool is_padded = is(states, GGML_OP_PAD);
    const ggml_tensor& read = is_padded ? *states.src[0] : *net.src[5];
    return gather != nullptr && copy.data == link_of(*gather).rows && (kept.count == 1 || tokens_of(net) == 1) &&
           ggml_nbytes(gather) == kept.bytes && ggml_nbytes(&read) == kept.bytes &&
           (!is_padded || (read.ne[1] == 1 && ggml_are_same_shape(&states, net.src[5]))) &&
           ggml_nbytes(&source) == kept.bytes && source.view_offs == kept.newest() && ggml_is_contiguous(&source);
  }

  void set(ggml_tensor& copy, float* rows) const {
    ggml_tensor& net = root(*copy.src[0]);
    for (ggml_tensor* node : {&copy, &net, &root(*net.src[5])}) set_link(*node, {rows});
    set_link(*gather_of(net), {.in_place = rows, .last = &copy});
  }

  // Extends or breaks the chain, if there is one, that operand `index` of `node` belongs to.
  void note_read(ggml_tensor& node, int index) const {
    const ggml_tensor& operand = *node.src[index];
    ggml_tensor& source = root(*node.src[index]);
    ggml_tensor* gather = gather_of(source);
    if (gather == nullptr) return;
    const bool is_net = is(source, GGML_OP_GATED_DELTA_NET);
    if (is_net && operand.view_offs + ggml_nbytes(&operand) <= output_bytes(source)) return;
    const Link link = link_of(*gather);
    const bool is_next = is(node, GGML_OP_PAD) || (is(node, GGML_OP_GATED_DELTA_NET) && index == 5);
    if (!is_net && is_next && link.last == (gather == &source ? nullptr : &source)) {
      return set_link(*gather, {.rows = link.rows, .last = &node});
    }
    if (link.in_place) set(*link.last, nullptr);
    set_link(*gather, {});
  }

 private:
  const CustomParams& hook_;
};

}  // namespace

void InPlaceFinder::observe(ggml_tensor& node, const CustomParams& hook) {
  if (does_nothing(node)) return;
  const Chains chains(hook);
  const ggml_op op = taken_op(node, hook);
  if (op == GGML_OP_GET_ROWS) set_link(node, {.rows = consecutive_rows(node)});
  if (op == GGML_OP_PAD || op == GGML_OP_GATED_DELTA_NET || op == GGML_OP_CPY) set_link(node, {});

  const ggml_tensor* previous = std::exchange(waiting_net_, op == GGML_OP_GATED_DELTA_NET ? &node : nullptr);
  if (op == GGML_OP_CPY && &root(*node.src[0]) == previous && chains.is(*previous, GGML_OP_GATED_DELTA_NET)) {
    ggml_tensor& net = root(*node.src[0]);
    if (copies_nothing(net, node)) {
      waiting_net_ = previous;
      return set_link(node, {static_cast<float*>(node.data)});
    }
    if (chains.closes(net, node)) return chains.set(node, static_cast<float*>(node.data));
  }
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (node.src[i]) chains.note_read(node, i);
  }
}

float* states_in_place(const Params& params) { return link_in(params).in_place; }

}  // namespace hearth::kernels
