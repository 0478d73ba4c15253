#pragma once

#include "chat/format/qwen.h"
#include "chat/prompt/prompter.h"
#include "support/memory_file_system.h"
#include "support/spelled_reply.h"
#include "support/tiny_model.h"

namespace hearth::test {

struct Written {
  Tokens prompt;
  Tokens reply;
  chat::Message message;
};

// The part of a server that makes prompts, on a disk in memory and with no model to run.
struct Server {
  explicit Server(const engine::Vocabulary& vocabulary, chat::PromptPolicy policy = {})
      : vocabulary(vocabulary), policy(policy) {
    restart();
  }

  void restart(uint64_t capacity = kMiB) {
    prompter.reset();
    journal.reset();
    store.reset();
    journal.emplace(store.emplace(options_on(disk)), capacity).load();
    prompter.emplace(vocabulary, *format, *journal, policy);
  }

  // Serves a request whose reply is `text`. One that is not complete was interrupted.
  Written write(const chat::Conversation& conversation, std::string_view text, bool complete = true) {
    auto [prompt, exchange] = prompter->prepare(conversation);
    chat::Reply reply(vocabulary, *format, prompt.opening, conversation.tools, {});
    chat::Message message = spell(text, complete, vocabulary, reply);
    prompter->record(prompt, exchange, reply, !complete);
    return {prompt.tokens, reply.tokens(), std::move(message)};
  }

  const engine::Vocabulary& vocabulary;
  chat::PromptPolicy policy;
  const std::unique_ptr<chat::Format> format = chat::make_qwen_format(chat::QwenVersion::v3_5, true);
  MemoryFileSystem disk;
  std::optional<store::Store> store;
  std::optional<chat::Journal> journal;
  std::optional<chat::Prompter> prompter;
};

}  // namespace hearth::test
