#include "shared/tier.h"

#include "shared/download.h"
#include "shared/sealing.h"

namespace hearth::shared {
namespace {

constexpr double kLookupSeconds = 4;

}  // namespace

Tier::Tier(Address address, store::Store& store, std::function<bool(const Hash&)> is_deleted, uint64_t memory)
    : store_(store),
      address_(std::move(address)),
      bucket_(open_bucket(address_, store.options().seal)),
      catalog_(*bucket_, memory),
      health_(address_.name),
      turns_({*bucket_, store, health_, std::bind_front(&Tier::may_write, this), is_deleted}),
      responses_({*bucket_, store, health_, std::bind_front(&Tier::may_write, this), std::move(is_deleted)}) {}

Attempt<> Tier::may_write(const Wanted& wanted) {
  if (seal_matches_) return {};
  const auto mismatch = find_seal_mismatch(address_, store_.options().seal.get(), wanted);
  HEARTH_TRY(mismatch);
  if (*mismatch) return tl::unexpected(S3Error{S3Error::Kind::failed, **mismatch});
  seal_matches_ = true;
  return {};
}

void Tier::drop_deleted() {
  turns_.drop_deleted();
  responses_.drop_deleted();
}

void Tier::publish(Publication publication) {
  (publication.manifest.items.empty() ? turns_ : responses_).add(std::move(publication));
}

void Tier::finish() {
  responses_.finish();
  turns_.finish();
}

std::optional<Manifest> Tier::find(const Hash& key, const Stopwatch& age, const Wanted& wanted) {
  const auto in_time = [&] { return age.seconds() < kLookupSeconds; };
  if (!health_.usable(Health::Side::read) || !in_time()) return std::nullopt;
  auto manifest = get_manifest(*bucket_, object_key(key), [&] { return in_time() && (!wanted || wanted()); });
  if (manifest) {
    health_.succeeded(Health::Side::read);
    return std::move(*manifest);
  }
  const bool late = manifest.error().kind == S3Error::Kind::abandoned && !in_time();
  health_.note(Health::Side::read,
               late ? S3Error{S3Error::Kind::failed, "it is too slow to answer"} : manifest.error());
  if (manifest.error().kind == S3Error::Kind::damaged) discard(object_key(key));
  if (manifest.error().kind == S3Error::Kind::missing) turns_.forget(object_key(key));
  return std::nullopt;
}

void Tier::discard(const std::string& key) {
  const Stopwatch age;
  turns_.forget(key);
  if (const auto removed = bucket_->remove(key, [&] { return age.seconds() < 1; }); !removed) {
    health_.note(Health::Side::write, removed.error());
  }
}

Counts Tier::counts() const {
  Counts counts = health_.counts();
  counts.pending = turns_.pending() + responses_.pending();
  return counts;
}

}  // namespace hearth::shared
