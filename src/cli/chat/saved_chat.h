// The files of `hearth chat`. For the main thread.
#pragma once

#include <filesystem>

#include "chat/journal/exchange.h"
#include "io/file_system.h"

namespace hearth::cli {

// ~/.local/state/hearth/chats or the like. Chats are the user's own work, so they are not among the caches.
std::filesystem::path default_chat_folder();

struct ChatFile {
  std::string name;
  std::filesystem::path path;
};

// The newest first.
std::vector<ChatFile> list_chats(const std::filesystem::path& folder);
Result<std::vector<chat::Message>> read_chat(const std::filesystem::path& path);

// Removes the chats that were these threads, and returns their names. A chat that was saved without its conversation's
// id is known by the `exchanges`.
Result<std::vector<std::string>> remove_chats(const std::filesystem::path& folder,
                                              const std::unordered_set<Hash>& threads,
                                              const chat::Exchanges& exchanges);

// A chat that this process alone may write. docs/design/commands.md has the format.
class SavedChat {
 public:
  // Without a name, it is named after the time. There is no file before the first save().
  static Result<SavedChat> create(const std::filesystem::path& folder, const std::string& name);
  // Without a name, the newest.
  static Result<SavedChat> resume(const std::filesystem::path& folder, const std::string& name);

  const std::string& name() const { return name_; }
  bool on_disk() const;
  // Replaces the file whole or not at all, and durably. A chat in which nothing was said has none.
  Result<> save() const;

  std::vector<chat::Message> messages;
  std::string conversation;  // the server's id for it, at the last reply

 private:
  SavedChat(std::filesystem::path folder, std::string name) : folder_(std::move(folder)), name_(std::move(name)) {}
  std::filesystem::path path() const { return folder_ / (name_ + ".json"); }
  Result<> lock();

  std::filesystem::path folder_;
  std::string name_;
  io::FileLock lock_;
};

}  // namespace hearth::cli
