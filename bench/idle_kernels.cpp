#include "idle_kernels.h"

#include <ggml.h>

#include "kernels/hook.h"

namespace hearth::kernels {

class Hook::Impl {};
Hook::Hook() = default;
Hook::~Hook() = default;
bool Hook::should_abort(void* /*hook*/) { return false; }

bool Hook::out_of_memory() const { return false; }

uint64_t Hook::nodes_taken() const { return 0; }
std::vector<std::string> Hook::left_to_ggml() const { return {}; }
std::string target_name() { return "idle"; }
void hold_to_avx2() {}

bool Hook::on_node(ggml_tensor* node, bool ask, void* /*hook*/) {
  if (bench::skip_arithmetic) node->op = GGML_OP_NONE;
  return !ask;
}

}  // namespace hearth::kernels
