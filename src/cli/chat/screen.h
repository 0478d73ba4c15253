// The chat's output. All text is made inert first. Replies go to standard output and the rest to standard error, so
// that a pipe gets the replies alone. For the main thread.
#pragma once

#include <cstdio>
#include <string_view>

namespace hearth::cli {

class Screen {
 public:
  Screen();

  void reply(std::string_view text) { write(stdout, text, false); }
  void reasoning(std::string_view text) { write(stderr, text, true); }
  // These two take a line of their own.
  void note(std::string_view line);
  void problem(std::string_view line);
  void end_line();

  // Nobody reads the replies any more.
  bool closed() const { return std::ferror(stdout) != 0; }

 private:
  void write(std::FILE* stream, std::string_view text, bool dim);

  bool dims_;
  std::FILE* open_line_ = nullptr;  // the stream whose last line has no end yet
};

}  // namespace hearth::cli
