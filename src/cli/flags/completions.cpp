// Each script finds the command that has been typed so far, and then offers that command's words.
#include "cli/flags/completions.h"

#include <fmt/ranges.h>

#include <regex>

namespace hearth::cli {
namespace {

using Words = std::vector<std::string>;

// The command, and then all below it.
std::vector<const Usage*> with_subcommands(const Usage& command) {
  std::vector<const Usage*> all = {&command};
  for (const Usage& sub : command.subcommands) std::ranges::copy(with_subcommands(sub), std::back_inserter(all));
  return all;
}

std::string last_word(const std::string& path) { return path.substr(path.rfind(' ') + 1); }

// "a b" for the type "{a,b}", and nothing for any other.
std::string choices_of(const Usage::Option& option) {
  std::string words = option.type.starts_with('{') ? option.type.substr(1, option.type.size() - 2) : "";
  std::ranges::replace(words, ',', ' ');
  return words;
}

bool may_be_file(const Usage::Option& option) {
  return option.type == "FILE" || option.type == "PATH" || option.type == "DIR" || option.type == "MODEL";
}

// What may stand where no flag does.
Words operands_of(const Usage& command) {
  Words words;
  for (const Usage& sub : command.subcommands) words.push_back(last_word(sub.path));
  for (const Usage::Option& argument : command.arguments) words.push_back(choices_of(argument));
  return words;
}

// Between single quotes, as all three shells read it.
std::string in_quotes(const std::string& text) {
  return "'" + std::regex_replace(text, std::regex("'"), R"('\'')") + "'";
}

Words quoted_paths(const Usage& root) {
  Words paths;
  for (const Usage* command : with_subcommands(root)) paths.push_back(in_quotes(command->path));
  return paths;
}

std::string for_bash(const Usage& root) {
  std::string cases;
  for (const Usage* command : with_subcommands(root)) {
    Words flags;
    for (const Usage::Option& flag : command->flags) {
      for (const std::string& name : flag.names) {
        flags.push_back(name);
        if (flag.type.empty()) continue;
        cases += fmt::format("    '{}:{}:'*) words='{}' ;;\n", command->path, name, choices_of(flag));
      }
    }
    cases += fmt::format("    '{0}:'*:-*) words='{1}' ;;\n    '{0}:'*) words='{2}' ;;\n", command->path,
                         fmt::join(flags, " "), fmt::join(operands_of(*command), " "));
  }
  return fmt::format(R"(_hearth() {{
  local at=hearth word words
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$at $word" in {}) at="$at $word" ;; esac
  done
  case "$at:$3:$2" in
{}  esac
  COMPREPLY=($(compgen -W "$words" -- "$2"))
}}
complete -o default -F _hearth hearth
)",
                     fmt::join(quoted_paths(root), " | "), cases);
}

std::string zsh_action(const Usage::Option& option) {
  return !choices_of(option).empty() ? '(' + choices_of(option) + ')' : may_be_file(option) ? "_files" : " ";
}

std::string for_zsh(const Usage& root) {
  static const std::regex special(R"([\[\]:\\])");
  std::string cases;
  for (const Usage* command : with_subcommands(root)) {
    cases += fmt::format("  '{}') _arguments -S", command->path);
    for (const Usage::Option& flag : command->flags) {
      const std::string value = flag.type.empty() ? "" : ":value:" + zsh_action(flag);
      for (const std::string& name : flag.names) {
        cases += " \\\n    " +
                 in_quotes(fmt::format("*{}[{}]{}", name, std::regex_replace(flag.help, special, "\\$&"), value));
      }
    }
    const bool takes_files = std::ranges::any_of(command->arguments, may_be_file);
    cases += fmt::format(" \\\n    '*:argument:{{compadd {}{}}}' ;;\n", fmt::join(operands_of(*command), " "),
                         takes_files ? "; _files" : "");
  }
  return fmt::format(R"(#compdef hearth
local at=hearth word
for word in "${{(@)words[2,CURRENT-1]}}"; do
  case "$at $word" in ({}) at="$at $word" ;; esac
done
case $at in
{}esac
)",
                     fmt::join(quoted_paths(root), "|"), cases);
}

std::string for_fish(const Usage& root) {
  std::string script = fmt::format(R"(function __hearth_at
    set -l at hearth
    for word in (commandline -opc)[2..]
        contains -- "$at $word" {}; and set at "$at $word"
    end
    test "$at" = "$argv"
end
)",
                                   fmt::join(quoted_paths(root), " "));
  for (const Usage* command : with_subcommands(root)) {
    const std::string start = fmt::format("complete -c hearth -n '__hearth_at {}'", command->path);
    if (std::ranges::none_of(command->arguments, may_be_file)) script += start + " -f\n";
    for (const Usage& sub : command->subcommands)
      script += fmt::format("{} -a {} -d {}\n", start, last_word(sub.path), in_quotes(sub.help));
    for (const Usage::Option& argument : command->arguments) {
      if (!choices_of(argument).empty()) script += fmt::format("{} -a '{}'\n", start, choices_of(argument));
    }
    for (const Usage::Option& flag : command->flags) {
      script += start;
      for (const std::string& name : flag.names)
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -o " + name.substr(1);
      if (!flag.type.empty()) script += may_be_file(flag) ? " -r -F" : fmt::format(" -x -a '{}'", choices_of(flag));
      script += fmt::format(" -d {}\n", in_quotes(flag.help));
    }
  }
  return script;
}

}  // namespace

std::string completions(const Usage& root, Shell shell) {
  return shell == Shell::bash ? for_bash(root) : shell == Shell::zsh ? for_zsh(root) : for_fish(root);
}

}  // namespace hearth::cli
