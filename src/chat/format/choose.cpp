#include "chat/format/choose.h"

#include <nlohmann/json.hpp>
#include <regex>

#include "base/log.h"
#include "base/text.h"
#include "chat/format/qwen.h"
#include "chat/format/template_format.h"
#include "chat/format/template_probe.h"
#include "chat/json_text.h"
#include "io/file.h"

namespace hearth::chat {
namespace {

// The publisher ships the 0.8B and the 2B with thinking off.
constexpr uint64_t kSmallestThinker = 3'000'000'000;
// The variables that a request sets by other fields too, and that every family's renderer therefore reads.
constexpr std::string_view kCommonVariables[] = {"enable_thinking", "preserve_thinking", "reasoning_effort"};
constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}\n"
    "{{ message.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// A model's template, and the renderer of its family, which serves the requests for which it prints the same.
// docs/design/architecture.md says why three families have one.
class TemplateOfFamily final : public Format {
 public:
  TemplateOfFamily(std::unique_ptr<TemplateFormat> own, std::unique_ptr<Format> family, bool agree)
      : own_(std::move(own)), family_(std::move(family)), usual_(agree ? *family_ : *own_) {}

  std::string_view name() const override { return usual_.name(); }
  const ReplySyntax& reply_syntax() const override { return usual_.reply_syntax(); }
  bool thinks_by_default() const override { return usual_.thinks_by_default(); }
  engine::Sampling recommended_sampling(bool thinking) const override {
    return family_->recommended_sampling(thinking);
  }
  void add_implied(Conversation& conversation) const override { usual_.add_implied(conversation); }
  Markup finish_reply(const Message& rest, Stage stage) const override { return usual_.finish_reply(rest, stage); }

  Rendering render(const Conversation& conversation, ReasoningHistory history) const override {
    return format_for(conversation).render(conversation, history);
  }
  Rendering outline(const Conversation& conversation, ReasoningHistory history) const override {
    return format_for(conversation).outline(conversation, history);
  }
  Rendering render_after(Role last, Conversation rest) const override {
    const Format& format = format_for(rest);
    return format.render_after(last, std::move(rest));
  }

 private:
  const Format& format_for(const Conversation& conversation) const {
    if (conversation.template_variables.empty()) return usual_;
    const Json variables = parse_json(conversation.template_variables);
    for (auto item = variables.begin(); item != variables.end(); ++item) {
      if (std::ranges::count(kCommonVariables, item.key()) == 0 && own_->chat_template().source.reads(item.key()))
        return *own_;
    }
    return usual_;
  }

  const std::unique_ptr<TemplateFormat> own_;
  const std::unique_ptr<Format> family_;
  const Format& usual_;
};

// The short strings that a template quotes. One that was edited to act on a word of the client's has it among these.
std::string quoted_words(const std::string& source) {
  static const std::regex quoted(R"('([^'\\\n]{2,40})'|"([^"\\\n]{2,40})\")");
  std::string words = "words:";
  for (auto match = std::sregex_iterator(source.begin(), source.end(), quoted); match != std::sregex_iterator();
       ++match) {
    words += ' ' + match->str(1) + match->str(2);
  }
  return words + '.';
}

// People who quantise a model often edit its template, and most edits change no prompt.
bool prints_the_same(const Format& family, const TemplateFormat& own, const std::string& source) {
  using probe::said;
  const std::string words = quoted_words(source);
  Message call = probe::call();
  call.reasoning = probe::kReasoning;
  call.calls[0].arguments = R"({"probe_key": "a\nb", "more": [1, {"on": true}], "off": false})";
  Message result = said(Role::tool, std::string(size_t{1} << 17, 'x') + words);
  result.call_id = probe::kId;
  const Conversation conversations[] = {
      {{said(Role::user)}},
      {{said(Role::system, words), said(Role::user, words), said(Role::assistant), said(Role::user, words)}},
      {{said(Role::user), call, result}, {probe::tool()}},
      {{said(Role::system), said(Role::user), call, result, said(Role::assistant), said(Role::user)}, {probe::tool()}}};
  const auto text_of = [](const Format& format, const Conversation& conversation) {
    const Rendering rendering = format.render(conversation, ReasoningHistory::as_template);
    std::string text = rendering.failure;
    for (const Turn& turn : rendering.turns) text += turn.markup.text();
    return text + rendering.generation_prompt.text();
  };
  for (Conversation conversation : conversations) {
    family.add_implied(conversation);
    conversation.template_variables = R"({"preserve_thinking": false})";
    for (const std::optional<bool> thinking : {std::optional<bool>(), std::optional(true), std::optional(false)}) {
      // gpt-oss's template has no switch, and its renderer has.
      if (thinking && !own.chat_template().source.reads("enable_thinking")) continue;
      conversation.thinking = thinking;
      if (text_of(family, conversation) != text_of(own, conversation)) return false;
    }
  }
  return true;
}

// gpt-oss was trained on Harmony, which gives a tool's result as it is. Its template would turn a file into one line of
// JSON.
std::string with_raw_results(const std::string& source) {
  static const std::regex escaped(
      R"((to=assistant<\|channel\|>commentary<\|message\|>" *\+ *message\.content) *\| *tojson)");
  return std::regex_replace(source, escaped, "$1");
}

// The template itself, or a file of transformers' that holds it.
Result<std::string> read_template(const std::filesystem::path& file) {
  auto text = io::read_text(file);
  HEARTH_TRY(text);
  if (std::string rest = *text; take_utf8(rest) != *text) return fail("it is not UTF-8 text");
  const Json settings = parse_json(*text);
  if (!settings.is_object()) return text;
  const auto source = settings.find("chat_template");
  if (source == settings.end() || !source->is_string())
    return fail("it is JSON, and has no text under \"chat_template\"");
  return source->get<std::string>();
}

Result<std::unique_ptr<Format>> format_of(const std::string& source, const engine::Vocabulary& vocabulary,
                                          bool is_users) {
  auto own = TemplateFormat::make(source, vocabulary);
  HEARTH_TRY(own);
  const TemplateTraits& traits = (*own)->chat_template().traits;
  if ((traits.lists_tools || traits.prints_calls) && !(*own)->structured()) {
    log::warn("Hearth cannot read calls in the syntax of this chat template, and will refuse requests that have tools");
  }
  const TemplateText text(source);
  for (const auto recognise : {recognise_qwen, recognise_gemma4, recognise_gpt_oss}) {
    std::unique_ptr<Format> family = recognise(text);
    if (!family) continue;
    const bool agree = !is_users && prints_the_same(*family, **own, source);
    return std::make_unique<TemplateOfFamily>(std::move(*own), std::move(family), agree);
  }
  return std::move(*own);
}

}  // namespace

Result<std::unique_ptr<Format>> choose_format(const engine::Model& model, const std::filesystem::path& template_file) {
  const engine::Vocabulary& vocabulary = model.vocabulary();
  if (!template_file.empty()) {
    auto format = read_template(template_file).and_then([&](const std::string& source) {
      return format_of(source, vocabulary, true);
    });
    if (!format) return fail("cannot use the chat template {}: {}", template_file.string(), format.error().message);
    return format;
  }
  std::string source = model.chat_template();
  if (source.empty() && model.architecture().starts_with("qwen35")) {
    return make_qwen_format(QwenVersion::v3_5, model.parameters() >= kSmallestThinker);
  }
  if (source.empty()) {
    log::warn("this model has no chat template, so Hearth uses ChatML; give the right one with --chat-template");
    source = kChatMl;
  }
  auto format = format_of(with_raw_results(source), vocabulary, false);
  if (!format)
    return fail("cannot use this model's chat template: {}; give another with --chat-template", format.error().message);
  return format;
}

}  // namespace hearth::chat
