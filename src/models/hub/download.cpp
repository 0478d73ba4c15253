#include "models/hub/download.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <memory>

#include "base/log.h"
#include "base/units.h"
#include "io/file.h"
#include "io/file_system.h"
#include "models/io/progress.h"

namespace hearth::models {
namespace {

// Hashes what is on disk rather than what arrived, so that a resumed file is covered from its first byte.
Result<bool> matches_digest(const io::File& partial, const HubFile& file) {
  const bool is_git_blob = file.digest.size() == 40;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(hash.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    return fail("OpenSSL cannot compute the checksum of {}", file.path);
  }
  if (is_git_blob) {
    const std::string header = fmt::format("blob {}", file.size);
    EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  }
  Progress progress("verifying", file.size);
  std::vector<std::byte> chunk;
  for (uint64_t at = 0; at < file.size; at += chunk.size()) {
    chunk.resize(std::min(kMiB, file.size - at));
    HEARTH_TRY(partial.read(at, chunk));
    EVP_DigestUpdate(hash.get(), chunk.data(), chunk.size());
    progress.add(chunk.size());
  }
  std::vector<unsigned char> digest(file.digest.size() / 2);
  EVP_DigestFinal_ex(hash.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, "")) == file.digest;
}

// Fills `partial` from `have` bytes to the file's size, across broken connections.
Result<> fill(const io::File& partial, uint64_t have, HttpRequest request, const HubFile& file) {
  Progress progress("downloading", file.size, have);
  Result<> stored;
  const BodySink sink = [&](uint64_t offset, std::span<const std::byte> bytes) {
    const uint64_t end = offset + bytes.size();
    stored = end > file.size ? fail("{} is longer than the hub says", file.path) : partial.write(offset, bytes);
    if (!stored) return false;
    have = std::max(have, end);
    progress.set(end);
    return true;
  };
  for (int fruitless = 0; have < file.size;) {
    request.from = have;
    const auto response = http_fetch(request, sink);
    HEARTH_TRY(stored);
    if (have == file.size) break;
    const long status = response ? response->status : 0;
    if (status >= 300 && !response->is_transient()) return fail("{} {}", file.path, explain_status(status));
    fruitless = have > request.from ? 0 : fruitless + 1;
    if (fruitless == kMaxAttempts) {
      return fail("the download of {} stopped at {} of {} ({}); run again to resume", file.path, format_size(have),
                  format_size(file.size), response ? fmt::format("HTTP {}", status) : response.error().message);
    }
    back_off(fruitless, response ? response->retry_after : std::chrono::seconds());
  }
  return {};
}

}  // namespace

Result<> download(const Revision& revision, const HubFile& file, const std::filesystem::path& to) {
  const auto partial = io::File::open_locked(partial_path(to));
  HEARTH_TRY(partial);
  const auto size = partial->size();
  HEARTH_TRY(size);
  // Damage may lie in what an earlier run left, so a resumed file gets a second try from its start.
  for (uint64_t have = *size <= file.size ? *size : 0;; have = 0) {
    log::info("downloading {}/{} ({}){}", revision.repo, file.path, format_size(file.size),
              have > 0 ? ", resuming at " + format_size(have) : "");
    HEARTH_TRY(partial->resize(have));
    HEARTH_TRY(fill(*partial, have, file_request(revision, file), file));
    const auto intact = matches_digest(*partial, file);
    HEARTH_TRY(intact);
    if (*intact) return io::publish(*partial, to);
    if (have == 0) break;
  }
  partial->remove();
  return fail("{} does not match its checksum, and was discarded", file.path);
}

Result<> download_start(const Revision& revision, const HubFile& file, uint64_t bytes, const io::File& to) {
  for (int failures = 1;; ++failures) {
    HEARTH_TRY(to.resize(0));
    uint64_t received = 0;
    Result<> written;
    const auto response =
        http_fetch(file_request(revision, file), [&](uint64_t offset, std::span<const std::byte> part) {
          written = to.write(offset, part);
          received = offset + part.size();
          return written && received < bytes;
        });
    HEARTH_TRY(written);
    if (received >= bytes || (response && response->status == 200)) return {};
    if (failures == kMaxAttempts || (response && !response->is_transient())) {
      return fail("{} {}", file.path, response ? explain_status(response->status) : response.error().message);
    }
    back_off(failures, response ? response->retry_after : std::chrono::seconds());
  }
}

}  // namespace hearth::models
