#include "chat/reply/constrained_sampler.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "chat/schema/grammar.h"

namespace hearth::chat {
namespace {

// How far past its budget reasoning may run, to finish a character.
constexpr size_t kGrace = 3;
// More than the single bytes that can break a character.
constexpr size_t kMostRefused = 256;

Result<std::optional<engine::Grammar>, Unmet> grammar_for(const engine::Vocabulary& vocabulary,
                                                          const ReplySyntax& syntax, const ReplyRules& rules,
                                                          std::span<const Tool> tools) {
  const bool must_call = rules.tool_choice == ToolChoice::required;
  if (!must_call && !rules.json_schema) return std::nullopt;
  const auto unmet = [&](std::string message) {
    return tl::unexpected(Unmet{must_call ? Unmet::Part::tool_choice : Unmet::Part::json_schema, std::move(message)});
  };

  Shapes shapes{.json_schema = must_call ? std::nullopt : rules.json_schema, .call_grammar = syntax.call_grammar};
  const auto call = vocabulary.marker(syntax.call);
  const auto end_call = vocabulary.marker(syntax.end_call);
  if (call && end_call && rules.tool_choice != ToolChoice::none) {
    shapes.call_marker = *call;
    shapes.end_call_marker = *end_call;
    std::ranges::copy_if(tools, std::back_inserter(shapes.calls),
                         [&](const Tool& tool) { return rules.tool_name.empty() || tool.name == rules.tool_name; });
  }
  if (must_call && shapes.calls.empty()) return unmet("it asks for a tool that is not among the tools");

  const auto gbnf = write_grammar(shapes);
  auto grammar = gbnf.and_then([&](const Gbnf& written) { return engine::Grammar::parse(vocabulary, written.text); });
  if (!grammar) return unmet("the schema cannot be enforced: " + grammar.error().message);
  if (!gbnf->unenforced.empty())
    log::warn("schema keywords that are not enforced: {}", fmt::join(gbnf->unenforced, ", "));
  return std::move(*grammar);
}

}  // namespace

Result<ConstrainedSampler, Unmet> ConstrainedSampler::make(const engine::Vocabulary& vocabulary,
                                                           const ReplySyntax& syntax, const ReplyRules& rules,
                                                           std::span<const Tool> tools, engine::Sampling sampling,
                                                           size_t max_tokens) {
  auto grammar = grammar_for(vocabulary, syntax, rules, tools);
  HEARTH_TRY(grammar);
  // The tools stay in the prompt, which keeps it cached.
  const auto call = vocabulary.marker(syntax.call);
  const bool no_tool_left = rules.only_listed_tools && tools.empty();
  if (call && (rules.tool_choice == ToolChoice::none || no_tool_left))
    sampling.logit_bias.emplace_back(*call, -INFINITY);
  ConstrainedSampler made(vocabulary, syntax, rules, engine::Sampler(sampling, vocabulary, max_tokens),
                          std::move(*grammar));
  if (rules.only_listed_tools && call) {
    made.call_marker_ = call;
    for (const Tool& tool : tools) made.headers_.push_back(syntax.call_header(tool.name));
  }
  return made;
}

ConstrainedSampler::ConstrainedSampler(const engine::Vocabulary& vocabulary, const ReplySyntax& syntax,
                                       const ReplyRules& rules, engine::Sampler sampler,
                                       std::optional<engine::Grammar> grammar)
    : vocabulary_(vocabulary),
      reasoning_closer_(syntax.reasoning_closer),
      thinking_budget_(rules.thinking_budget),
      single_call_(!rules.parallel_calls),
      sampler_(std::move(sampler)),
      grammar_(std::move(grammar)) {}

std::optional<Token> ConstrainedSampler::next(std::span<const float> logits, const Reply& reply) {
  const auto token = choose(logits, reply);
  if (token) sampler_.accept(*token);
  // A grammar has only the request's tools already, but does not bind the reasoning, where a call can count too.
  if (token && token == call_marker_ && reply.parser().may_begin_call() && (!grammar_ || reply.parser().reasoning()))
    header_ = "";
  return token;
}

std::optional<Token> ConstrainedSampler::choose(std::span<const float> logits, const Reply& reply) {
  const ReplyParser& parser = reply.parser();
  if (!forced_.empty()) return close_reasoning();
  if (header_) return continue_header(logits);
  if (parser.reasoning()) {
    const size_t length = reply.tokens().size();
    if (thinking_budget_ && length >= *thinking_budget_ + (parser.progress() ? 0 : kGrace)) return close_reasoning();
    const Token token = sampler_.draw(logits);
    return grammar_ && vocabulary_.is_eog(token) ? close_reasoning() : token;
  }
  if (single_call_ && !parser.in_call() && !reply.message().calls.empty()) return vocabulary_.eos();

  Token token = sampler_.draw(logits);
  if (!grammar_) return token;
  // Checking one token is cheap, and a good model seldom needs the whole vocabulary checked.
  std::vector<float> masked;
  for (size_t refused = 0; !grammar_->allows(token) || breaks_utf8(token); ++refused) {
    if (masked.empty()) masked = grammar_->mask(logits);
    if (masked.empty() || refused > kMostRefused) return std::nullopt;
    masked[token] = -INFINITY;
    token = sampler_.draw(masked);
  }
  grammar_->accept(token);
  take_utf8(unfinished_.append(vocabulary_.piece(token)));
  return token;
}

// Draws a token that leads to the name of one of the request's tools.
std::optional<Token> ConstrainedSampler::continue_header(std::span<const float> logits) {
  const auto has_header = [&](const auto& fits) { return std::ranges::any_of(headers_, fits); };
  const auto allows = [&](Token token) {
    const std::string text = *header_ + std::string(vocabulary_.piece(token));
    return text.size() > header_->size() &&
           has_header([&](const std::string& header) { return header.starts_with(text) || text.starts_with(header); });
  };
  Token token = sampler_.draw(logits);
  if (!allows(token)) {
    std::vector<float> masked(logits.begin(), logits.end());
    for (Token other = 0; std::cmp_less(other, masked.size()); ++other) {
      if (!allows(other)) masked[other] = -INFINITY;
    }
    token = sampler_.draw(masked);
    if (!allows(token)) return std::nullopt;
  }
  header_->append(vocabulary_.piece(token));
  if (has_header([&](const std::string& header) { return header_->starts_with(header); })) header_.reset();
  return token;
}

// libllama's grammars take overlong forms and surrogates for characters.
bool ConstrainedSampler::breaks_utf8(Token token) const {
  const std::string bytes = unfinished_ + std::string(vocabulary_.piece(token));
  std::string rest = bytes;
  return !bytes.starts_with(take_utf8(rest));
}

// Gives the tokens that end the reasoning as the model itself would, one to a call.
Token ConstrainedSampler::close_reasoning() {
  if (forced_.empty()) {
    const Tokens tokens = Markup().trusted(reasoning_closer_).encode(vocabulary_);
    forced_.assign(tokens.begin(), tokens.end());
  }
  const Token token = forced_.front();
  forced_.pop_front();
  return token;
}

}  // namespace hearth::chat
