#include "shared/sealed_bucket.h"

namespace hearth::shared {
namespace {

class SealedBucket final : public Bucket {
 public:
  SealedBucket(Address address, std::shared_ptr<const io::Seal> seal)
      : Bucket(std::move(address)), seal_(std::move(seal)) {}

  Attempt<> put(const std::string& key, uint64_t bytes, const Source& source, const Wanted& wanted) override {
    io::Sealer sealer(*seal_, key, bytes, source);
    const auto read = [&](uint64_t offset, std::span<std::byte> out) {
      return without_exceptions([&] { return sealer.read(offset, out); });
    };
    return Bucket::put(hidden(key), io::sealed_size(bytes), read, wanted);
  }

  Attempt<> get(const std::string& key, const Sink& sink, const Wanted& wanted) override {
    io::Unsealer unsealer(*seal_, key, sink);
    const auto take = [&](uint64_t offset, ByteSpan bytes) {
      return without_exceptions([&] { return unsealer.take(offset, bytes); });
    };
    Attempt<> got = Bucket::get(hidden(key), take, wanted);
    if (got && !unsealer.finish()) got = tl::unexpected(S3Error{S3Error::Kind::abandoned});
    if (!unsealer.altered()) return got;
    return tl::unexpected(S3Error{S3Error::Kind::damaged, fmt::format("{} has been altered", hidden(key))});
  }

  Attempt<bool> has(const std::string& key, const Wanted& wanted) override { return Bucket::has(hidden(key), wanted); }
  Attempt<> remove(const std::string& key, const Wanted& wanted) override {
    return Bucket::remove(hidden(key), wanted);
  }

  Attempt<std::vector<Object>> list(const std::string& prefix, const Wanted& wanted) override {
    const auto objects = Bucket::list(seal_->hide(prefix), wanted);
    HEARTH_TRY(objects);
    std::vector<Object> revealed;
    for (const Object& object : *objects) {
      if (auto key = seal_->reveal(object.key))
        revealed.push_back({std::move(*key), io::plain_size(object.bytes), object.modified, object.etag});
    }
    return revealed;
  }

 private:
  // None may pass through libcurl.
  static bool without_exceptions(const auto& work) {
    try {
      return work();
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  std::string hidden(const std::string& key) const { return seal_->hide(key) + seal_->suffix(); }

  const std::shared_ptr<const io::Seal> seal_;
};

}  // namespace

std::unique_ptr<Bucket> open_bucket(Address address, std::shared_ptr<const io::Seal> seal) {
  if (!seal) return std::make_unique<Bucket>(std::move(address));
  return std::make_unique<SealedBucket>(std::move(address), std::move(seal));
}

}  // namespace hearth::shared
