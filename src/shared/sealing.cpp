#include "shared/sealing.h"

#include "base/units.h"
#include "shared/download.h"

namespace hearth::shared {
namespace {

constexpr const char* kSealMarker = "v1/seal";

Attempt<> mark_sealed(Bucket& bucket, const io::Seal& seal, const Wanted& wanted) {
  return bucket.put(kSealMarker, std::as_bytes(std::span(seal.suffix())), wanted);
}

// Nothing if the bucket is not sealed.
Attempt<std::optional<bool>> is_sealed_with(Bucket& bucket, const io::Seal* seal, const Wanted& wanted) {
  const auto marker = get_bytes(bucket, kSealMarker, kKiB, wanted);
  if (!marker && marker.error().kind == S3Error::Kind::missing) return std::nullopt;
  HEARTH_TRY(marker);
  return seal != nullptr && std::ranges::equal(*marker, std::as_bytes(std::span(seal->suffix())));
}

Attempt<std::vector<Object>> plain_objects(Bucket& bucket, const Wanted& wanted) {
  auto objects = bucket.list("v1/", wanted);
  if (objects) std::erase_if(*objects, [](const Object& object) { return !id_in(object.key); });
  return objects;
}

constexpr const char* kOtherKey = "it is sealed with another key than that of --cache-key-file. Nothing was changed.";

}  // namespace

Attempt<std::optional<std::string>> find_seal_mismatch(const Address& address, const io::Seal* seal,
                                                       const Wanted& wanted) {
  Bucket bucket(address);
  const auto sealed = is_sealed_with(bucket, seal, wanted);
  HEARTH_TRY(sealed);
  if (sealed->value_or(seal == nullptr)) return std::nullopt;
  if (seal == nullptr) return "it is sealed; give its key with --cache-key-file. Nothing was changed.";
  if (sealed->has_value()) return kOtherKey;
  const auto plain = plain_objects(bucket, wanted);
  HEARTH_TRY(plain);
  if (!plain->empty()) {
    return "it has objects that are not sealed; run `hearth cache seal` with this --shared-cache and "
           "--cache-key-file. Nothing was changed.";
  }
  HEARTH_TRY(mark_sealed(bucket, *seal, wanted));
  return std::nullopt;
}

Attempt<size_t> seal_bucket(const Address& address, const std::shared_ptr<const io::Seal>& seal) {
  Bucket plain(address);
  const auto was_sealed = is_sealed_with(plain, seal.get(), {});
  HEARTH_TRY(was_sealed);
  if (!was_sealed->value_or(true)) return tl::unexpected(S3Error{S3Error::Kind::failed, kOtherKey});
  const auto objects = plain_objects(plain, {});
  HEARTH_TRY(objects);
  const auto sealed = open_bucket(address, seal);
  for (const Object& object : *objects) {
    const auto bytes = get_bytes(plain, object.key, UINT64_MAX, {});
    if (!bytes && bytes.error().kind == S3Error::Kind::missing) continue;
    HEARTH_TRY(bytes);
    HEARTH_TRY(sealed->put(object.key, *bytes, {}));
    HEARTH_TRY(plain.remove(object.key, {}));
  }
  // Last, so that no replica starts with the key on a bucket that is half sealed.
  HEARTH_TRY(mark_sealed(plain, *seal, {}));
  return objects->size();
}

Attempt<> unmark_sealed(const Address& address) { return Bucket(address).remove(kSealMarker, {}); }

}  // namespace hearth::shared
