#include "cli/flags/command.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "cli/flags/suggestion.h"

namespace hearth::cli {
namespace {

constexpr const char* kVersionHelp = "Print the version and exit";

void set_or_throw(const std::string& name, const Value& value, const std::string& text) {
  if (const auto done = value.set(text); !done) throw CLI::ValidationError(name, done.error().message);
}

}  // namespace

Command::Command(const std::string& name, const std::string& help, const std::string& version)
    : app_(std::make_shared<CLI::App>(help, name)) {
  app_->set_version_flag("--version", version, kVersionHelp);
  app_->require_subcommand(0, 1);
  const auto formatter = app_->get_formatter();
  formatter->column_width(40);
  formatter->right_column_width(78);
  formatter->enable_description_formatting(false);
  formatter->enable_footer_formatting(false);
}

Command& Command::add(const std::string& name, const std::string& help, Action action) {
  // The parent's App owns the new one.
  const std::shared_ptr<CLI::App> app(app_, app_->add_subcommand(name, help));
  subcommands_.push_back(std::unique_ptr<Command>(new Command(app)));
  subcommands_.back()->action_ = std::move(action);
  return *subcommands_.back();
}

void Command::flag(const std::string& names, Value value, const std::string& help) {
  const std::string name = names.substr(0, names.find(','));
  usage_.flags.push_back({CLI::detail::split(names, ','), value.type, value.shown, help});
  Flag& flag = flags_[name] = Flag{std::move(value)};
  const auto set = [&flag, name](const CLI::results_t& texts) {
    for (const std::string& text : texts) set_or_throw(name, flag.value, text);
    return flag.set = true;
  };
  // For llama.cpp's short names, such as -ot.
  app_->allow_non_standard_option_names();
  CLI::Option& option = *app_->add_option(names, set, help);
  option.group(group_)->type_name(flag.value.type)->default_str(flag.value.shown);
  if (flag.value.type.empty()) option.expected(0);
  if (flag.value.several) option.expected(1, -1)->allow_extra_args(!flag.value.one_word)->delimiter(',');
  if (flag.value.one_word) option.expected(1);
  option.multi_option_policy(flag.value.several ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
}

void Command::argument(const std::string& name, Value value, const std::string& help, bool required) {
  const std::string type = value.type.starts_with('{') ? value.type : "";
  const bool several = value.several;
  usage_.arguments.push_back({{name}, value.type, "", help});
  const auto set = [name, value = std::move(value)](const CLI::results_t& texts) {
    for (const std::string& text : texts) set_or_throw(name, value, text);
    return true;
  };
  CLI::Option* option = app_->add_option(name, set, help)->required(required)->type_name(type);
  if (several) option->expected(0, -1)->allow_extra_args()->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Command::examples(const std::vector<std::string>& lines) {
  usage_.examples = lines;
  app_->footer(fmt::format("EXAMPLES:\n  {}", fmt::join(lines, "\n  ")));
}

Result<> Command::offer(const std::string& flag, const std::string& text) {
  const auto found = flags_.find(flag);
  if (found == flags_.end() || std::exchange(found->second.set, true)) return {};
  const Value& value = found->second.value;
  if (!value.several) return value.set(text);
  for (const std::string& part : CLI::detail::split(text, ',')) HEARTH_TRY(value.set(part));
  return {};
}

Result<> Command::offer(const Setting& setting) {
  const std::string key = setting.flag.substr(2);
  if (!has(setting.flag)) return fail("{}", complain_of(setting.flag));
  if (setting.malformed || (setting.values.size() != 1 && !flags_.at(setting.flag).value.several)) {
    return fail("write {} = VALUE, once, with quotes round a value that has spaces", key);
  }
  const auto taken = offer(setting.flag, fmt::to_string(fmt::join(setting.values, ",")));
  return taken ? taken : fail("{}: {}", key, taken.error().message);
}

Result<> Command::check_path(const std::vector<std::string>& words) const {
  if (words.empty()) return {};
  for (const auto& command : subcommands_) {
    if (command->app_->get_name() == words[0]) return command->check_path({words.begin() + 1, words.end()});
  }
  return fail("{}", complain_of(words[0]));
}

Usage Command::usage() const {
  Usage whole = usage_;
  whole.path = path();
  whole.help = app_->get_description();
  whole.flags.push_back({{"--help", "-h"}, "", "", "Print the help and exit"});
  if (app_->get_parent() == nullptr) whole.flags.push_back({{"--version"}, "", "", kVersionHelp});
  for (const auto& command : subcommands_) whole.subcommands.push_back(command->usage());
  return whole;
}

bool Command::on_command_line(const std::string& flag) const { return app_->count(flag) > 0; }

std::vector<std::string> Command::flags() const {
  std::vector<std::string> names;
  names.reserve(flags_.size());
  for (const auto& [name, flag] : flags_) names.push_back(name);
  return names;
}

Result<Command*, int> Command::parse(int argc, char** argv) {
  std::string problem;
  try {
    app_->parse(argc, argv);
  } catch (const CLI::Success& request) {
    return tl::unexpected(app_->exit(request));
  } catch (const CLI::ParseError& error) {
    // A mistyped word is the cause of whatever else CLI11 found, such as a missing argument.
    std::vector<std::string> unknown = app_->remaining(true);
    std::erase(unknown, "--");
    problem = unknown.empty() ? error.what() : chosen().complain_of(unknown.front());
  }
  Command& command = chosen();
  if (problem.empty() && command.action_) return &command;
  if (problem.empty()) {
    fmt::print(stderr, "{}", app_->help());
  } else {
    fmt::print(stderr, "hearth: {}{} `{} --help`\n", problem, problem.ends_with('?') ? " See" : "; see",
               command.path());
  }
  return tl::unexpected(2);
}

Command& Command::chosen() {
  for (const auto& command : subcommands_) {
    if (command->app_->parsed()) return command->chosen();
  }
  return *this;
}

std::string Command::path() const {
  std::string path = app_->get_name();
  for (const CLI::App* up = app_->get_parent(); up != nullptr; up = up->get_parent()) {
    path.insert(0, up->get_name() + ' ');
  }
  return path;
}

std::string Command::complain_of(const std::string& word) const {
  const bool is_flag = word.starts_with('-');
  if (!is_flag && action_) return fmt::format("the argument '{}' was not expected{}", word, hint_);
  std::vector<std::string> known;
  if (is_flag) {
    for (const CLI::Option* option : app_->get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
  } else {
    for (const auto& command : subcommands_) known.push_back(command->app_->get_name());
  }
  // What follows = may be a key.
  const std::string name = word.substr(0, word.find('='));
  const auto meant = suggest(name, known);
  return fmt::format("there is no {} {}{}", is_flag ? "flag" : "command", name,
                     meant ? fmt::format("; did you mean {}?", *meant) : hint_);
}

}  // namespace hearth::cli
