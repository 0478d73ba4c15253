#include "engine/runtime.h"

#include <llama.h>

#include <mutex>
#include <string_view>
#include <utility>

#include "base/log.h"

namespace hearth::engine {
namespace {

thread_local std::string first_error;

void on_log(ggml_log_level level, const char* text, void* /*user*/) {
  std::string_view line = text;
  while (line.ends_with('\n')) line.remove_suffix(1);
  if (level == GGML_LOG_LEVEL_DEBUG || level == GGML_LOG_LEVEL_CONT || line.empty()) return;
  log::debug("libllama: {}", line);
  if (level != GGML_LOG_LEVEL_ERROR || !first_error.empty()) return;
  // Drop the name of the function that logged it.
  const size_t colon = line.find(": ");
  if (colon != std::string_view::npos && colon < line.find(' ')) line.remove_prefix(colon + 2);
  first_error = line.substr(0, line.find('\n'));
}

}  // namespace

void start_runtime(bool own_kernels) {
  static std::once_flag started;
  std::call_once(started, [] {
    llama_log_set(on_log, nullptr);
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(HEARTH_BACKEND_DIR);
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    llama_backend_init();
  });
  if (!own_kernels) return;
  if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS")) ggml_backend_unload(blas);
}

Gpu find_gpu() {
  Gpu discrete;
  Gpu integrated{.shares_host_memory = true};
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    const auto type = ggml_backend_dev_type(device);
    if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) continue;
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    Gpu& sum = type == GGML_BACKEND_DEVICE_TYPE_GPU ? discrete : integrated;
    sum.name += (sum.name.empty() ? "" : ", ") + std::string(ggml_backend_dev_description(device));
    sum.memory += free;
  }
#if defined(__APPLE__) && defined(__aarch64__)
  discrete.shares_host_memory = true;
#endif
  return discrete.name.empty() ? integrated : discrete;
}

std::string take_library_error() {
  return first_error.empty() ? "libllama gave no reason" : std::exchange(first_error, {});
}

}  // namespace hearth::engine
