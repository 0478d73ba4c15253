#include "kernels/hook.h"

#include <ggml-backend.h>
#include <ggml.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "base/check.h"
#include "kernels/in_place.h"
#include "kernels/kernel.h"
#include "kernels/taken.h"

namespace hearth::kernels {
namespace {

const Kernel* kernel_for(ggml_op op) {
  switch (op) {
    case GGML_OP_MUL_MAT:
      return &kMulMat;
    case GGML_OP_MUL_MAT_ID:
      return &kMulMatId;
    case GGML_OP_FLASH_ATTN_EXT:
      return &kFlashAttention;
    case GGML_OP_GATED_DELTA_NET:
      return &kGatedDeltaNet;
    case GGML_OP_SSM_CONV:
      return &kSsmConv;
    case GGML_OP_CONCAT:
      return &kConcat;
    case GGML_OP_GET_ROWS:
      return &kGetRows;
    case GGML_OP_PAD:
      return &kPad;
    case GGML_OP_CPY:
      return &kCopy;
    case GGML_OP_ADD:
      return &kAdd;
    case GGML_OP_MUL:
      return &kMul;
    case GGML_OP_GLU:
      return &kGlu;
    case GGML_OP_UNARY:
      return &kUnary;
    case GGML_OP_RMS_NORM:
      return &kRmsNorm;
    case GGML_OP_L2_NORM:
      return &kL2Norm;
    default:
      return nullptr;
  }
}

// False for device memory, and for weights that ggml has repacked.
bool in_host_memory(const ggml_tensor* tensor) {
  ggml_backend_buffer_t buffer = tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
  return buffer && ggml_backend_buffer_is_host(buffer);
}

bool sources_in_host_memory(const ggml_tensor& node) {
  return std::ranges::all_of(node.src, [](const ggml_tensor* source) { return !source || in_host_memory(source); });
}

// An accelerator such as BLAS shares the CPU's buffers, and would abort on a custom node in its part of the graph.
bool accelerator_may_run(const ggml_tensor& node) {
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL &&
        ggml_backend_dev_supports_op(device, &node)) {
      return true;
    }
  }
  return false;
}

bool is_product(ggml_op op) { return op == GGML_OP_MUL_MAT || op == GGML_OP_MUL_MAT_ID; }

// The operand whose type best describes a heavy node, or null for a light one.
const ggml_tensor* heavy_operand(const ggml_tensor& node) {
  if (is_product(node.op) || node.op == GGML_OP_GATED_DELTA_NET) return node.src[0];
  return node.op == GGML_OP_FLASH_ATTN_EXT ? node.src[1] : nullptr;
}

}  // namespace

class Hook::Impl {
 public:
  // The layout of a custom node's parameters is private to ggml, so they are copied from one that it made.
  Impl() {
    ggml_context* context = ggml_init({.mem_size = ggml_tensor_overhead(), .no_alloc = true});
    HEARTH_CHECK(context);
    const ggml_tensor* model =
        ggml_custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, nullptr, 0, &compute, GGML_N_TASKS_MAX, this);
    const TakenParams params = TakenParams::of(*model);
    HEARTH_CHECK(params.op == GGML_OP_NONE && params.original == Params{});
    custom_ = params.custom;
    ggml_free(context);
  }

  void offer(ggml_tensor& node) {
    const bool taken_before = taken_op(node, custom_) != GGML_OP_NONE;
    if (taken_before || take(node)) nodes_taken_.fetch_add(1, std::memory_order_relaxed);
    in_place_.observe(node, custom_);
  }

  bool out_of_memory() const { return team_.out_of_memory.load(std::memory_order_relaxed); }

  uint64_t nodes_taken() const { return nodes_taken_.load(std::memory_order_relaxed); }

  std::vector<std::string> left_to_ggml() const {
    const std::scoped_lock lock(mutex_);
    return {left_.begin(), left_.end()};
  }

 private:
  static void compute(ggml_tensor* node, int thread, int threads, void* self) {
    const TakenParams params = TakenParams::of(*node);
    Impl& hook = *static_cast<Impl*>(self);
    if (thread == 0) hook.in_place_.note_running();
    if (hook.out_of_memory()) return;
    Worker worker(hook.team_, thread, threads);
    // Nothing may be thrown through ggml's threads.
    try {
      kernel_for(params.op)->run(*node, params.original, worker);
    } catch (const std::bad_alloc&) {
      hook.team_.out_of_memory = true;
    }
  }

  bool take(ggml_tensor& node) {
    const Kernel* kernel = kernel_for(node.op);
    if (!kernel || ggml_is_empty(&node) || !in_host_memory(&node)) return false;
    if (!sources_in_host_memory(node) || !kernel->accepts(node) || (is_product(node.op) && accelerator_may_run(node))) {
      note_left(node);
      return false;
    }
    // No kernel is running: the scheduler waits for one part of a graph before it offers the next.
    if (kernel->shared_bytes) team_.shared.reserve(kernel->shared_bytes(node));
    TakenParams params{.custom = custom_, .op = node.op};
    std::copy_n(node.op_params, params.original.size(), params.original.begin());
    params.store_in(node);
    node.op = GGML_OP_CUSTOM;
    return true;
  }

  void note_left(const ggml_tensor& node) {
    const ggml_tensor* operand = heavy_operand(node);
    if (!operand) return;
    const std::scoped_lock lock(mutex_);
    left_.insert(std::string(ggml_op_name(node.op)) + " " + ggml_type_name(operand->type));
  }

  Team team_;
  CustomParams custom_{};
  InPlaceFinder in_place_;
  std::atomic<uint64_t> nodes_taken_{0};
  mutable std::mutex mutex_;
  std::set<std::string> left_;
};

Hook::Hook() : impl_(std::make_unique<Impl>()) {}

Hook::~Hook() = default;

bool Hook::on_node(ggml_tensor* node, bool ask, void* hook) {
  if (!ask) return true;
  static_cast<Hook*>(hook)->impl_->offer(*node);
  return false;  // True would make the scheduler stop after this node to show us its result.
}

bool Hook::should_abort(void* hook) { return static_cast<Hook*>(hook)->out_of_memory(); }

bool Hook::out_of_memory() const { return impl_->out_of_memory(); }

uint64_t Hook::nodes_taken() const { return impl_->nodes_taken(); }

std::vector<std::string> Hook::left_to_ggml() const { return impl_->left_to_ggml(); }

}  // namespace hearth::kernels
