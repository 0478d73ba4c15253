// The versions that a bug report needs. Safe from any thread.
#pragma once

#include <string>

namespace hearth::engine {

struct Versions {
  // Such as "hearth 0.3.0, libllama build 9222, ggml 0.12.0 (a1b2c3d)".
  std::string line() const;

  std::string hearth;
  std::string libllama;  // the build that Hearth was compiled against
  std::string ggml;      // of the library that is loaded
};

Versions versions();

}  // namespace hearth::engine
