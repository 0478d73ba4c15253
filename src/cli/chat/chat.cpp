#include "cli/chat/chat.h"

#include <random>

#include "api/server.h"
#include "base/text.h"
#include "cli/chat/session.h"
#include "cli/fit/fit.h"
#include "cli/terminal/inert_text.h"
#include "cli/terminal/signals.h"

namespace hearth::cli {
namespace {

// No date, folder or id may go in here: one changed byte would cost every chat its cache.
constexpr const char* kSystemText = "You are a helpful assistant.";
constexpr size_t kTitleBytes = 60;

std::string describe(const std::vector<chat::Message>& messages) {
  const auto first = std::ranges::find(messages, chat::Role::user, &chat::Message::role);
  std::string title = first == messages.end() ? "" : first->content.substr(0, kTitleBytes);
  return fmt::format("{:>4} asked  {}", std::ranges::count(messages, chat::Role::user, &chat::Message::role),
                     take_utf8(title));
}

void print_chats(const std::filesystem::path& folder) {
  const std::vector<ChatFile> chats = list_chats(folder);
  for (const ChatFile& file : chats) {
    const auto messages = read_chat(file.path);
    fmt::print("{:<20} {}\n", inert_line(file.name),
               inert_line(messages ? describe(*messages) : messages.error().message));
  }
  fmt::print("{} chats in {}\n", chats.size(), folder.string());
}

void set_system_text(std::vector<chat::Message>& messages, const std::string& text) {
  if (!messages.empty() && messages.front().role == chat::Role::system) messages.erase(messages.begin());
  if (!text.empty()) messages.insert(messages.begin(), {chat::Role::system, text});
}

Result<> chat_with(const Remote& remote, Question settings, SavedChat& saved) {
  const auto model = ask_model(remote);
  HEARTH_TRY(model);
  settings.model = model->name;
  return converse(remote, settings, saved);
}

// On a free loopback port, under a key that only this process knows.
Result<> serve_and_chat(ChatOptions& options, SavedChat& saved) {
  service::Options& own = options.served.service;
  const auto model = get_model(options.served.model, own);
  HEARTH_TRY(model);
  own.model_files = model->files;
  own.found_projector = model->projector;
  const auto fleet =
      service::Fleet::open({{.name = model->name, .options = own, .defaults = options.served.defaults}}, {});
  HEARTH_TRY(fleet);
  std::random_device random;
  const std::string key = fmt::format("{:x}{:x}{:x}{:x}", random(), random(), random(), random());
  const auto server = api::Server::listen({.port = 0, .api_key = key});
  HEARTH_TRY(server);
  (*server)->serve(**fleet);
  Result<> done = chat_with({(*server)->url(), key}, options.settings, saved);
  (*fleet)->stop();
  return done;
}

}  // namespace

Result<> run_chat(ChatOptions options) {
  if (options.list) {
    print_chats(options.folder);
    return {};
  }
  let_writes_fail();
  auto saved = (options.resume ? SavedChat::resume : SavedChat::create)(options.folder, options.name);
  HEARTH_TRY(saved);
  if (options.system || !options.resume) set_system_text(saved->messages, options.system.value_or(kSystemText));
  if (options.thinking || options.no_thinking) options.settings.thinking = options.thinking;
  return options.model.empty() ? chat_with(options.remote, options.settings, *saved) : serve_and_chat(options, *saved);
}

}  // namespace hearth::cli
