#include "cli/client/completion.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/client/message_json.h"
#include "cli/terminal/inert_text.h"

namespace hearth::cli {
namespace {

using models::count_of;
using models::Json;
using models::member;
using models::text_of;

constexpr size_t kLongestEvent = size_t{16} << 20;
constexpr int64_t kLargestCount = INT32_MAX;

std::string request_body(const Question& question) {
  Json body = {{"model", question.model},
               {"messages", messages_json(question.messages)},
               {"stream", true},
               {"stream_options", {{"include_usage", true}}}};
  if (question.max_tokens) body["max_tokens"] = *question.max_tokens;
  if (question.temperature) body["temperature"] = *question.temperature;
  if (question.seed) body["seed"] = *question.seed;
  if (question.thinking) body["chat_template_kwargs"] = {{"enable_thinking", *question.thinking}};
  return body.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// OpenAI's usage, or else llama-server's timings.
void read_counts(const Json& event, Answer& answer) {
  const auto take = [](std::optional<int64_t>& count, const Json& value) {
    if (const auto given = count_of(value, kLargestCount)) count = given;
  };
  const Json& timings = member(event, "timings");
  take(answer.computed_tokens, member(timings, "prompt_n"));
  take(answer.cached_tokens, member(timings, "cache_n"));
  take(answer.reply_tokens, member(timings, "predicted_n"));
  const Json& usage = member(event, "usage");
  take(answer.prompt_tokens, member(usage, "prompt_tokens"));
  take(answer.cached_tokens, member(member(usage, "prompt_tokens_details"), "cached_tokens"));
  take(answer.reply_tokens, member(usage, "completion_tokens"));
}

// Any two of the prompt's three counts give the third.
void complete_counts(Answer& answer) {
  if (answer.prompt_tokens && answer.cached_tokens) {
    answer.computed_tokens = *answer.prompt_tokens - *answer.cached_tokens;
  } else if (answer.prompt_tokens && answer.computed_tokens) {
    answer.cached_tokens = *answer.prompt_tokens - *answer.computed_tokens;
  } else if (answer.cached_tokens && answer.computed_tokens) {
    answer.prompt_tokens = *answer.cached_tokens + *answer.computed_tokens;
  }
}

Miss read_miss(const Json& miss) {
  const auto text = [&](const char* key) { return text_of(member(miss, key)); };
  const Json& seconds = member(miss, "seconds");
  return {text("cause"),
          text("place"),
          text("before"),
          text("after"),
          text("advice"),
          count_of(member(miss, "tokens")).value_or(0),
          seconds.is_number() ? seconds.get<double>() : 0};
}

void read_choice(const Json& choice, double seconds, Answer& answer) {
  const Json& delta = member(choice, "delta");
  const std::string content = text_of(member(delta, "content"));
  std::string reasoning = text_of(member(delta, "reasoning_content"));
  if (reasoning.empty()) reasoning = text_of(member(delta, "reasoning"));
  if (!reasoning.empty()) chat::apply({chat::Delta::Kind::reasoning, reasoning}, answer.message);
  answer.message.content += content;
  if (!content.empty() || !reasoning.empty()) ++answer.pieces;
  if (answer.finish_reason.empty()) answer.finish_reason = text_of(member(choice, "finish_reason"));
  if (!answer.first_token_seconds && (answer.pieces > 0 || !answer.finish_reason.empty())) {
    answer.first_token_seconds = seconds;
  }
}

void read_event(const Json& event, double seconds, Answer& answer) {
  if (const Json& error = member(event, "error"); !error.is_null()) {
    const std::string reason = text_of(error.is_object() ? member(error, "message") : error);
    answer.failure = {"the reply broke off" + (reason.empty() ? "" : ": " + inert_line(reason)), true};
    return;
  }
  const Json& choices = member(event, "choices");
  if (choices.is_array() && !choices.empty()) read_choice(choices.front(), seconds, answer);
  read_counts(event, answer);
  answer.images_omitted += count_of(member(member(event, "hearth"), "images_omitted")).value_or(0);
  if (answer.conversation.empty()) answer.conversation = text_of(member(member(event, "hearth"), "conversation"));
  if (const Json& miss = member(member(event, "hearth"), "miss"); miss.is_object()) answer.miss = read_miss(miss);
}

}  // namespace

Answer complete(const Remote& remote, const Question& question, const Watcher& watcher) {
  Answer answer;
  bool cut_off = false;
  const auto goes_on = [&] {
    cut_off = cut_off || (watcher && !watcher(answer));
    return !cut_off && !answer.failure;
  };
  const std::string body = request_body(question);
  std::string unread;
  const Stopwatch clock;
  const auto sent = send(remote, "/v1/chat/completions", body, [&](std::string_view bytes) {
    unread += bytes;
    for (size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      const std::string_view line(unread.data(), end);
      if (!line.starts_with("data:")) continue;
      read_event(io::parse_json<models::Json>(trim(line.substr(5))), clock.seconds(), answer);
      if (!goes_on()) return false;
    }
    if (unread.size() > kLongestEvent) answer.failure = {"the server sent an event without an end", true};
    return goes_on();
  });
  answer.seconds = clock.seconds();
  complete_counts(answer);
  if (!sent) {
    answer.failure = sent.error();
  } else if (!cut_off && !answer.failure && answer.finish_reason.empty()) {
    answer.failure = {fmt::format("the server at {} did not stream its reply to the end", remote.base_url()), true};
  }
  return answer;
}

}  // namespace hearth::cli
