// `hearth chat`. For the main thread.
#pragma once

#include "cli/client/completion.h"
#include "cli/flags/model_settings.h"

namespace hearth::cli {

struct ChatOptions {
  Remote remote;
  std::string model;     // if given, it is served in this process, in place of `remote`
  ModelSettings served;  // with a model

  std::filesystem::path folder;
  std::string name;
  bool resume = false;
  bool list = false;  // only list the saved chats

  std::optional<std::string> system;  // nothing: the resumed chat's own, or else a fixed text
  Question settings;
  bool thinking = false;  // beats no_thinking, which may come from a variable
  bool no_thinking = false;
};

Result<> run_chat(ChatOptions options);

}  // namespace hearth::cli
