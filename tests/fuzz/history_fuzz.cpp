// Reads the input as what a client does to one conversation, and has each request rendered, explained and journalled.
// A byte below kSteps begins a step, and the text up to the next belongs to it.
#include "base/check.h"
#include "base/text.h"
#include "chat/format/qwen.h"
#include "chat/prompt/prompter.h"
#include "explain/divergence.h"
#include "fuzz/vocabulary.h"
#include "support/memory_file_system.h"
#include "support/spelled_reply.h"

namespace hearth::chat {
namespace {

using test::vocabulary;

// The first four add a message with that Role.
enum Step { kAsk = 4, kInterrupt, kDrop, kRewrite, kTool, kSteps };

class Client {
 public:
  explicit Client(uint8_t options)
      : most_tokens_((options & 16) != 0 ? 200 : SIZE_MAX),
        prompter_(vocabulary(), *format_, journal_,
                  {static_cast<ReasoningHistory>((options >> 2) & 1), static_cast<Stabilize>(options % 4),
                   (options & 8) != 0}) {
    conversation_.thinking = (options & 32) != 0;
  }

  void take(int step, std::string bytes) {
    std::vector<Message>& messages = conversation_.messages;
    if (step == kAsk || step == kInterrupt) return ask(bytes, step == kAsk);
    const std::string text = take_utf8(bytes);
    if (step < kAsk) messages.push_back({static_cast<Role>(step), text});
    if (step == kTool) conversation_.tools.push_back({text, text, "{}"});
    if (step == kDrop && !messages.empty()) messages.erase(messages.end() - 1 - text.size() % messages.size());
    if (step == kRewrite && !messages.empty()) messages[text.size() % messages.size()].content = text;
  }

 private:
  void ask(std::string_view said, bool complete) {
    if (conversation_.messages.empty()) return;
    auto [prompt, exchange] = prompter_.prepare(conversation_, {most_tokens_});
    for (const Mark& mark : prompt.marks) HEARTH_CHECK(mark.position < prompt.tokens.size());
    for (const PromptTurn& turn : prompt.turns) HEARTH_CHECK(turn.message <= conversation_.messages.size());
    explain::find_divergence(prompt, 0, journal_, vocabulary());

    Reply reply(vocabulary(), *format_, prompt.opening, conversation_.tools, {});
    const Message message = test::spell(said, complete, vocabulary(), reply);
    prompter_.record(prompt, exchange, reply, !complete);
    prompter_.rewritten_after(conversation_, reply.message(), {most_tokens_});
    conversation_.messages.push_back(message);
  }

  const size_t most_tokens_;
  const std::unique_ptr<Format> format_ = make_qwen_format(QwenVersion::v3_5, true);
  test::MemoryFileSystem disk_;
  store::Store store_{test::options_on(disk_)};
  Journal journal_{store_, kMiB};
  Prompter prompter_;
  Conversation conversation_;
};

}  // namespace
}  // namespace hearth::chat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hearth::chat;
  if (size < 2) return 0;
  Client client(data[0]);
  const uint8_t* end = data + size;
  for (const uint8_t* step = data + 1; step != end;) {
    const uint8_t* next = std::find_if(step + 1, end, [](uint8_t byte) { return byte < kSteps; });
    client.take(*step % kSteps, {step + 1, next});
    step = next;
  }
  return 0;
}
