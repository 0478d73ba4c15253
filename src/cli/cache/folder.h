// `hearth cache`, on the local folder. For the main thread.
#pragma once

#include "cli/client/remote.h"
#include "store/store.h"

namespace hearth::cli {

enum class CacheAction { ls, verify, prune, clear, seal, pin, unpin, rm };

// What the actions on conversations are given.
struct ConversationOptions {
  std::string id;
  std::string search;
  bool json = false;
  bool titles = true;
  std::filesystem::path chat_folder;
  Remote remote;  // asked to make a change while a server holds the folder
};

// Such as "5 min ago".
std::string format_age(int64_t seconds);

// `ls` and `verify` also work beside a running server, and then change nothing.
Result<> tend_cache(CacheAction action, store::Options options, const ConversationOptions& asked = {});

}  // namespace hearth::cli
