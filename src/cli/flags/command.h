// Commands and flags, over CLI11. For the main thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cli/flags/config_file.h"

namespace CLI {
class App;
}

namespace hearth::cli {

using Action = std::function<Result<>()>;

// What a flag takes.
struct Value {
  std::string type;   // for the help; empty for a flag that stands alone
  std::string shown;  // the default, for the help
  std::function<Result<>(const std::string& text)> set;
  bool several = false;   // `set` is called for each word after the flag, and each part between commas
  bool one_word = false;  // with `several`: the flag takes one word, and may be given again

  Value&& showing(std::string text) && {
    shown = std::move(text);
    return std::move(*this);
  }
};

// A command as its help shows it. The completions and the manual page are made of this.
struct Usage {
  struct Option {
    std::vector<std::string> names;  // one without dashes, for an argument
    std::string type;
    std::string shown;
    std::string help;
  };

  std::string path;  // such as "hearth cache ls"
  std::string help;
  std::vector<Option> arguments;
  std::vector<Option> flags;
  std::vector<std::string> examples;
  std::vector<Usage> subcommands;
};

// A command with its flags and subcommands. It hides CLI11, which is slow to compile.
class Command {
 public:
  Command(const std::string& name, const std::string& help, const std::string& version);
  Command(Command&&) = delete;

  // Without an action, one of its own subcommands must follow.
  Command& add(const std::string& name, const std::string& help, Action action = {});
  // The heading in the help of the flags that are added next.
  void group(std::string title) { group_ = std::move(title); }
  // `names` is "--flag", or "--flag,--alias". Flags are set in the order in which they were added.
  void flag(const std::string& names, Value value, const std::string& help);
  void argument(const std::string& name, Value value, const std::string& help, bool required = true);
  // Added to the complaint about a word that it does not know.
  void hint(std::string text) { hint_ = std::move(text); }
  void examples(const std::vector<std::string>& lines);

  // Gives a flag of this command a value from elsewhere, unless it has one. Does nothing where there is no such flag.
  Result<> offer(const std::string& flag, const std::string& text);
  // The same for a line of the configuration file, but that the flag must be one of this command's.
  Result<> offer(const Setting& setting);
  bool has(const std::string& flag) const { return flags_.contains(flag); }
  // Whether it has a value, from wherever.
  bool is_set(const std::string& flag) const { return has(flag) && flags_.at(flag).set; }
  bool on_command_line(const std::string& flag) const;
  std::vector<std::string> flags() const;
  Usage usage() const;
  // Fails unless the words name a subcommand of this one, a subcommand of that, and so on.
  Result<> check_path(const std::vector<std::string>& words) const;

  // Sets the flags, and yields the subcommand that was chosen. Or prints the help, the version or what is wrong, and
  // yields the exit code.
  Result<Command*, int> parse(int argc, char** argv);
  Result<> run() const { return action_(); }

 private:
  struct Flag {
    Value value;
    bool set = false;
  };

  explicit Command(std::shared_ptr<CLI::App> app) : app_(std::move(app)) {}
  Command& chosen();
  std::string path() const;
  std::string complain_of(const std::string& word) const;

  std::shared_ptr<CLI::App> app_;
  Action action_;
  Usage usage_;  // without the subcommands
  std::string hint_;
  std::string group_ = "OPTIONS";
  std::map<std::string, Flag> flags_;
  std::vector<std::unique_ptr<Command>> subcommands_;
};

}  // namespace hearth::cli
