// cache_bench start FOLDER | decode FOLDER MODEL: what the cache costs at start-up, and while a reply is written.
// FOLDER is scratch space on the disk to measure. See docs/design/performance.md.
#include <ctime>

#include "base/platform.h"
#include "cache/cache.h"
#include "engine/probe.h"
#include "models/resolve.h"
#include "service/service.h"
#include "support.h"

namespace {

using namespace hearth;
using namespace hearth::bench;

// Start-up reads labels only, so the payloads here are small. The labels are as long as real ones.
void start(const fs::path& folder) {
  struct Blank final : Sequence {
    Result<> save_segment(Range /*range*/, std::span<std::byte> out) override { return save_snapshot(out); }
    Result<> save_snapshot(std::span<std::byte> out) override {
      std::ranges::fill(out, std::byte{});
      return {};
    }
    Result<> load_segment(Range /*saved*/, Range /*wanted*/, ByteSpan /*bytes*/) override { return {}; }
    Result<> load_snapshot(size_t /*position*/, ByteSpan /*bytes*/) override { return {}; }
  } blank;
  const store::Options options{.cache_dir = folder / "start", .min_free = 0};
  const cache::Config config{{1, 1}, {0, 16, 16 * kKiB}, kGiB};
  {
    store::Store store(options);
    cache::Cache cache(store, config);
    cache.load();
    for (Token conversation = 0; conversation < 100; ++conversation) {
      Tokens tokens(75 * kSegmentTokens, conversation);
      cache::Lease lease;
      for (size_t end = 3; end <= 75; end += 3) {
        cache.for_group(Group::everyone())
            .save(TokenSpan(tokens).first(end * kSegmentTokens), Retention::turn, blank, lease);
      }
    }
    cache.flush(cache::Flush::all);
  }
  for (const bool cold : {true, false}) {
    std::vector<double> times;
    size_t entries = 0;
    for (int round = 0; round < kRounds; ++round) {
      if (cold) drop_page_cache(options.cache_dir / "hearth-store");
      const Stopwatch watch;
      store::Store store(options);
      cache::Cache cache(store, config);
      cache.load();
      times.push_back(watch.seconds());
      entries = cache.stats().segments + cache.stats().snapshots;
    }
    fmt::print("{} entries, {} page cache: {:.2f} s\n", entries, cold ? "cold" : "warm", median(times));
  }
}

// Two runs of a noisy machine differ by more than saving costs, so this times the parts of one run. It takes the
// server's snapshots and flushes, and waits for each flush, to charge the writer's CPU time to the reply in full.
void decode(const fs::path& folder, const std::string& name) {
  constexpr size_t kTokens = 1000;
  const auto model = must(engine::Model::load(must(models::resolve(name)).files, {}));
  const engine::ContextOptions options{.tokens = 2 * kTokens, .threads = compute_threads()};
  const engine::StateFormat state = must(engine::probe(*model, options));
  const auto context = must(engine::Context::create(*model, options, state.layout));
  engine::Slot& slot = context->slots()[0];
  fs::remove_all(folder / "decode");
  store::Store store({.cache_dir = folder / "decode", .min_free = 0});
  cache::Cache cache(store, {state.fingerprint, state.layout, 4 * kGiB});
  cache::Lease lease;
  // As on a server that has already answered a long reply, and so has buffers to use again.
  for (Token token = 0; token < 7; ++token) {
    const engine::Append step{&slot, {&token, 1}};
    must(context->decode({&step, 1}));
    const Stopwatch saving;
    cache.for_group(Group::everyone())
        .save(slot.tokens(), token < 6 ? Retention::rolling : Retention::tip, slot, lease);
    if (token == 0) fmt::print("a snapshot into new memory takes {:.0f} ms\n", 1000 * saving.seconds());
  }

  double decoding = 0;
  double capturing = 0;
  double writing = 0;
  double flushed_at = 0;
  for (size_t count = 1; count <= kTokens; ++count) {
    const auto token = static_cast<Token>(count * 7 % 900);
    const engine::Append step{&slot, {&token, 1}, true};
    const Stopwatch stepping;
    must(context->decode({&step, 1}));
    decoding += stepping.seconds();
    const bool flushes = decoding - flushed_at >= service::Options().flush_after;
    if (count % cache::kReplyInterval != 0 && !flushes) continue;
    const Stopwatch saving;
    cache.for_group(Group::everyone()).save(slot.tokens(), Retention::rolling, slot, lease);
    capturing += saving.seconds();
    if (!flushes) continue;
    const std::clock_t before = std::clock();
    cache.flush(cache::Flush::tips);
    cache.settle();
    writing += static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
    flushed_at = decoding;
  }
  fmt::print("{:.1f} tokens/s, snapshots of {}, {} written\n", kTokens / decoding,
             format_size(state.layout.snapshot_bytes), format_size(store.usage().bytes_written));
  fmt::print("as a share of decoding: the model's thread {:.2f}%, the writer's CPU {:.2f}%\n",
             100 * capturing / decoding, 100 * writing / decoding);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "start") {
    start(words[1]);
  } else if (words.size() == 3 && words[0] == "decode") {
    decode(words[1], words[2]);
  } else {
    fmt::print(stderr, "usage: cache_bench start FOLDER | decode FOLDER MODEL\n");
    return 2;
  }
}
