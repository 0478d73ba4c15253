// restore_bench FOLDER: a restore of 130,000 tokens at the 122B's state sizes, against a plain read of its files,
// and under --cache-key-file. FOLDER is scratch space on the disk to measure, and needs 8 GiB. See
// docs/design/performance.md.
#include "base/platform.h"
#include "cache/cache.h"
#include "engine/probe.h"
#include "idle_kernels.h"
#include "models/synthetic.h"
#include "support.h"
#include "support/whole_restore.h"

namespace {

using namespace hearth;
using namespace hearth::bench;

// Every file from start to end through one buffer, with no checksum and no copy.
double plain_read(const fs::path& folder) {
  Buffer buffer(4 * kMiB);
  const Stopwatch watch;
  for (const auto& file : fs::directory_iterator(folder)) {
    const int fd = open(file.path().c_str(), O_RDONLY);
    while (read(fd, buffer.span().data(), buffer.size()) > 0) {
    }
    close(fd);
  }
  return watch.seconds();
}

void fill(engine::Context& context, engine::Slot& slot, TokenSpan tokens) {
  for (size_t at = 0; at < tokens.size(); at += context.batch_tokens()) {
    const engine::Append batch{&slot, tokens.subspan(at, std::min(context.batch_tokens(), tokens.size() - at))};
    must(context.decode({&batch, 1}));
  }
}

void restore(const fs::path& folder) {
  const fs::path file = folder / "122b-state.gguf";
  if (!fs::exists(file)) must(models::write_synthetic("122b-state", file));
  const auto model = must(engine::Model::load({&file, 1}, {.gpu_layers = 0}));
  Tokens tokens(130'000);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * 7 % 900);
  const engine::ContextOptions options{.tokens = 131'072, .threads = compute_threads()};
  const engine::StateFormat state = must(engine::probe(*model, options));
  skip_arithmetic = true;
  const auto context = must(engine::Context::create(*model, options, state.layout));
  engine::Slot& slot = context->slots()[0];
  const cache::Config config{state.fingerprint, state.layout, kGiB};
  fill(*context, slot, tokens);
  const auto save_in = [&](store::Store& store) {
    cache::Cache cache(store, config);
    cache.load();
    cache::Lease lease;
    cache.for_group(Group::everyone()).save(tokens, Retention::tip, slot, lease);
    cache.flush(cache::Flush::all);
    cache.settle();
  };
  for (const char* name : {"restore", "sealed"}) fs::remove_all(folder / name);
  store::Store store({.cache_dir = folder / "restore", .min_free = 0});
  store::Store sealed(
      {.cache_dir = folder / "sealed", .min_free = 0, .seal = std::make_shared<io::Seal>(io::Seal::Key{1})});
  save_in(store);
  save_in(sealed);

  const auto timed_restore = [&](store::Store& from, size_t resident) {
    cache::Cache cache(from, config);
    cache.load();
    drop_page_cache(from.folder());
    if (resident == 0) slot.clear();
    const Stopwatch watch;
    must(slot.begin_restore(tokens, slot, resident));
    if (!test::restore_whole(cache, tokens, resident, slot)) throw std::runtime_error("the restore failed");
    return watch.seconds();
  };
  std::vector<double> ratios;
  std::vector<double> sealed_ratios;
  for (int round = 0; round < kRounds; ++round) {
    drop_page_cache(store.folder());
    const double plain = plain_read(store.folder());
    const double restored = timed_restore(store, 0);
    const double unsealed = timed_restore(sealed, 0);
    ratios.push_back(restored / plain);
    sealed_ratios.push_back(unsealed / restored);
    fmt::print("plain read {:.2f} s, restore {:.2f} s, with a key {:.2f} s\n", plain, restored, unsealed);
  }
  fmt::print("{} at {} tokens: restore / plain read = {:.2f}, with a key / without = {:.2f}\n",
             format_size(store.usage().bytes), tokens.size(), median(ratios), median(sealed_ratios));
  const uint64_t before = store.usage().bytes_read;
  const double seconds = timed_restore(store, 120'000);
  fmt::print("with 120000 tokens resident: read {} in {:.2f} s\n", format_size(store.usage().bytes_read - before),
             seconds);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: restore_bench FOLDER\n");
    return 2;
  }
  fs::create_directories(argv[1]);
  restore(argv[1]);
}
