// How the Fleet loads and unloads.
#include "service/fleet.h"

#include "base/log.h"
#include "base/platform.h"
#include "base/text.h"
#include "io/paths.h"
#include "scheduler/claims.h"
#include "service/model_names.h"

namespace hearth::service {
namespace {

constexpr auto kLookAgain = std::chrono::milliseconds(20);

tl::unexpected<scheduler::Refusal> unavailable(std::string message) {
  return tl::unexpected(scheduler::Refusal{scheduler::Refusal::Kind::unavailable, "", std::move(message)});
}

}  // namespace

Result<std::unique_ptr<Fleet>> Fleet::open(std::vector<ModelSpec> specs, const FleetOptions& options) {
  std::unique_ptr<Fleet> fleet(new Fleet(options));
  std::ranges::stable_partition(specs, [](const ModelSpec& spec) { return spec.kind == ModelKind::chat; });
  const bool several = specs.size() > 1 && specs[1].kind == ModelKind::chat;
  for (ModelSpec& spec : specs) {
    if (std::ranges::count(fleet->entries_, lower_case(spec.name),
                           [](const Entry& at) { return lower_case(at.spec.name); }) > 0) {
      return fail("two models have the name {}; give one a served-model-name in the configuration", spec.name);
    }
    // The state of the others is not a former version of its own.
    spec.options.rewarm = spec.options.rewarm && !several;
    Entry& entry = fleet->entries_.emplace_back(Entry{std::move(spec)});
    for (const auto& file : entry.spec.options.model_files) entry.known.bytes += io::size_or_zero(file);
    if (entry.chats()) entry.known.context_tokens = entry.spec.options.context;
  }
  Entry& first = fleet->entries_.front();
  HEARTH_TRY(check_seals(first.spec.options));
  Lock lock(fleet->mutex_);
  HEARTH_TRY(fleet->load(first, lock, [] { return true; }));
  fleet->storage_ = first.service ? first.service->storage() : std::make_shared<Storage>(first.spec.options);
  if (!first.service) scheduler::load_cache(fleet->storage_->cache(), fleet->storage_->journal());
  lock.unlock();
  if (fleet->storage_->shared() != nullptr) {
    fleet->replication_.emplace(*fleet->storage_, [&self = *fleet](const std::unordered_set<Hash>& threads) {
      const auto done = self.forget(threads, [&](Conversations& all) { return all.remove_as_told(threads); });
      if (!done) log::warn("another replica has deleted a conversation, but {}", done.error().message);
    });
  }
  return fleet;
}

Fleet::~Fleet() = default;

Result<const Fleet::Entry*> Fleet::find(std::string_view name, std::optional<ModelKind> kind) const {
  std::vector<const Entry*> closest;
  NameMatch best = NameMatch::none;
  for (const Entry& entry : entries_) {
    if (entry.spec.kind != kind.value_or(entry.spec.kind)) continue;
    const NameMatch match = std::max(match_name(name, entry.spec.name), match_name(name, entry.spec.typed));
    if (match > best) closest.clear();
    if (match >= best) closest.push_back(&entry);
    best = std::max(best, match);
  }
  if (closest.empty()) return fail("this server has no {} model; add one to `hearth serve`", name_of(*kind));
  if (closest.size() == 1 || best == NameMatch::none || best == NameMatch::exact) return closest[0];
  return fail("model could mean {} or {}; name one of them", closest[0]->spec.name, closest[1]->spec.name);
}

Lease Fleet::lease(Entry& entry) {
  ++entry.known.requests;
  const auto give_back = [this, &entry](void* /*nothing*/) {
    const std::lock_guard lock(mutex_);
    --entry.known.requests;
    changed_.notify_all();
  };
  return {entry.spec.name, entry.service.get(), entry.encoder.get(), {nullptr, give_back}};
}

Result<Lease, scheduler::Refusal> Fleet::use(std::string_view name, ModelKind kind,
                                             const std::function<bool()>& wanted) {
  const auto found = find(name, kind);
  if (!found) return tl::unexpected(scheduler::Refusal{.field = "model", .message = found.error().message});
  Entry& entry = mutable_entry(*found);
  Lock lock(mutex_);
  // An embedding or ranking model is small, and waits for no other.
  const auto place = entry.chats() ? line_.insert(line_.end(), &entry) : line_.end();
  const auto is_next = [&] {
    return !entry.chats() ||
           (std::ranges::none_of(entries_, [](const Entry& at) { return at.phase == Phase::loading && at.chats(); }) &&
            *std::ranges::find(line_, Phase::unloaded, &Entry::phase) == &entry);
  };
  Result<> loaded;
  while (loaded && !stopping_ && entry.phase != Phase::loaded && wanted()) {
    if (entry.phase == Phase::unloaded && is_next()) {
      loaded = load(entry, lock, wanted);
    } else {
      changed_.wait_for(lock, kLookAgain);
    }
  }
  if (entry.chats()) line_.erase(place);
  if (stopping_) return unavailable("the server is shutting down");
  if (!loaded) log::warn("{} was not loaded: {}", entry.spec.name, loaded.error().message);
  if (!loaded) return unavailable(fmt::format("{} was not loaded: {}", entry.spec.name, loaded.error().message));
  if (entry.phase != Phase::loaded) return unavailable("the client has gone");
  Lease given = lease(entry);
  // A report on a model is no use of it, so only this kind of lease counts.
  given.hold = {nullptr, [this, &entry, inner = given.hold](void* /*nothing*/) {
                  const std::lock_guard guard(mutex_);
                  entry.since_used = {};
                }};
  return given;
}

std::unique_ptr<Preflight> Fleet::preflight(std::string_view name) {
  const Entry* entry = find(name, ModelKind::chat).value_or(nullptr);
  const auto is_present = [](const Entry& at) { return at.chats() && at.phase != Phase::unloaded; };
  Lock lock(mutex_);
  if (entry == nullptr || is_present(*entry) || std::ranges::none_of(entries_, is_present)) return nullptr;
  const Options options = entry->spec.options;
  const std::optional<size_t> context_tokens = entry->known.context_tokens;
  lock.unlock();
  return Preflight::open(options, storage_->journal(), context_tokens).value_or(nullptr);
}

Result<> Fleet::load(Entry& entry, Lock& lock, const std::function<bool()>& wanted) {
  entry.phase = Phase::loading;
  Options& options = entry.spec.options;
  options.gpu_bytes = gpu_bytes_;
  double waited = 0;
  const auto wait_for_room = [&](uint64_t bytes, uint64_t room) -> Result<> {
    const Stopwatch watch;
    Lock inner(mutex_);
    room_bytes_ = std::min(room_bytes_, room);
    const bool made = make_room(bytes, inner, wanted);
    waited += watch.seconds();
    return made ? Result<>() : fail("the request for it ended while other models were in use");
  };
  const Hosting hosting{entry.board,
                        [&](const MemoryPlan& plan) { return wait_for_room(plan.bytes, plan.room_bytes); }};
  const uint64_t bytes = entry.known.bytes;
  const Stopwatch watch;
  lock.unlock();
  Result<std::unique_ptr<Service>> service;
  Result<std::unique_ptr<engine::Encoder>> encoder;
  try {
    if (!entry.chats()) {
      encoder = engine::Encoder::load(options.model_files, entry.spec.kind, options.model, options.threads);
    } else {
      service = wait_for_room(bytes, UINT64_MAX).and_then([&] { return Service::open(options, storage_, hosting); });
    }
  } catch (const std::exception& error) {
    service = fail("there is no memory or no thread for it: {}", error.what());
  }
  lock.lock();
  entry.phase = service && encoder ? Phase::loaded : Phase::unloaded;
  changed_.notify_all();
  HEARTH_TRY(service);
  HEARTH_TRY(encoder);
  entry.service = std::move(*service);
  entry.encoder = std::move(*encoder);
  entry.load_seconds = watch.seconds() - waited;
  entry.since_loaded = entry.since_used = {};
  ++entry.known.loads;
  entry.known.context_tokens = entry.service ? entry.service->context_tokens() : entry.encoder->most_tokens();
  entry.known.has_tools = entry.service && entry.service->has_tools();
  if (!entry.service) return {};
  entry.known.bytes = entry.service->plan().bytes;
  entry.known.ram_weights = entry.service->plan().ram_weights;
  entry.known.sees_images = entry.service->sees_images();
  gpu_bytes_ = std::max(gpu_bytes_, entry.service->plan().gpu_bytes);
  options.rewarm = false;
  return {};
}

bool Fleet::make_room(uint64_t bytes, Lock& lock, const std::function<bool()>& wanted) {
  while (true) {
    std::vector<Entry*> present;
    std::vector<Tenant> tenants;
    uint64_t needed = bytes;
    for (Entry& entry : entries_) {
      if (entry.phase < Phase::loaded) continue;
      needed += entry.chats() ? 0 : entry.known.bytes;
      if (!entry.chats()) continue;
      present.push_back(&entry);
      tenants.push_back({entry.known.bytes, entry.known.requests, entry.since_used.seconds(),
                         entry.since_loaded.seconds(), entry.load_seconds});
    }
    const auto going = std::ranges::find_if(present, [](const Entry* at) { return at->phase > Phase::loaded; });
    const bool fits =
        has_room(tenants, needed, {room_bytes_, options_.most_loaded > 0 ? options_.most_loaded : SIZE_MAX});
    if (fits || stopping_ || !wanted()) {
      for (Entry* entry : present) entry->phase = entry->phase == Phase::leaving ? Phase::loaded : entry->phase;
      return fits && !stopping_;
    }
    if (going == present.end()) {
      if (const auto next = next_to_leave(tenants)) {
        present[*next]->phase = Phase::leaving;
        continue;
      }
    } else if ((*going)->phase == Phase::leaving && (*going)->known.requests == 0) {
      unload(**going, lock);
      continue;
    }
    changed_.wait_for(lock, kLookAgain);
  }
}

void Fleet::unload(Entry& entry, Lock& lock) {
  entry.phase = Phase::unloading;
  auto service = std::move(entry.service);
  auto encoder = std::move(entry.encoder);
  lock.unlock();
  engine::adopt_thread();
  service.reset();
  encoder.reset();
  return_free_memory();
  log::info("unloaded {}", entry.spec.name);
  lock.lock();
  entry.phase = Phase::unloaded;
  changed_.notify_all();
}

void Fleet::tend() {
  Lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (options_.idle_unload_seconds == 0 || entry.phase != Phase::loaded || entry.known.requests > 0 ||
        entry.since_used.seconds() < options_.idle_unload_seconds || std::ranges::count(line_, &entry) > 0) {
      continue;
    }
    unload(entry, lock);
    if (std::ranges::any_of(entries_, [](const Entry& at) { return at.phase != Phase::unloaded && at.chats(); }))
      continue;
    storage_->cache().release_ram();
    return_free_memory();
  }
}

void Fleet::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.wait(lock, [&] {
    return std::ranges::none_of(
        entries_, [](const Entry& at) { return at.phase == Phase::loading || at.phase == Phase::unloading; });
  });
  lock.unlock();
  for (const Lease& model : loaded()) model.service->stop();
  if (shared::Tier* tier = storage_->shared()) tier->finish();
}

std::vector<Lease> Fleet::loaded() {
  std::vector<Lease> leases;
  leases.reserve(entries_.size());
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.service) leases.push_back(lease(entry));
  }
  return leases;
}

}  // namespace hearth::service
