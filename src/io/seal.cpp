#include "io/seal.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sodium.h>

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/unicode.h"

namespace hearth::io {
namespace {

constexpr std::string_view kSealedMark = ".sealed-";
constexpr size_t kFingerprintDigits = 8;
constexpr size_t kIdDigits = 32;

const unsigned char* octets(const void* data) { return static_cast<const unsigned char*>(data); }
unsigned char* octets(void* data) { return static_cast<unsigned char*>(data); }

// With sound arguments, OpenSSL fails only for want of memory.
void expect_success(bool succeeded) {
  if (!succeeded) throw std::bad_alloc();
}

Seal::Key derive(const Seal::Key& key, std::string_view purpose) {
  Seal::Key derived{};
  expect_success(HMAC(EVP_sha256(), key.data(), key.size(), octets(purpose.data()), purpose.size(), derived.data(),
                      nullptr) != nullptr);
  return derived;
}

// A chunk's nonce is its index.
using Nonce = std::array<uint64_t, crypto_aead_aegis256_NPUBBYTES / sizeof(uint64_t)>;
static_assert(kTagBytes == crypto_aead_aegis256_ABYTES && sizeof(Seal::Key) == crypto_aead_aegis256_KEYBYTES);

}  // namespace

uint64_t sealed_size(uint64_t plain_bytes) {
  return kSaltBytes + plain_bytes + (plain_bytes / kChunkBytes + 1) * kTagBytes;
}

uint64_t plain_size(uint64_t sealed_bytes) {
  if (sealed_bytes < sealed_size(0)) return 0;
  const uint64_t rest = sealed_bytes - sealed_size(0);
  return rest - rest / kSealedChunkBytes * kTagBytes;
}

Result<std::shared_ptr<const Seal>> Seal::read(const Path& file) {
  const auto bytes = read_text(file);
  HEARTH_TRY(bytes);
  const std::string digits(trim(normalize_typed(*bytes).value_or("")));
  Key key{};
  size_t size = 0;
  if (digits.size() != 2 * key.size() || OPENSSL_hexstr2buf_ex(key.data(), key.size(), &size, digits.c_str(), 0) != 1 ||
      size != key.size()) {
    return fail("{} must hold 64 hex digits in UTF-8 and nothing else, as `openssl rand -hex 32` makes", file.string());
  }
  return std::make_shared<const Seal>(key);
}

Seal::Seal(const Key& key) : contents_key_(derive(key, "hearth contents")), names_key_(derive(key, "hearth names")) {
  // Without this, libsodium would not use the processor's AES instructions.
  HEARTH_CHECK(sodium_init() >= 0);
  const Key fingerprint = derive(key, "hearth fingerprint");
  suffix_ = fmt::format("{}{:08x}", kSealedMark, ByteReader(std::as_bytes(std::span(fingerprint))).get<uint32_t>());
}

bool Seal::is_sealed(std::string_view name) {
  return name.substr(0, name.size() - std::min(name.size(), kFingerprintDigits)).ends_with(kSealedMark);
}

std::optional<std::string> Seal::reveal(std::string_view name) const {
  if (!name.ends_with(suffix_)) return std::nullopt;
  return with_ids(name.substr(0, name.size() - suffix_.size()), false);
}

// An id is one block of AES. That hides it as a keyed hash would, and a list of names can still be read back.
std::string Seal::with_ids(std::string_view path, bool encrypt) const {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  expect_success(context && EVP_CipherInit_ex(context.get(), EVP_aes_256_ecb(), nullptr, names_key_.data(), nullptr,
                                              encrypt ? 1 : 0) == 1);
  EVP_CIPHER_CTX_set_padding(context.get(), 0);
  std::string changed(path);
  for (size_t at = 0; at < path.size(); at = std::min(path.find('/', at), path.size()) + 1) {
    auto id = Hash::from_hex(path.substr(at, kIdDigits));
    if (!id) continue;
    int size = 0;
    expect_success(EVP_CipherUpdate(context.get(), octets(&*id), &size, octets(&*id), sizeof(Hash)) == 1);
    changed.replace(at, kIdDigits, id->hex());
  }
  return changed;
}

ChunkCipher::ChunkCipher(const Seal& seal, std::string_view name, ByteSpan salt)
    : key_(derive(seal.contents_key_, ByteWriter().raw(salt).put_list(name).text())) {}

void ChunkCipher::seal(uint64_t index, ByteSpan plain, std::span<std::byte> sealed) const {
  const Nonce nonce = {index};
  crypto_aead_aegis256_encrypt(octets(sealed.data()), nullptr, octets(plain.data()), plain.size(), nullptr, 0, nullptr,
                               octets(nonce.data()), key_.data());
}

bool ChunkCipher::open(uint64_t index, ByteSpan sealed, std::span<std::byte> plain) const {
  const Nonce nonce = {index};
  return crypto_aead_aegis256_decrypt(octets(plain.data()), nullptr, nullptr, octets(sealed.data()), sealed.size(),
                                      nullptr, 0, octets(nonce.data()), key_.data()) == 0;
}

bool Sealer::read(uint64_t offset, std::span<std::byte> out) {
  // A new salt each time, since the source may have changed, and no nonce may serve two texts.
  if (offset == 0) {
    ready_.resize(kSaltBytes);
    randombytes_buf(ready_.data(), kSaltBytes);
    cipher_.emplace(seal_, name_, ready_);
    next_chunk_ = given_ = 0;
  }
  while (!out.empty()) {
    if (given_ == ready_.size()) {
      const uint64_t begin = next_chunk_ * kChunkBytes;
      if (!cipher_ || begin > plain_bytes_) return false;
      ready_.resize(std::min<uint64_t>(kChunkBytes, plain_bytes_ - begin) + kTagBytes);
      const std::span plain = std::span(ready_).first(ready_.size() - kTagBytes);
      if (!source_(begin, plain)) return false;
      cipher_->seal(next_chunk_++, plain, ready_);
      given_ = 0;
    }
    const size_t count = std::min(out.size(), ready_.size() - given_);
    std::copy_n(&ready_[given_], count, out.begin());
    given_ += count;
    out = out.subspan(count);
  }
  return true;
}

bool Unsealer::take(uint64_t offset, ByteSpan bytes) {
  if (offset == 0) {
    cipher_.reset();
    next_chunk_ = filled_ = 0;
  }
  while (!bytes.empty()) {
    const size_t wanted = cipher_ ? kSealedChunkBytes : kSaltBytes;
    const size_t count = std::min(bytes.size(), wanted - filled_);
    std::copy_n(bytes.begin(), count, &pending_[filled_]);
    filled_ += count;
    bytes = bytes.subspan(count);
    if (filled_ < wanted) break;
    if (!cipher_) {
      cipher_.emplace(seal_, name_, ByteSpan(pending_).first(std::exchange(filled_, 0)));
    } else if (!pass_on()) {
      return false;
    }
  }
  return true;
}

bool Unsealer::pass_on() {
  const std::span sealed = std::span(pending_).first(std::exchange(filled_, 0));
  const std::span plain = sealed.first(sealed.size() - std::min(sealed.size(), kTagBytes));
  altered_ = !cipher_ || sealed.size() < kTagBytes || !cipher_->open(next_chunk_, sealed, plain);
  return !altered_ && sink_(next_chunk_++ * kChunkBytes, plain);
}

}  // namespace hearth::io
