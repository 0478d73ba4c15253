#include "cli/bench/agent.h"

#include <algorithm>
#include <random>

#include "cli/client/completion.h"
#include "cli/terminal/inert_text.h"
#include "models/io/json.h"

namespace hearth::cli {
namespace {

using chat::Message;
using chat::Role;
using models::Json;

constexpr const char* kWords[] = {
    "the",   "of",    "and",   "to",    "in",    "is",    "that",  "for",    "with",  "not",    "each",   "when",
    "file",  "line",  "test",  "error", "value", "name",  "list",  "return", "call",  "read",   "write",  "open",
    "close", "check", "build", "path",  "size",  "count", "index", "state",  "table", "key",    "type",   "string",
    "first", "last",  "next",  "empty", "new",   "old",   "run",   "find",   "add",   "remove", "change", "result"};

constexpr size_t kShortTokens = 24;
constexpr size_t kGaugeWords = 256;

struct Row {
  std::string_view kind;
  Answer answer;
};

// Sends requests of made-up text, and keeps what each cost.
class Player {
 public:
  Player(const AgentBenchOptions& options, std::string model, int64_t seed)
      : options_(options), model_(std::move(model)), random_(seed) {}

  // Learns how many tokens a word is to this server, and warms it up. Its two requests are not counted.
  Result<> gauge() {
    const auto few = ask({{Role::user, text(1)}}, 1);
    HEARTH_TRY(few);
    const auto many = ask({{Role::user, text(1 + kGaugeWords)}}, 1);
    HEARTH_TRY(many);
    if (few->prompt_tokens && many->prompt_tokens > few->prompt_tokens) {
      tokens_per_word_ = static_cast<double>(*many->prompt_tokens - *few->prompt_tokens) / kGaugeWords;
    }
    return {};
  }

  // Each run of all the words is shuffled, so that the tokens to a word hardly vary.
  std::string text(size_t tokens) {
    std::string out;
    for (size_t i = 0; i < std::max(1.0, tokens / tokens_per_word_); ++i) {
      const size_t next = i % words_.size();
      std::swap(words_[next], words_[next + random_() % (words_.size() - next)]);
      out.append(i == 0 ? "" : " ").append(words_[next]);
    }
    return out;
  }

  Result<Answer> play(std::string_view kind, const std::vector<Message>& messages) {
    return ask(messages, options_.reply_tokens).map([&](const Answer& answer) { return keep(kind, answer); });
  }

  // Hangs up in the middle of a reply that could have gone on.
  Result<Answer> interrupt(const std::vector<Message>& messages) {
    const size_t pieces = (options_.reply_tokens + 1) / 2;
    const auto listens = [&](const Answer& answer) { return answer.pieces < pieces || !answer.finish_reason.empty(); };
    return ask(messages, 8 * options_.reply_tokens, listens).map([&](const Answer& answer) {
      return keep(answer.finish_reason.empty() ? "interrupted" : "turn", answer);
    });
  }

  const std::vector<Row>& rows() const { return rows_; }

 private:
  Result<Answer> ask(const std::vector<Message>& messages, size_t max_tokens, const Watcher& watcher = {}) const {
    Question question{.model = model_, .messages = messages, .max_tokens = max_tokens, .temperature = 0};
    if (options_.no_thinking) question.thinking = false;
    Answer answer = complete(options_.remote, question, watcher);
    if (answer.failure) return fail("{}", answer.failure->message);
    return answer;
  }

  Answer keep(std::string_view kind, const Answer& answer);

  const AgentBenchOptions& options_;
  const std::string model_;
  std::mt19937_64 random_;
  std::vector<const char*> words_{std::begin(kWords), std::end(kWords)};
  double tokens_per_word_ = 1;
  std::vector<Row> rows_;
};

constexpr std::string_view kColumns = "{:>3}  {:<15}  {:>8}  {:>8}  {:>8}  {:>11}{}\n";

std::string cell(const std::optional<int64_t>& count) { return count ? std::to_string(*count) : "unknown"; }

Answer Player::keep(std::string_view kind, const Answer& answer) {
  rows_.push_back({kind, answer});
  if (options_.json) return answer;
  if (rows_.size() == 1) fmt::print(kColumns, "#", "REQUEST", "PROMPT", "CACHED", "COMPUTED", "FIRST TOKEN", "");
  fmt::print(kColumns, rows_.size(), kind, cell(answer.prompt_tokens), cell(answer.cached_tokens),
             cell(answer.computed_tokens), fmt::format("{:.3f} s", answer.first_token_seconds.value_or(0)),
             answer.miss ? "  " + inert_line(answer.miss->cause) : "");
  std::fflush(stdout);
  return answer;
}

Result<> play_repeat(Player& player, size_t tokens) {
  const std::vector<Message> messages = {{Role::user, player.text(tokens)}};
  HEARTH_TRY(player.play("cold", messages));
  HEARTH_TRY(player.play("repeat", messages));
  return {};
}

// A conversation that grows turn by turn, with the other things that an agent does on the way.
class Story {
 public:
  Story(Player& player, const AgentBenchOptions& options)
      : player_(player), options_(options), turns_(count_turns(options)), size_(options.system_tokens) {}

  Result<> play() {
    history_ = {{Role::system, player_.text(options_.system_tokens)}};
    std::string_view kind = "cold";
    for (size_t turn = 1; turn <= turns_; ++turn) {
      const size_t tokens = tokens_for(turn);
      history_.push_back({Role::user, player_.text(tokens)});
      size_ += tokens;
      HEARTH_TRY(player_.play(std::exchange(kind, "turn"), history_).map([&](const Answer& answer) { hear(answer); }));
      // Only a later turn shows what these cost the conversation.
      if (turn == turns_) break;
      if (turn == 1) HEARTH_TRY(ask_for_title());
      if (turn == after(1, 3)) HEARTH_TRY(run_subagent(tokens));
      if (turn == after(3, 4)) HEARTH_TRY(edit(tokens));
      if (turn == after(1, 2)) {
        HEARTH_TRY(interrupt());
        if (player_.rows().back().kind == "interrupted") kind = "after interrupt";
      }
    }
    return {};
  }

 private:
  static size_t count_turns(const AgentBenchOptions& options) {
    if (!options.target || !options.turn_tokens) return options.turns.value_or(kAgentTurns);
    const size_t each = *options.turn_tokens + options.reply_tokens;
    return (*options.target - options.system_tokens + each - 1) / each;
  }

  size_t after(size_t parts, size_t whole) const { return std::max<size_t>(turns_ * parts / whole, 1); }

  // Towards a target, each turn takes its share of what the server says is left.
  size_t tokens_for(size_t turn) const {
    if (!options_.target) return options_.turn_tokens.value_or(kAgentTurnTokens);
    const size_t replies = (turns_ - turn) * options_.reply_tokens;
    return (*options_.target - std::min(*options_.target, size_ + replies)) / (turns_ - turn + 1);
  }

  void hear(const Answer& answer) {
    history_.push_back(answer.message);
    size_ = answer.prompt_tokens.value_or(size_) + answer.reply_tokens.value_or(answer.pieces);
  }

  Result<> ask_for_title() {
    HEARTH_TRY(player_.play(
        "title", {{Role::system, "Give this conversation a short title."}, {Role::user, player_.text(kShortTokens)}}));
    return {};
  }

  Result<> run_subagent(size_t tokens) {
    HEARTH_TRY(player_.play("subagent", {history_.front(), {Role::user, player_.text(tokens)}}));
    return {};
  }

  // The last message is written anew, and its reply goes.
  Result<> edit(size_t tokens) {
    history_.pop_back();
    history_.back().content = player_.text(tokens);
    const auto answer = player_.play("edit", history_);
    HEARTH_TRY(answer);
    if (!answer->prompt_tokens) size_ -= std::min(size_, answer->pieces);
    hear(*answer);
    return {};
  }

  // A server gives no counts for a reply that is cut off, so this message is short.
  Result<> interrupt() {
    history_.push_back({Role::user, player_.text(kShortTokens)});
    size_ += kShortTokens;
    return player_.interrupt(history_).map([&](const Answer& answer) { hear(answer); });
  }

  Player& player_;
  const AgentBenchOptions& options_;
  const size_t turns_;
  size_t size_;  // of the history, in tokens: as the server last counted, and estimated since
  std::vector<Message> history_;
};

// The counts of the requests that have them, and the times of all.
struct Total {
  std::optional<int64_t> prompt_tokens;
  std::optional<int64_t> cached_tokens;
  std::optional<int64_t> computed_tokens;
  size_t uncounted = 0;
  double first_token_seconds = 0;
  double seconds = 0;
};

Total add_up(const std::vector<Row>& rows) {
  Total total;
  const auto add = [](std::optional<int64_t>& sum, const std::optional<int64_t>& count) {
    if (count) sum = sum.value_or(0) + *count;
  };
  for (const auto& [kind, answer] : rows) {
    add(total.prompt_tokens, answer.prompt_tokens);
    add(total.cached_tokens, answer.cached_tokens);
    add(total.computed_tokens, answer.computed_tokens);
    total.uncounted += answer.computed_tokens ? 0 : 1;
    total.first_token_seconds += answer.first_token_seconds.value_or(0);
    total.seconds += answer.seconds;
  }
  return total;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Costs>
Json costs_json(const Costs& costs) {
  return {{"prompt_tokens", or_null(costs.prompt_tokens)},
          {"cached_tokens", or_null(costs.cached_tokens)},
          {"computed_tokens", or_null(costs.computed_tokens)},
          {"first_token_seconds", or_null<double>(costs.first_token_seconds)},
          {"seconds", costs.seconds}};
}

void print_json(Json report, const std::vector<Row>& rows) {
  for (const auto& [kind, answer] : rows) {
    Json row = costs_json(answer);
    row["kind"] = kind;
    row["reply_tokens"] = or_null(answer.reply_tokens);
    row["miss"] = answer.miss ? Json(answer.miss->cause) : Json();
    report["requests"].push_back(std::move(row));
  }
  const Total total = add_up(rows);
  report["total"] = costs_json(total);
  report["total"]["uncounted_requests"] = total.uncounted;
  fmt::print("{}\n", report.dump(2, ' ', true, Json::error_handler_t::replace));
}

void print_total(const Total& total) {
  const bool partial = total.computed_tokens && total.uncounted > 0;
  fmt::print(kColumns, "", "total", cell(total.prompt_tokens), cell(total.cached_tokens), cell(total.computed_tokens),
             fmt::format("{:.3f} s", total.first_token_seconds),
             partial ? fmt::format("  the counts leave out {} unknown", total.uncounted) : "");
}

Result<> check_sizes(const AgentBenchOptions& options) {
  if (options.repeat && (options.turns || options.turn_tokens || options.target)) {
    return fail("--repeat sends one prompt, so it takes no --turns, --turn-tokens or --target");
  }
  if (options.turns && options.turn_tokens && options.target) {
    return fail("give at most two of --turns, --turn-tokens and --target");
  }
  if (options.target && *options.target <= options.system_tokens) {
    return fail("--target must be more than the {} of --system-tokens", options.system_tokens);
  }
  return {};
}

}  // namespace

Result<> bench_agent(const AgentBenchOptions& options) {
  HEARTH_TRY(check_sizes(options));
  const auto model = options.model.empty() ? ask_model(options.remote) : ServedModel{options.model};
  HEARTH_TRY(model);
  const size_t longest = options.repeat.value_or(options.target.value_or(0));
  if (model->context_tokens > 0 && std::cmp_greater_equal(longest, model->context_tokens)) {
    return fail("a prompt of {} tokens does not fit the server's context of {}", longest, model->context_tokens);
  }
  const int64_t seed = options.seed.value_or(std::random_device()() % 1'000'000'000);
  if (!options.json) fmt::print("{} at {}, seed {}\n", inert_line(model->name), options.remote.base_url(), seed);

  Player player(options, model->name, seed);
  HEARTH_TRY(player.gauge());
  const Result<> played = options.repeat ? play_repeat(player, *options.repeat) : Story(player, options).play();
  if (player.rows().empty()) return played;
  if (options.json) {
    print_json({{"url", options.remote.base_url()}, {"model", model->name}, {"seed", seed}, {"complete", !!played}},
               player.rows());
  } else {
    print_total(add_up(player.rows()));
  }
  return played;
}

}  // namespace hearth::cli
