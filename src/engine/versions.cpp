#include "engine/versions.h"

#include <fmt/format.h>
#include <ggml.h>

namespace hearth::engine {

std::string Versions::line() const {
  return fmt::format("hearth {}, libllama build {}, ggml {}", hearth, libllama, ggml);
}

Versions versions() {
  return {HEARTH_VERSION, HEARTH_LLAMA_BUILD, fmt::format("{} ({})", ggml_version(), ggml_commit())};
}

}  // namespace hearth::engine
