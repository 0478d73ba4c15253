#include "service/job_factory.h"

#include "base/units.h"
#include "chat/format/sampling.h"
#include "chat/prompt/infill.h"

namespace hearth::service {
namespace {

using scheduler::Job;
using scheduler::Refusal;
using scheduler::Request;

engine::Sampling resolve(const scheduler::SamplingChoices& chosen, engine::Sampling sampling) {
  sampling.temperature = chosen.temperature.value_or(sampling.temperature);
  sampling.top_p = chosen.top_p.value_or(sampling.top_p);
  sampling.top_k = chosen.top_k.value_or(sampling.top_k);
  sampling.min_p = chosen.min_p.value_or(sampling.min_p);
  sampling.repetition_penalty = chosen.repetition_penalty.value_or(sampling.repetition_penalty);
  sampling.frequency_penalty = chosen.frequency_penalty.value_or(sampling.frequency_penalty);
  sampling.presence_penalty = chosen.presence_penalty.value_or(sampling.presence_penalty);
  sampling.seed = chosen.seed;
  sampling.logit_bias.assign(chosen.logit_bias.begin(), chosen.logit_bias.end());
  return sampling;
}

tl::unexpected<Refusal> invalid(std::string field, std::string message) {
  return tl::unexpected(Refusal{Refusal::Kind::invalid, std::move(field), std::move(message)});
}

tl::unexpected<Refusal> too_long(size_t prompt_tokens, size_t context_tokens) {
  return tl::unexpected(Refusal{Refusal::Kind::too_long, "messages", "", prompt_tokens, context_tokens});
}

Result<void, Refusal> check_text(uint64_t bytes) {
  if (bytes <= engine::kMostText) return {};
  return tl::unexpected(Refusal{Refusal::Kind::too_long, "messages",
                                fmt::format("prompt is too long: {} bytes of text exceeds the limit of {}", bytes,
                                            format_size(engine::kMostText))});
}

Result<void, Refusal> check_rendered(const chat::Prompt& prompt) {
  if (prompt.failure.empty()) return {};
  return invalid("messages", "the chat template cannot render this request: " + prompt.failure);
}

Result<void, Refusal> check_token(const engine::Vocabulary& vocabulary, int64_t id, const char* field) {
  if (vocabulary.has(id)) return {};
  return invalid(field, fmt::format("{} names the token {}, which the model does not have", field, id));
}

}  // namespace

Result<chat::Prepared, Refusal> JobFactory::prepare(const Request& request) const {
  auto prepared = request.raw_prompt ? prepare_raw(request) : prepare_chat(request);
  HEARTH_TRY(prepared);
  const size_t length = prepared->prompt.tokens.size();
  if (length == 0) return invalid("prompt", "prompt must not be empty");
  const size_t limit = std::min(context_tokens_, engine::kMostTokens);
  if (length >= limit) return too_long(length, limit);
  return prepared;
}

Result<chat::Prepared, Refusal> JobFactory::prepare_chat(const Request& request) const {
  if (!request.conversation.tools.empty() && !format_.structured()) {
    return invalid("tools",
                   "tools cannot be used, since this model's chat template has no tool calls that Hearth can read");
  }
  HEARTH_TRY(check_text(chat::text_bytes(request.conversation)));
  chat::Prepared prepared = prompter_.prepare(request.conversation, room_for(request.max_tokens));
  HEARTH_TRY(check_rendered(prepared.prompt));
  return prepared;
}

Result<chat::Prepared, Refusal> JobFactory::prepare_raw(const Request& request) const {
  const engine::Vocabulary& vocabulary = model_.vocabulary();
  Tokens tokens;
  const auto* text = std::get_if<std::string>(&*request.raw_prompt);
  const auto markers = vocabulary.infill_markers();
  if (!markers && !request.infill_field.empty()) {
    return invalid(request.infill_field,
                   fmt::format("{} cannot be used, since this model has no tokens to fill in the middle of a text; "
                               "serve one that has, such as a Qwen",
                               request.infill_field));
  }
  if (text != nullptr && markers && request.infill) {
    uint64_t bytes = text->size() + request.infill->suffix.size();
    for (const auto& file : request.infill->files) bytes += file.name.size() + file.text.size();
    HEARTH_TRY(check_text(bytes));
    tokens = chat::infill_tokens(*text, *request.infill, *markers, vocabulary);
  } else if (text != nullptr) {
    HEARTH_TRY(check_text(text->size()));
    tokens = chat::Markup().trusted(*text).encode(vocabulary);
    const auto bos = vocabulary.bos();
    if (bos && (tokens.empty() || tokens[0] != *bos)) tokens.insert(tokens.begin(), *bos);
  } else {
    for (const int64_t id : std::get<1>(*request.raw_prompt)) {
      HEARTH_TRY(check_token(vocabulary, id, "prompt"));
      tokens.push_back(static_cast<Token>(id));
    }
  }
  chat::Prepared prepared{chat::Prompter::raw(std::move(tokens))};
  prepared.prompt.caller = request.conversation.caller;
  chat::recognise_infill(prepared.prompt, vocabulary);
  if (!prepared.prompt.infill) prepared.prompt.conversation = request.conversation.new_id;
  return prepared;
}

chat::Prompt JobFactory::prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const {
  return prompter_.build(conversation, room_for(max_tokens));
}

Result<size_t, Refusal> JobFactory::count(const chat::Conversation& conversation) const {
  HEARTH_TRY(check_text(chat::text_bytes(conversation)));
  const chat::Prompt prompt = prompt_for(conversation, std::nullopt);
  HEARTH_TRY(check_rendered(prompt));
  const size_t length = prompt.tokens.size();
  if (length > engine::kMostTokens) return too_long(length, context_tokens_);
  return length;
}

Result<std::string, Refusal> JobFactory::render(const chat::Conversation& conversation) const {
  HEARTH_TRY(check_text(chat::text_bytes(conversation)));
  const chat::Rendering rendering =
      format_.render(conversation, conversation.reasoning_history.value_or(chat::ReasoningHistory::as_template));
  HEARTH_TRY(check_rendered({.failure = rendering.failure}));
  std::string text;
  for (const chat::Turn& turn : rendering.turns) text += turn.markup.text();
  // A raw prompt gets this token by itself.
  const engine::Vocabulary& vocabulary = model_.vocabulary();
  if (vocabulary.bos() && text.starts_with(vocabulary.bos_text())) text.erase(0, vocabulary.bos_text().size());
  return text + rendering.generation_prompt.text() + conversation.reply_start;
}

Result<std::unique_ptr<Job>, Refusal> JobFactory::make(scheduler::JobSpec spec, chat::Exchange exchange) const {
  const engine::Vocabulary& vocabulary = model_.vocabulary();
  const Request& request = spec.request;
  for (const auto& [token, bias] : request.sampling.logit_bias)
    HEARTH_TRY(check_token(vocabulary, token, "logit_bias"));

  std::ranges::copy(spec.prompt.pruned_images, std::back_inserter(spec.request.conversation.images));
  spec.max_tokens = std::min(request.max_tokens.value_or(SIZE_MAX), context_tokens_ - spec.prompt.tokens.size());
  chat::ReplyRules& rules = spec.request.rules;
  rules.only_listed_tools = spec.prompt.may_show_withdrawn_tools || rules.allowed_tools;
  spec.callable = chat::callable_tools(request.conversation.tools, rules);
  auto sampler = chat::ConstrainedSampler::make(
      vocabulary, format_.reply_syntax(), rules, spec.callable,
      resolve(request.sampling,
              chat::default_sampling(model_, format_, spec.prompt.thinking, !request.conversation.images.empty())),
      spec.max_tokens);
  if (!sampler) {
    using enum chat::Unmet::Part;
    const auto& [part, message] = sampler.error();
    const std::string field = part == tool_choice ? "tool_choice" : part == tools ? "tools" : request.schema_field;
    return invalid(field, fmt::format("{} cannot be met: {}", field, message));
  }
  if (spec.prompt.opening == chat::Opening::raw) sampler->continue_from(request.conversation.reply_start);
  return std::make_unique<Job>(std::move(spec), std::move(exchange), std::move(*sampler), vocabulary, format_);
}

std::unique_ptr<Job> JobFactory::next_turn_after(const Job& done) const {
  if (done.prompt.opening == chat::Opening::raw) return nullptr;
  auto prompt = prompter_.rewritten_after(done.request.conversation, done.generation->reply().message(),
                                          room_for(done.request.max_tokens));
  if (!prompt) return nullptr;
  // Its state must go with this conversation, even where the journal cannot tell it from a twin.
  prompt->conversation = done.prompt.conversation;
  Request with_images{
      .conversation = {.images = done.request.conversation.images, .person = done.request.conversation.person}};
  return make({.uid = done.stream->uid(),
               .kind = scheduler::JobKind::background,
               .request = std::move(with_images),
               .prompt = std::move(*prompt)},
              {})
      .value_or(nullptr);
}

std::unique_ptr<Job> JobFactory::rewarm(LostState lost) const {
  return prompter_.has_rendered(lost.tokens, Group::of(lost.identity)) ? recompute(std::move(lost)) : nullptr;
}

std::unique_ptr<Job> JobFactory::recompute(LostState lost) const {
  const size_t length = lost.tokens.size();
  const auto is_token = [&](Token token) { return model_.vocabulary().has(token); };
  if (length + 1 >= context_tokens_ || !std::ranges::all_of(lost.tokens, is_token)) return nullptr;
  // A prompt's last token is never computed for a prefill, so any will do.
  lost.tokens.push_back(0);
  chat::Prompt prompt = chat::Prompter::raw(std::move(lost.tokens));
  lost.marks.push_back({length, Retention::tip});
  prompt.marks = std::move(lost.marks);
  prompt.conversation = lost.owner.conversation;
  prompt.caller.person = lost.owner.person;
  Request in_group{.conversation = {.person = {.group = Group::of(lost.identity)}}};
  return make({.kind = scheduler::JobKind::background, .request = std::move(in_group), .prompt = std::move(prompt)}, {})
      .value_or(nullptr);
}

}  // namespace hearth::service
