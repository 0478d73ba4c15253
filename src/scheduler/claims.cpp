#include "scheduler/claims.h"

namespace hearth::scheduler {
namespace {

// Every run of a few tokens in some exchanges. It is made at its first use, which most deletions never come to.
class TokenRuns {
 public:
  explicit TokenRuns(const chat::Exchanges& exchanges) : exchanges_(exchanges) {}

  bool has_any_of(TokenSpan tokens) {
    if (exchanges_.empty()) return false;
    if (runs_.empty()) {
      for (const chat::ExchangePtr& exchange : exchanges_) {
        for (const chat::StoredTurn& turn : exchange->turns) add(turn.tokens);
        if (exchange->reply) add(exchange->reply->turn.tokens);
      }
    }
    for (; tokens.size() >= kRunTokens; tokens = tokens.subspan(1)) {
      if (runs_.contains(first_run(tokens))) return true;
    }
    return false;
  }

 private:
  static constexpr size_t kRunTokens = 8;

  static uint64_t first_run(TokenSpan tokens) { return hash_bytes(std::as_bytes(tokens.first(kRunTokens))).low; }
  void add(TokenSpan tokens) {
    for (; tokens.size() >= kRunTokens; tokens = tokens.subspan(1)) runs_.insert(first_run(tokens));
  }

  const chat::Exchanges& exchanges_;
  std::unordered_set<uint64_t> runs_;
};

// The cache has no image's pixels, so a conversation can be computed again only up to its first.
void plan_rewarm(chat::Journal& journal, LostState lost) {
  lost.tokens.erase(std::ranges::find_if(lost.tokens, is_cell), lost.tokens.end());
  std::erase_if(lost.marks, [&](const Mark& mark) { return mark.position > lost.tokens.size(); });
  if (!lost.tokens.empty()) journal.add(chat::Rewarm{lost.owner.conversation, std::move(lost)});
}

}  // namespace

void load_cache(cache::Cache& cache, chat::Journal& journal) {
  cache.set_claims([&] { return journal.claims(); });
  cache.load();
  erase_deleted(cache, journal);
}

// The text goes last, so that a kill leaves all that is needed to do this again.
void erase_deleted(cache::Cache& cache, chat::Journal& journal, std::unordered_set<Hash> raw) {
  cache.set_claims([&] { return journal.claims(); });
  const chat::Exchanges exchanges = journal.deleted_exchanges();
  TokenRuns runs(exchanges);
  cache.remove_deleted({.now = cache.store().now(),
                        .raw = std::move(raw),
                        .lives = [&](const Hash& id) { return journal.has_thread(id); },
                        .were_deleted = [&](TokenSpan tokens) { return runs.has_any_of(tokens); },
                        .loses = [&](LostState lost) { plan_rewarm(journal, std::move(lost)); }});
  journal.erase_deleted();
}

}  // namespace hearth::scheduler
