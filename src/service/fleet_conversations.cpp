// What the Fleet does to a conversation, in its models, its storage and the other replicas.
#include "service/fleet.h"

namespace hearth::service {

Conversations Fleet::conversations(const PersonId& reader, const std::function<bool()>& wanted, std::string& warning) {
  auto published = replication_ ? replication_->published(reader, wanted) : std::vector<PublishedThread>();
  if (!published) warning = "other replicas' conversations are left out, since " + published.error().message;
  return {storage_->cache(), storage_->journal(), reader,
          std::move(published).value_or(std::vector<PublishedThread>())};
}

Result<void, Declined> Fleet::pin(const Conversations& conversations, const ConversationRow& row, bool pinned) {
  const std::lock_guard lock(pinning_);
  if (const auto allowed = pinned ? conversations.check_pin(row) : Result<>(); !allowed) {
    return tl::unexpected(Declined{Declined::Kind::conflict, allowed.error().message});
  }
  if (!replication_) {
    Conversations(storage_->cache(), storage_->journal(), PersonId::anyone()).pin(row.thread_ids(), pinned);
    return {};
  }
  return replication_->pin(row.thread_ids(), pinned).map_error([](const Error& error) {
    return Declined{Declined::Kind::unavailable, error.message};
  });
}

Result<void, Declined> Fleet::remove(const ConversationRow& row, std::string& warning) {
  const std::unordered_set<Hash> threads = row.thread_ids();
  if (!let_go(threads)) {
    return tl::unexpected(
        Declined{Declined::Kind::conflict, "the conversation has a request that is running; stop that first"});
  }
  // A raw prompt gets no notice of its deletion, so its pin would come back.
  if (replication_ && row.raw && row.pinned) {
    if (const auto unpinned = replication_->pin(threads, false); !unpinned)
      return tl::unexpected(Declined{Declined::Kind::unavailable, unpinned.error().message});
  }
  if (const auto done = forget(threads, [&](Conversations& all) { return all.remove(row); }); !done) {
    return tl::unexpected(Declined{Declined::Kind::failed, done.error().message});
  }
  warning = deletion_warning(row);
  if (const auto settled = replication_ && !row.raw ? replication_->settle() : Result<>(); !settled) {
    warning = fmt::format("it is gone from this replica, and goes from the others in the background, since {}",
                          settled.error().message);
  }
  return {};
}

bool Fleet::let_go(const std::unordered_set<Hash>& threads) {
  bool idle = true;
  for (const Lease& model : loaded()) idle = model.service->let_go(threads) && idle;
  return idle;
}

Result<> Fleet::forget(const std::unordered_set<Hash>& threads, const std::function<Result<>(Conversations&)>& erase) {
  chat::Exchanges exchanges;
  for (const Hash& thread : threads) {
    std::ranges::move(storage_->journal().exchanges(chat::By::conversation, thread), std::back_inserter(exchanges));
  }
  Conversations all(storage_->cache(), storage_->journal(), PersonId::anyone());
  Result<> erased = erase(all);
  let_go(threads);
  for (const Entry& entry : entries_) entry.board->hide_excerpts();
  if (options_.on_deletion) options_.on_deletion(threads, exchanges);
  return erased;
}

}  // namespace hearth::service
