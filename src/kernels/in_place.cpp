#include "kernels/in_place.h"

#include <cstring>
#include <utility>

namespace hearth::kernels {
namespace {

// Kept at the end of a node's Params, of which these three ops use at most the first.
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
ggml_tensor& states_of(ggml_tensor& net) { return root(*net.src[5]); }
size_t output_bytes(const ggml_tensor& net) { return ggml_nelements(net.src[2]) * sizeof(float); }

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

// Whether `copy` takes all of the one state that `net` keeps back to the rows that `gather` read.
bool closes_chain(const ggml_tensor& gather, const ggml_tensor& net, const ggml_tensor& copy) {
  const ggml_tensor& source = *copy.src[0];
  const size_t bytes = ggml_nbytes(&gather);
  return copy.data == link_of(gather).rows && ggml_nbytes(net.src[5]) == bytes &&
         ggml_nbytes(&net) == output_bytes(net) + bytes && ggml_nbytes(&source) == bytes &&
         source.view_offs == output_bytes(net) && ggml_is_contiguous(&source) &&
         ggml_nelements(net.src[5]) == ggml_nelements(net.src[2]) / net.src[2]->ne[2] * net.src[2]->ne[0];
}

void set_chain(ggml_tensor& copy, float* rows) {
  ggml_tensor& net = root(*copy.src[0]);
  set_link(copy, {rows});
  set_link(net, {rows});
  set_link(states_of(net), {.in_place = rows, .last = &copy});
}

void break_chain(ggml_tensor& gather) {
  if (const Link link = link_of(gather); link.in_place) set_chain(*link.last, nullptr);
  set_link(gather, {});
}

}  // namespace

void InPlaceFinder::observe(ggml_tensor& node, const CustomParams& hook) {
  if (does_nothing(node)) return;
  const ggml_op op = taken_op(node, hook);
  const auto is_gather = [&](const ggml_tensor& tensor) { return taken_op(tensor, hook) == GGML_OP_GET_ROWS; };
  const auto is_net = [&](ggml_tensor& tensor) {
    return taken_op(tensor, hook) == GGML_OP_GATED_DELTA_NET && is_gather(states_of(tensor));
  };
  const ggml_tensor* previous = std::exchange(waiting_net_, is_net(node) ? &node : nullptr);

  if (op == GGML_OP_GET_ROWS) set_link(node, {.rows = consecutive_rows(node)});
  if (op == GGML_OP_GATED_DELTA_NET || op == GGML_OP_CPY) set_link(node, {});
  if (op == GGML_OP_CPY) {
    ggml_tensor& net = root(*node.src[0]);
    if (&net == previous && is_net(net) && closes_chain(states_of(net), net, node)) {
      return set_chain(node, static_cast<float*>(node.data));
    }
  }

  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (!node.src[i]) continue;
    ggml_tensor& source = root(*node.src[i]);
    if (is_gather(source)) {
      const Link link = link_of(source);
      if (op == GGML_OP_GATED_DELTA_NET && i == 5 && !link.last) {
        set_link(source, {.rows = link.rows, .last = &node});
      } else {
        break_chain(source);
      }
    } else if (is_net(source) && node.src[i]->view_offs + ggml_nbytes(node.src[i]) > output_bytes(source)) {
      break_chain(states_of(source));
    }
  }
}

float* states_in_place(const Params& params) { return link_in(params).in_place; }

}  // namespace hearth::kernels
