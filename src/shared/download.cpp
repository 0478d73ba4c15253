#include "shared/download.h"

namespace hearth::shared {
namespace {

// A stored response may hold all the images of a request.
constexpr uint64_t kLargestManifest = 512 * kMiB;
constexpr uint32_t kLargestStateLabel = 64 * kKiB;
constexpr size_t kManifestsAtOnce = 8;

tl::unexpected<S3Error> damaged(const std::string& key) {
  return tl::unexpected(S3Error{S3Error::Kind::damaged, fmt::format("{} is damaged, or is not Hearth's", key)});
}

// Splits a file, as it arrives, into its front and its payload.
struct Unframer {
  // False once it cannot be the file.
  bool take(uint64_t offset, ByteSpan bytes) {
    if (offset == 0) {
      front.clear();
      header.reset();
      filled = 0;
      hasher = {};
    }
    const auto fill_front = [&](size_t size) {
      const size_t count = std::min(bytes.size(), size - std::min(size, front.size()));
      front.insert(front.end(), bytes.begin(), bytes.begin() + count);
      bytes = bytes.subspan(count);
      return front.size() >= size;
    };
    if (!fill_front(store::kHeaderBytes)) return true;
    if (!header) header = store::peek_header(front);
    if (!header || header->version != store::version_of(name.kind) || header->label_bytes > kLargestStateLabel)
      return false;
    if (!fill_front(header->payload_offset())) return true;
    if (filled == 0 && !store::front_is_sound(name, front)) return false;
    if (!payload) payload = allocate(header->payload_bytes);
    if (!payload || payload->size() != header->payload_bytes || bytes.size() > payload->size() - filled) return false;
    std::ranges::copy(bytes, payload->span().begin() + filled);
    hasher.update(bytes);
    filled += bytes.size();
    return true;
  }

  bool is_whole() const {
    return payload && header && filled == payload->size() && hasher.digest() == header->payload_hash;
  }

  const store::Name& name;
  const Allocate& allocate;
  Bytes front;
  std::optional<store::Header> header;
  std::shared_ptr<Buffer> payload;
  uint64_t filled = 0;
  Hasher hasher;
};

}  // namespace

Attempt<Bytes> get_bytes(Bucket& bucket, const std::string& key, uint64_t most, const Wanted& wanted) {
  Bytes bytes;
  const auto gather = [&](uint64_t offset, ByteSpan more) {
    bytes.resize(offset);
    bytes.insert(bytes.end(), more.begin(), more.end());
    return bytes.size() <= most;
  };
  const Attempt<> got = bucket.get(key, gather, wanted);
  if (bytes.size() > most) return damaged(key);
  HEARTH_TRY(got);
  return bytes;
}

Attempt<Manifest> get_manifest(Bucket& bucket, const std::string& key, const Wanted& wanted) {
  const auto bytes = get_bytes(bucket, key, kLargestManifest, wanted);
  HEARTH_TRY(bytes);
  auto manifest = Manifest::decode(key, *bytes);
  if (!manifest) return damaged(key);
  return std::move(*manifest);
}

Attempt<> get_manifests(Bucket& bucket, std::span<const Object> objects, const Wanted& wanted,
                        const std::function<void(const Object&, std::optional<Manifest>)>& take) {
  std::atomic<size_t> next = 0;
  std::mutex taking;
  const auto run_lane = [&]() -> Attempt<> {
    for (size_t i = next++; i < objects.size(); i = next++) {
      auto manifest = get_manifest(bucket, objects[i].key, wanted);
      if (!manifest && manifest.error().kind == S3Error::Kind::missing) continue;
      if (!manifest && manifest.error().kind != S3Error::Kind::damaged) {
        next = objects.size();
        return tl::unexpected(manifest.error());
      }
      const std::lock_guard lock(taking);
      take(objects[i], manifest ? std::optional(std::move(*manifest)) : std::nullopt);
    }
    return {};
  };
  // Where no thread can be started, get() does the work.
  std::vector<std::future<Attempt<>>> lanes(std::min(objects.size(), kManifestsAtOnce));
  for (auto& lane : lanes) lane = std::async(std::launch::async | std::launch::deferred, run_lane);
  Attempt<> done;
  for (auto& lane : lanes) {
    if (Attempt<> outcome = lane.get(); !outcome) done = std::move(outcome);
  }
  return done;
}

Attempt<Bytes> get_label(Bucket& bucket, const store::Name& name, const Wanted& wanted) {
  bool is_read = false;
  const Allocate stop = [&](uint64_t /*bytes*/) {
    is_read = true;
    return nullptr;
  };
  Unframer file{name, stop};
  bool sound = true;
  const Attempt<> got = bucket.get(
      object_key(name), [&](uint64_t offset, ByteSpan bytes) { return sound = file.take(offset, bytes); }, wanted);
  if (is_read) return Bytes(file.front.begin() + store::kHeaderBytes, file.front.end());
  if (sound) HEARTH_TRY(got);
  return damaged(object_key(name));
}

Attempt<std::shared_ptr<Buffer>> get_payload(Bucket& bucket, const store::Name& name, const Allocate& allocate,
                                             const Wanted& wanted) {
  Unframer file{name, allocate};
  bool sound = true;
  bool has_memory = true;
  // An exception must not pass through libcurl.
  const auto take = [&](uint64_t offset, ByteSpan bytes) {
    try {
      return sound = file.take(offset, bytes);
    } catch (const std::bad_alloc&) {
      return has_memory = false;
    }
  };
  const Attempt<> got = bucket.get(object_key(name), take, wanted);
  if (sound || !has_memory) HEARTH_TRY(got);
  if (!sound || !file.is_whole()) return damaged(object_key(name));
  return file.payload;
}

}  // namespace hearth::shared
