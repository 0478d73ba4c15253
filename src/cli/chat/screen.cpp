#include "cli/chat/screen.h"

#include <unistd.h>

#include "base/platform.h"
#include "cli/terminal/inert_text.h"

namespace hearth::cli {

Screen::Screen() : dims_(isatty(STDERR_FILENO) != 0 && !env("NO_COLOR") && env("TERM") != "dumb") {}

void Screen::note(std::string_view line) {
  end_line();
  write(stderr, inert_line(line), true);
  end_line();
}

void Screen::problem(std::string_view line) {
  end_line();
  write(stderr, "hearth: " + inert_line(line) + '\n', false);
}

void Screen::end_line() {
  if (open_line_ != nullptr) write(open_line_, "\n", false);
}

// Through stdio, since fmt::print throws once the terminal has gone.
void Screen::write(std::FILE* stream, std::string_view text, bool dim) {
  const std::string shown = inert(text);
  if (shown.empty()) return;
  if (stream != open_line_) end_line();
  std::fputs((dim && dims_ ? "\x1b[2m" + shown + "\x1b[0m" : shown).c_str(), stream);
  std::fflush(stream);
  open_line_ = shown.ends_with('\n') ? nullptr : stream;
}

}  // namespace hearth::cli
