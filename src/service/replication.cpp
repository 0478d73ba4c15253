#include "service/replication.h"

#include "base/log.h"
#include "scheduler/guard.h"
#include "shared/erasure.h"

namespace hearth::service {
namespace {

using shared::Attempt;

constexpr auto kLookInterval = std::chrono::seconds(5);
// The longest that a person waits for the bucket. The page gives up after a minute.
constexpr auto kPatience = std::chrono::seconds(20);

shared::Wanted for_a_while(shared::Wanted wanted) {
  return [wanted = std::move(wanted), end = std::chrono::steady_clock::now() + kPatience] {
    return std::chrono::steady_clock::now() < end && wanted();
  };
}

tl::unexpected<Error> unreachable(const shared::S3Error& trouble) {
  const bool late = trouble.kind == shared::S3Error::Kind::abandoned;
  return fail("the shared cache {}", late ? "is too slow to answer" : "failed: " + trouble.message);
}

std::optional<PublishedThread> thread_on(const shared::Card& card) {
  const shared::Manifest& manifest = *card.manifest;
  auto thread = chat::Thread::unpack(manifest.conversation, manifest.journal);
  if (!thread) return std::nullopt;
  thread->used = card.object.modified;
  PublishedThread published{std::move(*thread)};
  if (manifest.chains.empty() || manifest.chains[0].empty()) return published;
  published.cached_tokens = cache::extent_of(manifest.chains[0].back()).tokens.end;
  for (const store::Listed& file : manifest.chains[0]) published.bytes += file.payload_bytes;
  return published;
}

}  // namespace

Replication::Replication(Storage& storage, Forget forget)
    : storage_(storage), tier_(*storage.shared()), forget_(std::move(forget)), unlisted_(std::in_place) {
  for (const chat::Thread& thread : storage.journal().threads(PersonId::anyone())) unlisted_->insert(thread.id);
  thread_ = std::thread([this] { run(); });
}

Replication::~Replication() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Replication::run() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    const uint64_t asked = asked_;
    lock.unlock();
    Attempt<> settled = tl::unexpected(shared::S3Error{shared::S3Error::Kind::abandoned});
    scheduler::attempt("keep in step with the other replicas", [&] {
      const Attempt<> looked = take_in_notices(until_closing_);
      settled = looked.and_then([&] { return settle_deletions(); });
      const Attempt<> done = settled.and_then([&] { return publish_missing_cards(); });
      if (!done) log::debug("the shared cache {}: {}", tier_.bucket().name(), done.error().message);
    });
    lock.lock();
    answered_ = asked;
    outcome_ = std::move(settled);
    changed_.notify_all();
    changed_.wait_for(lock, kLookInterval, [&] { return closing_ || asked_ > asked; });
  }
}

Attempt<> Replication::take_in_notices(const shared::Wanted& wanted) {
  std::unique_lock lock(notices_mutex_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(20))) {
    if (!wanted()) return tl::unexpected(shared::S3Error{shared::S3Error::Kind::abandoned});
  }
  const Claims claims = storage_.journal().claims();
  told_.insert(claims.deleted.begin(), claims.deleted.end());
  const auto notices = tier_.catalog().read_notices(told_, wanted);
  HEARTH_TRY(notices);
  if (!notices->deleted.empty()) forget_(notices->deleted);
  told_.insert(notices->deleted.begin(), notices->deleted.end());

  for (const bool pinned : {true, false}) {
    std::unordered_set<Hash> changed;
    for (const auto& [thread, is_pinned] : notices->pins) {
      if (is_pinned == pinned && claims.pinned.contains(thread) != pinned && !told_.contains(thread))
        changed.insert(thread);
    }
    if (!changed.empty()) all().pin(changed, pinned);
  }
  // These were pinned without the bucket.
  for (const Hash& thread : claims.pinned) {
    if (notices->pins.contains(thread) || told_.contains(thread)) continue;
    HEARTH_TRY(tier_.may_write(wanted).and_then([&] { return tier_.catalog().put_pin(thread, true, wanted); }));
  }
  return {};
}

// The notice goes first, so that other replicas stop publishing. Each that had the conversation then does this too.
Attempt<> Replication::settle_deletions() {
  chat::Journal& journal = storage_.journal();
  const std::unordered_set<Hash> unsettled = journal.unsettled_deletions();
  if (unsettled.empty()) return {};
  HEARTH_TRY(tier_.may_write(until_closing_));
  for (const Hash& thread : unsettled) HEARTH_TRY(tier_.catalog().put_deletion(thread, until_closing_));
  tier_.drop_deleted();
  auto inventory = shared::Inventory::take(tier_.bucket(), inventory_, until_closing_);
  HEARTH_TRY(inventory);
  inventory_ = std::move(*inventory);
  HEARTH_TRY(shared::erase_conversations(tier_.bucket(), inventory_, journal.claims().deleted, until_closing_));
  tier_.drop_deleted();
  for (const Hash& thread : unsettled) journal.add(chat::Tombstone{thread, true});
  return {};
}

// A conversation lacks one if it is older than cards, or if a kill came before its turn was published.
Attempt<> Replication::publish_missing_cards() {
  if (!unlisted_) return {};
  const auto listed = tier_.catalog().list_cards(until_closing_);
  HEARTH_TRY(listed);
  chat::Journal& journal = storage_.journal();
  for (const Hash& thread : *listed) {
    // The replica that deleted it may never have come back to finish.
    if (journal.is_deleted(thread)) journal.add(chat::Tombstone{thread});
  }
  for (const chat::Thread& thread : journal.threads(PersonId::anyone())) {
    if (listed->contains(thread.id) || !unlisted_->contains(thread.id) || journal.is_deleted(thread.id)) continue;
    const std::string key = shared::card_key(thread.caller().person, thread.id);
    const shared::Manifest card{.conversation = thread.id, .journal = thread.pack()};
    HEARTH_TRY(tier_.may_write(until_closing_));
    HEARTH_TRY(tier_.bucket().put(key, card.encode(key), until_closing_));
  }
  unlisted_.reset();
  return {};
}

Result<std::vector<PublishedThread>> Replication::published(const PersonId& reader, const shared::Wanted& wanted) {
  const shared::Wanted in_time = for_a_while(wanted);
  const auto cards = take_in_notices(in_time).and_then([&] { return tier_.catalog().read_cards(reader, in_time); });
  if (!cards) return unreachable(cards.error());
  std::vector<PublishedThread> threads;
  for (const shared::Card& card : *cards) {
    if (auto thread = thread_on(card)) threads.push_back(std::move(*thread));
  }
  return threads;
}

Result<> Replication::pin(const std::unordered_set<Hash>& threads, bool pinned) {
  const std::unique_lock lock(notices_mutex_, kPatience);
  if (!lock) return unreachable({shared::S3Error::Kind::abandoned});
  const shared::Wanted in_time = for_a_while(until_closing_);
  for (const Hash& thread : threads) {
    const auto put =
        tier_.may_write(in_time).and_then([&] { return tier_.catalog().put_pin(thread, pinned, in_time); });
    if (!put) return unreachable(put.error());
  }
  all().pin(threads, pinned);
  return {};
}

Result<> Replication::settle() {
  std::unique_lock lock(mutex_);
  const uint64_t number = ++asked_;
  changed_.notify_all();
  if (!changed_.wait_for(lock, kPatience, [&] { return answered_ >= number || closing_; }) || closing_) {
    return fail("the shared cache is still being searched");
  }
  return outcome_ ? Result<>() : unreachable(outcome_.error());
}

}  // namespace hearth::service
