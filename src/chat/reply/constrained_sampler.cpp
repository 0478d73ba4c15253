#include "chat/reply/constrained_sampler.h"

#include <cmath>

#include "base/clock.h"
#include "chat/calls/call_writer.h"
#include "chat/format/harmony.h"
#include "chat/reply/answer_matcher.h"
#include "chat/reply/token_mask.h"

namespace hearth::chat {
namespace {

// How far past its budget reasoning may run, to finish a character.
constexpr size_t kGrace = 3;

tl::unexpected<Unmet> unmet(Unmet::Part part, std::string message) {
  return tl::unexpected(Unmet{part, std::move(message)});
}

}  // namespace

Result<ConstrainedSampler, Unmet> ConstrainedSampler::make(const engine::Vocabulary& vocabulary,
                                                           const ReplySyntax& syntax, const ReplyRules& rules,
                                                           std::span<const Tool> tools, engine::Sampling sampling,
                                                           size_t max_tokens) {
  const auto call = vocabulary.marker(syntax.call);
  const bool must_call = rules.tool_choice == ToolChoice::required;
  const bool can_call = !tools.empty() && (call || syntax.style == CallStyle::channels);
  if (must_call && !can_call) {
    return unmet(Unmet::Part::tool_choice, "it asks for a tool that is not among the tools");
  }
  // The tools stay in the prompt, which keeps it cached.
  if (call && tools.empty() && (rules.tool_choice == ToolChoice::none || rules.only_listed_tools)) {
    sampling.logit_bias.emplace_back(*call, -INFINITY);
  }
  ConstrainedSampler made(vocabulary, syntax, rules, sampling, max_tokens);
  if (can_call) {
    auto tool_rules = ToolRules::make(tools, must_call);
    if (!tool_rules)
      return unmet(must_call ? Unmet::Part::tool_choice : Unmet::Part::tools, tool_rules.error().message);
    made.tools_ = std::move(*tool_rules);
  }
  if (rules.json_schema && !must_call) {
    SchemaBudget budget;
    auto schema = enforce_schema(*rules.json_schema, rules.strict, budget);
    if (!schema) return unmet(Unmet::Part::json_schema, schema.error().message);
    made.schema_ = std::move(*schema);
  }
  const ReplyShape shape{sampling.thinking, made.schema_ ? made.schema_->root : nullptr, made.tools_.get(), must_call};
  if (syntax.style == CallStyle::channels) {
    made.whole_ = make_harmony_matcher(shape);
  } else if (must_call || made.schema_) {
    made.answer_ = std::make_unique<AnswerMatcher>(syntax, shape.json, shape.tools);
  }
  return made;
}

ConstrainedSampler::ConstrainedSampler(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax,
                                       const ReplyRules& rules, const engine::Sampling& sampling, size_t max_tokens)
    : vocabulary_(vocabulary),
      syntax_(syntax),
      thinking_budget_(rules.thinking_budget),
      single_call_(!rules.parallel_calls),
      call_marker_(vocabulary.marker(syntax.call)),
      think_marker_(sampling.thinking ? vocabulary.marker(syntax.think) : std::nullopt),
      sampler_(sampling, vocabulary, max_tokens),
      favoured_{vocabulary.eos()} {
  if (rules.loop_guard) loop_guard_.emplace();
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (bias > 0) favoured_.push_back(token);
  }
  const std::string_view markers[] = {syntax.call,   syntax.end_call, kGemmaQuote,   "<|start|>",
                                      "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"};
  for (const std::string_view marker : markers) {
    if (const auto token = vocabulary.marker(marker)) favoured_.push_back(*token);
  }
}

void ConstrainedSampler::continue_from(std::string_view words) {
  if (std::exchange(whole_, nullptr) && schema_)
    answer_ = std::make_unique<AnswerMatcher>(syntax_, schema_->root, nullptr);
  if (!answer_) return;
  if (auto after = answer_->clone(); after->take_text(words)) answer_ = std::move(after);
}

std::optional<Token> ConstrainedSampler::next(std::span<const float> logits, const Reply& reply) {
  const auto token = choose(logits, reply);
  if (token) sampler_.accept(*token);
  return token;
}

std::optional<Token> ConstrainedSampler::choose(std::span<const float> logits, const Reply& reply) {
  const ReplyParser& parser = reply.parser();
  if (!forced_.empty()) return close_reasoning();
  if (parser.reasoning()) return reason(logits, reply);
  if (single_call_ && parser.after_call()) return vocabulary_.eos();
  if (!answer_) return draw_answer(logits, parser);
  const Token drawn = sampler_.draw(logits);
  return drawn == think_marker_ && reply.tokens().empty() ? drawn : keep_to(answer_, drawn, logits);
}

Token ConstrainedSampler::reason(std::span<const float> logits, const Reply& reply) {
  const ReplyParser& parser = reply.parser();
  const size_t grace = reply.trail().back() ? 0 : kGrace;
  if (thinking_budget_ && reply.tokens().size() >= *thinking_budget_ + grace) return close_reasoning();
  if (loop_guard_ && loop_guard_->looping()) return close_reasoning(Repair::reasoning_loop);
  const Token token = draw_freely(logits, parser);
  if (vocabulary_.is_eog(token) && (answer_ || !parser.has_drafted_call()))
    return close_reasoning(Repair::unclosed_reasoning);
  if (loop_guard_) loop_guard_->add(token);
  if (vocabulary_.piece(token) == syntax_.end_think) call_.reset();
  return token;
}

Token ConstrainedSampler::draw_answer(std::span<const float> logits, const ReplyParser& parser) {
  const Token token = draw_freely(logits, parser);
  const bool empty = parser.message().content.empty() && !parser.in_call() && !parser.has_drafted_call();
  if (!owes_answer_ || !empty || !vocabulary_.is_eog(token)) return token;
  std::vector<float> masked(logits.begin(), logits.end());
  for (Token other = 0; std::cmp_less(other, masked.size()); ++other) {
    if (vocabulary_.is_eog(other)) masked[other] = -INFINITY;
  }
  return draw_freely(masked, parser);
}

// Any token, but that a call which has begun is kept to its syntax.
Token ConstrainedSampler::draw_freely(std::span<const float> logits, const ReplyParser& parser) {
  const Token drawn = sampler_.draw(logits);
  if (whole_) {
    const auto token = keep_to(whole_, drawn, logits);
    if (!token) whole_.reset();
    return token.value_or(drawn);
  }
  if (std::exchange(maybe_mention_, false) && call_ && !after_token(*call_, drawn, vocabulary_)) call_.reset();
  if (call_) {
    const auto token = keep_to(call_, drawn, logits);
    // Where no token will do, the call goes on as the model likes, and the parser repairs or refuses it.
    if (!token || call_->done()) call_.reset();
    return token.value_or(drawn);
  }
  if (tools_ && drawn == call_marker_ && parser.may_begin_call()) {
    call_ = make_call_matcher(syntax_, *tools_);
    maybe_mention_ = !parser.at_line_start() && !parser.in_call();
  }
  return drawn;
}

std::optional<Token> ConstrainedSampler::keep_to(std::unique_ptr<Matcher>& matcher, Token drawn,
                                                 std::span<const float> logits) {
  const Stopwatch watch;
  std::unique_ptr<Matcher> after = after_token(*matcher, drawn, vocabulary_);
  if (!after) {
    const std::vector<float> masked = mask_logits(logits, *matcher, favoured_, vocabulary_);
    if (!masked.empty()) after = after_token(*matcher, drawn = sampler_.draw(masked), vocabulary_);
  }
  seconds_ += watch.seconds();
  if (!after) return std::nullopt;
  matcher = std::move(after);
  return drawn;
}

// Gives the tokens that end the reasoning as the model itself would, one to a call.
Token ConstrainedSampler::close_reasoning(std::optional<Repair> repair) {
  if (forced_.empty()) {
    const Tokens tokens = Markup().trusted(syntax_.reasoning_closer).encode(vocabulary_);
    forced_.assign(tokens.begin(), tokens.end());
    owes_answer_ = true;
    call_.reset();
  }
  if (repair) repairs_.add(*repair);
  const Token token = forced_.front();
  forced_.pop_front();
  if (whole_) whole_ = after_token(*whole_, token, vocabulary_);
  return token;
}

}  // namespace hearth::chat
