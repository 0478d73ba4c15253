// Gemma 3, which has neither tools nor reasoning. A system message is the start of the user's turn after it.
#include "base/text.h"
#include "chat/format/family.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEndOfGemma3Turn = "<end_of_turn>\n";

class Gemma3Format final : public FamilyFormat {
 public:
  std::string_view name() const override { return "gemma-3"; }
  const ReplySyntax& reply_syntax() const override { return plain_text_; }
  bool thinks_by_default() const override { return false; }
  engine::Sampling recommended_sampling(bool /*thinking*/) const override { return {.top_p = 0.95F, .top_k = 64}; }
  Markup finish_reply(const Message& rest, Stage /*stage*/) const override {
    return Markup().untrusted(rest.content).trusted(kEndOfGemma3Turn);
  }

 private:
  bool thinks(const Conversation& /*conversation*/) const override { return false; }
  size_t first_current(std::span<const Message> /*messages*/) const override { return 0; }
  size_t write_preamble(const Conversation& /*conversation*/, bool /*thinking*/, Turn& /*turn*/) const override {
    return 0;
  }

  void write_text(const InHistory& at, Markup& out) const override {
    if (!at.follows(Role::system)) out.trusted("<start_of_turn>user\n");
    if (at.message().role == Role::system) {
      out.untrusted(at.message().content).untrusted("\n\n");
    } else {
      out.untrusted(strip_unicode(at.message().content)).trusted(kEndOfGemma3Turn);
    }
  }

  void write_results(const InHistory& at, size_t count, Markup& out) const override {
    for (size_t i = 0; i < count; ++i) write_text({at.messages, at.index + i}, out);
  }

  static void open_reply(const InHistory& at, Markup& out) {
    if (at.follows(Role::system)) out.trusted(kEndOfGemma3Turn);
    out.trusted("<start_of_turn>model\n");
  }

  void write_reply(const InHistory& at, Markup& out) const override {
    open_reply(at, out);
    out.untrusted(strip_unicode(at.message().content));
    for (const ToolCall& call : at.message().calls) out.untrusted(fmt::format("\n{}({})", call.name, call.arguments));
    out.trusted(kEndOfGemma3Turn);
  }

  void write_generation_prompt(const Conversation& /*conversation*/, const InHistory& at,
                               Rendering& out) const override {
    open_reply(at, out.generation_prompt);
  }

  const ReplySyntax plain_text_{};
};

}  // namespace

std::unique_ptr<Format> recognise_gemma3(const TemplateText& source) {
  if (!source.has("<start_of_turn>", "<end_of_turn>", "first_user_prefix") || source.has("tools")) return nullptr;
  return std::make_unique<Gemma3Format>();
}

}  // namespace hearth::chat
