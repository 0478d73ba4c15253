#include "scheduler/sharing.h"

#include <ranges>

#include "chat/diff/replies.h"

namespace hearth::scheduler {
namespace {

// A shorter system text is computed in the time of a round trip or two.
constexpr size_t kLeastSharedTokens = 256;

const chat::PromptTurn* turn_of_reply(const chat::Prompt& prompt, size_t message) {
  for (const chat::PromptTurn& turn : prompt.turns | std::views::reverse) {
    if (turn.origin.role == chat::Role::assistant && turn.message <= message) return &turn;
  }
  return nullptr;
}

bool knows_last_reply(const chat::Prompt& prompt) {
  const chat::PromptTurn* turn = turn_of_reply(prompt, SIZE_MAX);
  return turn == nullptr || turn->known || turn->as_sampled > 0;
}

bool has_ended(const std::future<shared::Fetched>& fetch) {
  return !fetch.valid() || fetch.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

Hash Sharing::key_of_turn(const chat::Prompt& prompt, Group group, const Hash& key) const {
  return Hasher().add(cache_.identity(group)).add(prompt.caller.person.stored()).add(key).digest();
}

// The deepest first.
std::vector<shared::FetchRequest::Place> Sharing::shared_prefixes(const Job& job) const {
  std::vector<shared::FetchRequest::Place> places;
  for (const Mark& mark : job.prompt.marks | std::views::reverse) {
    if (mark.retention != Retention::shared || mark.position < kLeastSharedTokens) continue;
    const TokenSpan prefix = TokenSpan(job.prompt.tokens).first(mark.position);
    places.push_back(
        {Hasher().add(cache_.identity(job.group())).update(std::as_bytes(prefix)).digest(), mark.position});
  }
  return places;
}

shared::ChainsByKey Sharing::fetch_journal(const chat::Prompt& prompt, Group group,
                                           const std::function<bool()>& prepare_again) const {
  const Stopwatch age;
  shared::ChainsByKey chains;
  for (const chat::ManifestKeys::Past& past : std::vector(prompt.manifest_keys.past)) {
    if (knows_last_reply(prompt)) break;
    const Hash key = key_of_turn(prompt, group, past.key);
    auto manifest = tier_.find(key, age);
    if (!manifest) continue;
    chains[key] = std::move(manifest->chains);
    if (journal_.unpack(manifest->journal) && !prepare_again()) break;
  }
  return chains;
}

bool Sharing::begin_fetch(const Job& job, size_t cached, std::optional<double> token_seconds) {
  std::vector<shared::FetchRequest::Place> places;
  for (const auto& [key, message] : job.prompt.manifest_keys.past) {
    if (const chat::PromptTurn* turn = turn_of_reply(job.prompt, message)) {
      places.push_back({key_of_turn(job.prompt, job.group(), key), turn->tokens.end});
    }
  }
  std::ranges::copy(shared_prefixes(job), std::back_inserter(places));
  std::erase_if(places, [&](const auto& place) { return place.position <= cached + 2 * cache::kSlack; });
  if (places.empty()) return false;

  // The last token is always computed.
  shared::FetchRequest request{
      Tokens(job.tokens().begin(), job.tokens().end() - 1), job.group(), places, cached, token_seconds, job.published};
  Fetch& fetch = fetches_.emplace_back();
  fetch.running = std::async(std::launch::async, [this, &fetch, request = std::move(request)] {
    try {
      return tier_.fetch(cache_, request, [&] { return fetch.wanted.load(); });
    } catch (const std::exception&) {
      return shared::Fetched();
    }
  });
  fetch.job = &job;
  return true;
}

std::optional<size_t> Sharing::fetched(const Job& job) {
  Fetch& fetch = *std::ranges::find(fetches_, &job, &Fetch::job);
  if (!has_ended(fetch.running)) return std::nullopt;
  return fetch.outcome.emplace(fetch.running.get()).position;
}

void Sharing::forget(const Job& job) {
  for (Fetch& fetch : fetches_) {
    if (fetch.job != &job) continue;
    fetch.job = nullptr;
    fetch.wanted = false;
  }
  fetches_.remove_if([](const Fetch& fetch) { return fetch.job == nullptr && has_ended(fetch.running); });
}

void Sharing::publish(const Job& job, Ending ending) {
  const chat::Prompt& prompt = job.prompt;
  const auto add_state = [&](shared::Publication& publication, size_t position) {
    auto outgoing = cache_.for_group(job.group()).send(TokenSpan(job.tokens()).first(position));
    std::vector<cache::Chain>& chains = publication.manifest.chains;
    if (!outgoing || (!chains.empty() && chains[0].back().name == outgoing->chain.back().name)) return;
    chains.push_back(std::move(outgoing->chain));
    publication.holds.push_back(std::move(outgoing->hold));
  };
  for (const auto& [key, position] : shared_prefixes(job)) {
    if (tier_.has_published(key)) continue;
    const cache::Match match = cache_.for_group(job.group()).match(TokenSpan(job.tokens()).first(position));
    if (match.position + cache::kSlack < position) continue;
    shared::Publication prefix{
        .keys = {key}, .manifest = {.tokens = position}, .source = prompt.conversation, .once = true};
    add_state(prefix, position);
    if (!prefix.holds.empty()) tier_.publish(std::move(prefix));
  }
  if (prompt.turns.empty() || job.generation->sampled() == 0) return;

  const Hash meaning = chat::meaning_of(job.generation->reply().message());
  shared::Publication turn{
      .keys = {key_of_turn(prompt, job.group(), chat::extend_key(prompt.manifest_keys.replies, meaning)),
               key_of_turn(prompt, job.group(), prompt.manifest_keys.messages)},
      .manifest = {prompt.conversation, job.request.conversation.person.name.value_or(""), job.tokens().size()},
      .source = prompt.conversation,
      .is_turn = true};
  add_state(turn, job.tokens().size());
  // The client may have less of a reply that was cut, or none of it.
  if (ending != Ending::complete) add_state(turn, prompt.tokens.size());
  turn.journal = [&journal = journal_, id = job.checkpoints->exchange.id] { return journal.pack(id); };
  turn.person = prompt.caller.person;
  turn.card = [&journal = journal_, id = prompt.conversation] { return journal.pack_thread(id); };
  tier_.publish(std::move(turn));
}

void Sharing::stop() {
  for (Fetch& fetch : fetches_) fetch.wanted = false;
  fetches_.clear();
}

}  // namespace hearth::scheduler
