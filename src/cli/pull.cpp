#include "cli/pull.h"

#include <csignal>

#include "cli/fit/fit.h"

namespace hearth::cli {

Result<> pull(const std::string& model, const service::Options& options) {
  // A file-size limit should fail a write with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const auto resolved = get_model(model, options, Purpose::pull);
  HEARTH_TRY(resolved);
  fmt::print("{}\n", resolved->files.front().string());
  return {};
}

}  // namespace hearth::cli
