// Keeps this replica's conversations in step with the others', through the shared tier: their list, their pins and
// their deletions. It has a thread of its own, which looks every few seconds. Safe from any thread.
#pragma once

#include <condition_variable>
#include <thread>

#include "service/conversations.h"
#include "service/storage.h"
#include "shared/inventory.h"

namespace hearth::service {

class Replication {
 public:
  // Deletes these threads on this replica.
  using Forget = std::function<void(const std::unordered_set<Hash>&)>;

  // The storage must have a shared tier, and outlive it.
  Replication(Storage& storage, Forget forget);
  ~Replication();

  // Takes in the latest pins and deletions, and gives the threads that `reader` may see.
  Result<std::vector<PublishedThread>> published(const PersonId& reader, const shared::Wanted& wanted);
  // In the bucket and then here.
  Result<> pin(const std::unordered_set<Hash>& threads, bool pinned);
  // Has the bucket cleared of what has been deleted here. If it fails or takes long, that goes on in the background.
  Result<> settle();

 private:
  void run();
  shared::Attempt<> take_in_notices(const shared::Wanted& wanted);
  shared::Attempt<> settle_deletions();
  shared::Attempt<> publish_missing_cards();
  Conversations all() const { return {storage_.cache(), storage_.journal(), PersonId::anyone()}; }

  Storage& storage_;
  shared::Tier& tier_;
  const Forget forget_;
  std::atomic<bool> closing_ = false;
  const shared::Wanted until_closing_ = [this] { return !closing_; };

  // Held from a look at the notices until they are applied, so that no older pin undoes a newer. It guards the next.
  std::timed_mutex notices_mutex_;
  std::unordered_set<Hash> told_;  // the deletions that have been taken in, whose tombstones may expire

  std::mutex mutex_;  // guards the next four
  std::condition_variable changed_;
  uint64_t asked_ = 0;     // how often settle() has been called
  uint64_t answered_ = 0;  // how many of those calls came before the last round that has ended
  shared::Attempt<> outcome_;

  // Only the thread uses these two.
  shared::Inventory inventory_;
  std::optional<std::unordered_set<Hash>> unlisted_;  // the threads from before the start, until each has a card
  std::thread thread_;
};

}  // namespace hearth::service
