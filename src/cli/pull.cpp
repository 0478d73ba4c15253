#include "cli/pull.h"

#include <csignal>

#include "models/resolve.h"

namespace hearth::cli {

Result<> pull(const std::string& model) {
  // A file-size limit should fail a write with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const auto resolved = models::resolve(model);
  HEARTH_TRY(resolved);
  fmt::print("{}\n", resolved->files.front().string());
  return {};
}

}  // namespace hearth::cli
