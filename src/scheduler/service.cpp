#include "scheduler/service.h"

#include "chat/prompt/transcripts.h"
#include "scheduler/service_parts.h"

namespace hearth::scheduler {

namespace {

const Refusal kShuttingDown{Refusal::Kind::unavailable, "", "the server is shutting down"};

// Sixteen bytes a token in the longest context of any Qwen. Runs of spaces are slow to tokenise and give few tokens, so
// engine::kMostTokens alone would not make their refusal quick.
constexpr uint64_t kMostText = 16 * kMiB;

engine::Sampling resolve(const SamplingChoices& chosen, engine::Sampling sampling) {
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
  if (bytes <= kMostText) return {};
  return tl::unexpected(Refusal{
      Refusal::Kind::too_long, "messages",
      fmt::format("prompt is too long: {} bytes of text exceeds the limit of {}", bytes, format_size(kMostText))});
}

Result<void, Refusal> check_token(const engine::Vocabulary& vocabulary, int64_t id, const char* field) {
  if (id >= 0 && std::cmp_less(id, vocabulary.size())) return {};
  return invalid(field, fmt::format("{} names the token {}, which the model does not have", field, id));
}

}  // namespace

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() { stop(); }

Result<std::shared_ptr<Stream>, Refusal> Service::submit(Request request) {
  const Stopwatch age;
  auto prompt = prompt_of(request);
  HEARTH_TRY(prompt);
  auto job = make_job(++parts_->requests, std::move(request), std::move(*prompt));
  HEARTH_TRY(job);
  (*job)->age = age;
  (*job)->successor = [this](const Job& done) { return prepare_next_turn(done); };
  auto stream = (*job)->stream;
  if (!parts_->scheduler->submit(std::move(*job))) return tl::unexpected(kShuttingDown);
  return stream;
}

Result<Forecast, Refusal> Service::forecast(const Request& request) {
  const auto prompt = prompt_of(request);
  HEARTH_TRY(prompt);
  HEARTH_TRY(check_length(*prompt));
  auto forecast = parts_->scheduler->forecast(request, *prompt);
  if (!forecast) return tl::unexpected(kShuttingDown);
  forecast->prompt = parts_->model->vocabulary().text_of(prompt->tokens);
  return std::move(*forecast);
}

std::vector<SnapshotNode> Service::snapshots() {
  return parts_->scheduler->snapshots().value_or(std::vector<SnapshotNode>());
}

Result<> Service::clear_cache() { return parts_->scheduler->clear_cache().value_or(fail("{}", kShuttingDown.message)); }

Activity Service::activity() const { return parts_->board.activity(); }

void Service::observe(std::function<void(const Turn&)> observer) { parts_->board.observe(std::move(observer)); }

Result<void, Refusal> Service::check_length(const chat::Prompt& prompt) const {
  const size_t length = prompt.tokens.size();
  if (length == 0) return invalid("prompt", "prompt must not be empty");
  const size_t limit = std::min(context_tokens(), engine::kMostTokens);
  if (length >= limit) return too_long(length, limit);
  return {};
}

Result<chat::Prompt, Refusal> Service::prompt_of(const Request& request) const {
  const engine::Vocabulary& vocabulary = parts_->model->vocabulary();
  if (!request.raw_prompt) {
    if (!request.conversation.tools.empty() && !parts_->format->structured()) {
      return invalid("tools", "tools cannot be used, since this model's chat format has no tool calls");
    }
    HEARTH_TRY(check_text(chat::text_bytes(request.conversation)));
    return render(request.conversation, request.max_tokens);
  }
  Tokens tokens;
  if (const auto* text = std::get_if<std::string>(&*request.raw_prompt)) {
    HEARTH_TRY(check_text(text->size()));
    tokens = chat::Markup().trusted(*text).encode(vocabulary);
    const auto opener = vocabulary.opener();
    if (opener && (tokens.empty() || tokens[0] != *opener)) tokens.insert(tokens.begin(), *opener);
  } else {
    for (const int64_t id : std::get<1>(*request.raw_prompt)) {
      HEARTH_TRY(check_token(vocabulary, id, "prompt"));
      tokens.push_back(static_cast<Token>(id));
    }
  }
  return chat::Prompter::raw(std::move(tokens));
}

Result<std::unique_ptr<Job>, Refusal> Service::make_job(uint64_t uid, Request request, chat::Prompt prompt) const {
  const engine::Vocabulary& vocabulary = parts_->model->vocabulary();
  const chat::Format& format = *parts_->format;
  const size_t context = context_tokens();
  const size_t length = prompt.tokens.size();
  HEARTH_TRY(check_length(prompt));
  for (const auto& [token, bias] : request.sampling.logit_bias)
    HEARTH_TRY(check_token(vocabulary, token, "logit_bias"));

  const size_t max_tokens = std::min(request.max_tokens.value_or(context), context - length);
  const bool thinking = prompt.opening == chat::Opening::reasoning;
  auto steering = chat::Steering::make(
      vocabulary, request.rules, request.conversation.tools,
      resolve(request.sampling, chat::default_sampling(*parts_->model, format, thinking)), max_tokens);
  if (!steering) {
    const std::string field =
        steering.error().part == chat::Unmet::Part::tool_choice ? "tool_choice" : request.schema_field;
    return invalid(field, fmt::format("{} cannot be met: {}", field, steering.error().message));
  }
  return std::make_unique<Job>(uid, std::move(request), std::move(prompt), std::move(*steering), max_tokens, vocabulary,
                               format);
}

std::unique_ptr<Job> Service::prepare_next_turn(const Job& done) const {
  if (done.prompt.opening == chat::Opening::raw || done.request.prefill_only) return nullptr;
  auto prompt = parts_->prompter->rewritten_after(done.request.conversation, done.reply.message(),
                                                  {context_tokens() - 1, done.request.max_tokens});
  if (!prompt) return nullptr;
  auto job = make_job(done.stream->uid(), {.prefill_only = true}, std::move(*prompt)).value_or(nullptr);
  if (job) job->background = true;
  return job;
}

void Service::keep_transcript(std::string_view id, std::span<const std::string> items) {
  chat::keep_transcript(*parts_->journal, id, items);
}

std::optional<std::vector<std::string>> Service::find_transcript(std::string_view id) {
  return chat::find_transcript(*parts_->journal, id);
}

chat::Prompt Service::render(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const {
  parts_->scheduler->journal_replies_before(conversation.messages);
  return parts_->prompter->build(conversation, {context_tokens() - 1, max_tokens});
}

Tokens Service::prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const {
  return render(conversation, max_tokens).tokens;
}

Result<size_t, Refusal> Service::count(const chat::Conversation& conversation) const {
  HEARTH_TRY(check_text(chat::text_bytes(conversation)));
  const size_t length = prompt_for(conversation).size();
  if (length > engine::kMostTokens) return too_long(length, context_tokens());
  return length;
}

size_t Service::context_tokens() const { return parts_->plan.context; }

Stats Service::stats() const {
  const size_t unseen = parts_->scheduler->unseen();
  Stats stats = parts_->board.stats();
  stats.waiting += unseen;
  const store::Usage usage = parts_->store->usage();
  stats.journal_bytes = parts_->journal->bytes();
  stats.journal_budget = parts_->plan.journal_bytes;
  stats.ram_budget = parts_->plan.cache_ram;
  stats.disk_bytes = usage.bytes;
  stats.disk_budget = parts_->store->options().capacity;
  stats.bytes_written = usage.bytes_written;
  stats.snapshots_written = usage.snapshots_written;
  stats.bytes_read = usage.bytes_read;
  stats.write_failures = usage.write_failures;
  stats.set_aside_files = usage.set_aside_files;
  stats.disk_writable = parts_->store->writable();
  return stats;
}

void Service::stop() { parts_->scheduler->stop(); }

}  // namespace hearth::scheduler
