#include "cli/terminal/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <system_error>

namespace hearth::cli {

int with_checked_output(const std::function<int()>& command) {
  // A closed stream would give its number to the next file that is opened, and the output would land there.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY);
  }
  // To close a terminal is a way to leave, and nobody misses what follows.
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  int code = 0;
  int cause = 0;
  try {
    code = command();
  } catch (const std::system_error& error) {
    // fmt::print throws this.
    if (std::ferror(stdout) == 0) throw;
    cause = error.code().value();
  }
  if (std::fflush(stdout) != 0) cause = errno;
  if (std::ferror(stdout) == 0 || code != 0 || is_terminal) return code;
  std::fprintf(stderr, "hearth: cannot write the output%s%s\n", cause != 0 ? ": " : "",
               cause != 0 ? std::strerror(cause) : "");
  return 1;
}

}  // namespace hearth::cli
