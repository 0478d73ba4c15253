// shared_bench FOLDER s3://BUCKET/PREFIX: a fetch of 130,000 tokens at the 122B's state sizes against a plain download
// of the same objects, and what publishing a turn costs. FOLDER and the bucket need 4 GiB each. See
// docs/design/performance.md.
#include <sys/resource.h>

#include <ctime>

#include "shared/tier.h"
#include "support.h"

namespace {

using namespace hearth;
using namespace hearth::bench;

constexpr StateLayout kLayout{.token_bytes = 24 * kKiB, .snapshot_bytes = 149 * kMiB};
constexpr Hash kKey{1, 2};

struct Filler final : Sequence {
  Result<> save_segment(Range /*range*/, std::span<std::byte> out) override { return save_snapshot(out); }
  Result<> save_snapshot(std::span<std::byte> out) override {
    std::ranges::fill(out, std::byte{7});
    return {};
  }
  Result<> load_segment(Range /*saved*/, Range /*wanted*/, ByteSpan /*bytes*/) override { return {}; }
  Result<> load_snapshot(size_t /*position*/, ByteSpan /*bytes*/) override { return {}; }
};

// With an empty disk.
struct Replica {
  Replica(const fs::path& folder, const shared::Address& address)
      : store({.cache_dir = (fs::remove_all(folder), folder), .min_free = 0}),
        cache(store,
              {.identity = {3, 4}, .layout = kLayout, .ram_bytes = cache::least_ram(kLayout, true), .fetches = true}),
        tier(address, store, [](const Hash& /*conversation*/) { return false; }, 0) {
    cache.load();
  }

  store::Store store;
  cache::Cache cache;
  shared::Tier tier;
};

// Returns the chain, and the processor time of all but the capture of the state.
std::pair<cache::Chain, double> publish(Replica& replica, TokenSpan tokens) {
  Filler filler;
  cache::Lease lease;
  replica.cache.for_group(Group::everyone()).save(tokens, Retention::tip, filler, lease);
  const std::clock_t start = std::clock();
  const auto outgoing = replica.cache.for_group(Group::everyone()).send(tokens);
  if (!outgoing) throw std::runtime_error("the state could not be saved");
  replica.tier.publish({.keys = {kKey}, .manifest = {.chains = {outgoing->chain}}});
  replica.tier.finish();
  return {outgoing->chain, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC};
}

// Four at a time, as a fetch goes, into files that are synced. There is no checksum.
double plain_download(shared::Bucket& bucket, const cache::Chain& chain, const fs::path& folder) {
  fs::remove_all(folder);
  fs::create_directories(folder);
  const Stopwatch watch;
  std::atomic<size_t> next = 0;
  const auto lane = [&] {
    for (size_t i = next++; i < chain.size(); i = next++) {
      const int fd = open((folder / chain[i].name.file_name()).c_str(), O_WRONLY | O_CREAT, 0600);
      const auto save = [&](uint64_t offset, ByteSpan bytes) {
        return pwrite(fd, bytes.data(), bytes.size(), offset) > 0;
      };
      if (!bucket.get(shared::object_key(chain[i].name), save, {})) throw std::runtime_error("a download failed");
      fsync(fd);
      close(fd);
    }
  };
  std::array<std::future<void>, 4> lanes;
  for (auto& each : lanes) each = std::async(std::launch::async, lane);
  for (auto& each : lanes) each.get();
  return watch.seconds();
}

void run(const fs::path& folder, const shared::Address& address) {
  Tokens tokens(130'000);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i);
  cache::Chain chain;
  {
    Replica first(folder, address);
    publish(first, TokenSpan(tokens).first(128'000));
    const auto [last, seconds] = publish(first, tokens);
    chain = last;
    fmt::print("a turn of 2,000 tokens takes {:.2f} s of processor time to write and publish\n", seconds);
  }
  shared::Bucket bucket(address);
  std::vector<double> ratios;
  for (int round = 0; round < 3; ++round) {
    const double plain = plain_download(bucket, chain, folder);
    Replica replica(folder, address);
    const Stopwatch watch;
    const auto fetched =
        replica.tier.fetch(replica.cache, {tokens, Group::everyone(), {{kKey, tokens.size()}}}, [] { return true; });
    if (fetched.position != tokens.size()) throw std::runtime_error("the fetch failed");
    ratios.push_back(watch.seconds() / plain);
    fmt::print("plain download {:.2f} s, fetch {:.2f} s\n", plain, watch.seconds());
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("fetch / plain download = {:.2f}; peak memory {} (in KiB on Linux) under a budget of {}\n", median(ratios),
             usage.ru_maxrss, format_size(cache::least_ram(kLayout, true)));
  fs::remove_all(folder);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "usage: shared_bench FOLDER s3://BUCKET/PREFIX\n");
    return 2;
  }
  run(fs::path(argv[1]) / "shared-bench", must(shared::Address::parse(argv[2])));
}
