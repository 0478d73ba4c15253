// The chat's input: lines, edited where there is a terminal, and the keys and signals that stop a reply or the chat. It
// has SIGINT, SIGTERM and SIGHUP for as long as it lives, so there can be only one. For the main thread.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hearth::cli {

class Keyboard {
 public:
  Keyboard();
  // SIGHUP stays ignored: a closing terminal sends several, and the cache may yet have to be saved.
  ~Keyboard();

  bool interactive() const;
  void remember(const std::string& line);
  // Valid UTF-8, with line feeds where several lines were pasted. Nothing once the chat is to end.
  std::optional<std::string> read_line();
  // Whether the reply should stop. Never waits, and keeps what is typed ahead for the next line.
  bool interrupted();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace hearth::cli
