#include "cli/flags/man_page.h"

#include <fmt/ranges.h>

namespace hearth::cli {
namespace {

// One line of text, which roff takes for no request and leaves as it was typed.
std::string roff_line(std::string_view text) {
  std::string line = "\\&";
  for (const char c : text)
    line += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\'' ? "\\(aq" : c == '`' ? "\\(ga" : std::string(1, c);
  return line + '\n';
}

std::string roff_of(const Usage::Option& option) {
  // The default for one of these is the builder's own.
  const bool is_local = option.shown.starts_with('/') || option.names[0] == "--threads";
  const std::string usual = option.shown.empty() || is_local ? "" : fmt::format(" (default: {})", option.shown);
  const std::string type = option.type.empty() || option.type == option.names[0] ? "" : ' ' + option.type;
  return ".TP\n.B\n" + roff_line(fmt::format("{}{}", fmt::join(option.names, ", "), type)) +
         roff_line(option.help + usual);
}

std::string roff_of(const Usage& command) {
  std::string text;
  for (const auto* options : {&command.arguments, &command.flags}) {
    for (const Usage::Option& option : *options) text += roff_of(option);
  }
  if (!command.examples.empty()) {
    text += ".PP\n.nf\n";
    for (const std::string& example : command.examples) text += roff_line(example);
    text += ".fi\n";
  }
  for (const Usage& sub : command.subcommands)
    text += fmt::format(".SS {}\n{}{}", sub.path, roff_line(sub.help), roff_of(sub));
  return text;
}

}  // namespace

std::string man_page(const Usage& root, std::string_view version) {
  return fmt::format(R"(.TH HEARTH 1 "" "Hearth {}"
.SH NAME
hearth \- {}
.SH SYNOPSIS
.B hearth
.I COMMAND
.RI [ FLAG ...]
.SH COMMANDS
{}.SH ENVIRONMENT
Each flag of serve has a variable, such as HEARTH_CACHE_DIR for \-\-cache\-dir.
It applies to every command that takes the flag, and a flag beats it.
.SH FILES
.TP
.I ~/.config/hearth/config.toml
Flags for every command, unless \-\-config names another file.
.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a flag, a variable or a configuration that cannot be read.
.SH SEE ALSO
The manual is in share/doc/hearth, under the prefix of the installation.
)",
                     version, root.help, roff_of(root));
}

}  // namespace hearth::cli
