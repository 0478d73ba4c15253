#include "chat/format/builtin.h"

#include "base/text.h"

namespace hearth::chat {
namespace {

// libllama renders a whole conversation to one string. To keep its markup apart from the messages, it is given
// stand-ins for them. The spaces show whether the format trims.
constexpr char kOpen = '\x01';
constexpr char kClose = '\x02';

std::string stand_in(size_t index) { return fmt::format(" {}{}{} ", kOpen, index, kClose); }

const char* role_name(Role role) {
  return role == Role::system ? "system" : role == Role::assistant ? "assistant" : "user";
}

std::string text_of(const Message& message) {
  std::string text = message.content;
  for (const ToolCall& call : message.calls) text += fmt::format("\n{}({})", call.name, call.arguments);
  return text;
}

class BuiltinFormat final : public Format {
 public:
  explicit BuiltinFormat(const engine::Model& model) : model_(model) {
    trims_ = skeleton({{Role::user}}, false).find(stand_in(0)) == std::string::npos;
    const auto ending = [&](const std::vector<Message>& messages, bool generation_prompt) {
      const std::string text = skeleton(messages, generation_prompt);
      return text.substr(std::min(text.size(), text.rfind(kClose) + 1 + padding()));
    };
    end_of_user_ = ending({{Role::user}}, false);
    end_of_reply_ = ending({{Role::user}, {Role::assistant}}, false);
  }

  std::string_view name() const override { return "built-in"; }
  const ReplySyntax& reply_syntax() const override { return plain_text_; }
  bool thinks_by_default() const override { return false; }
  // The defaults of transformers, which apply where a publisher names no others.
  engine::Sampling recommended_sampling(bool /*thinking*/) const override { return {.top_k = 50}; }

  Rendering render(const Conversation& conversation, ReasoningHistory /*history*/) const override {
    const std::string text = skeleton(conversation.messages, true);
    std::string_view rest = text;
    Rendering rendering;
    for (size_t open = rest.find(kOpen); open != std::string_view::npos; open = rest.find(kOpen)) {
      const size_t index = std::strtoul(&rest[open + 1], nullptr, 10);
      const Message& message = conversation.messages.at(index);
      Turn& turn = rendering.turns.emplace_back(Turn{message.role, index, {}, 0, message.role == Role::assistant});
      const std::string content = text_of(message);
      turn.markup.trusted(rest.substr(0, open - std::min(open, padding())));
      turn.markup.untrusted(trims_ ? trim(content) : content);
      rest.remove_prefix(std::min(rest.size(), rest.find(kClose) + 1 + padding()));
      const std::string& end = message.role == Role::assistant ? end_of_reply_ : end_of_user_;
      if (!rest.starts_with(end)) continue;
      turn.markup.trusted(end);
      rest.remove_prefix(end.size());
    }
    rendering.generation_prompt.trusted(rest);
    return rendering;
  }

  Markup finish_reply(const Message& rest, Stage /*stage*/) const override {
    return Markup().untrusted(text_of(rest)).trusted(end_of_reply_);
  }

 private:
  size_t padding() const { return trims_ ? 0 : 1; }

  std::string skeleton(const std::vector<Message>& messages, bool generation_prompt) const {
    std::vector<engine::RoleText> parts;
    parts.reserve(messages.size());
    for (const Message& message : messages) parts.push_back({role_name(message.role), stand_in(parts.size())});
    return model_.render_builtin(parts, generation_prompt).value_or("");
  }

  const engine::Model& model_;
  const ReplySyntax plain_text_{};
  bool trims_ = false;
  std::string end_of_user_;
  std::string end_of_reply_;
};

}  // namespace

Result<std::unique_ptr<Format>> make_builtin_format(const engine::Model& model) {
  const engine::RoleText sample{"user", "hello"};
  if (!model.render_builtin({&sample, 1}, true)) {
    return fail("cannot serve this model: libllama has no built-in format for its chat template");
  }
  return std::make_unique<BuiltinFormat>(model);
}

}  // namespace hearth::chat
