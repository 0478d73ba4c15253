// Builds the parts of a Service.
#include "base/log.h"
#include "chat/format/choose.h"
#include "scheduler/claims.h"
#include "service/parts.h"
#include "store/file_hash.h"

namespace hearth::service {
namespace {

Result<std::unique_ptr<engine::Projector>> load_projector(const engine::Model& model, const Options& options) {
  if (!options.wants_projector()) return nullptr;
  auto projector = engine::Projector::load(options.projector_file(), model, {options.image_tokens, options.threads});
  if (projector) log::info("images: through {}", options.projector_file().string());
  if (projector || !options.projector.empty()) return projector;
  log::warn("{}; the model will see no images", projector.error().message);
  return nullptr;
}

Result<Hash> identify_weights(const Options& options, store::Store& store) {
  const std::filesystem::path& adapter = options.model.adapter;
  // Without a disk, state can only come from this server's other models, or from an earlier load of this one.
  if (store.options().capacity == 0) {
    Hasher stamps;
    std::error_code absent;
    for (const std::filesystem::path& file : {options.model_files[0], adapter}) {
      stamps.add(file.native()).add(static_cast<uint64_t>(last_write_time(file, absent).time_since_epoch().count()));
    }
    return stamps.digest();
  }
  auto weights = store::hash_files(options.model_files, store);
  if (!weights || adapter.empty()) return weights;
  return store::hash_files({&adapter, 1}, store).map([&](const Hash& own) {
    return Hasher().add(*weights).add(own).digest();
  });
}

// The jobs that make the last day's conversations warm again after a change of weights or of libllama. The most recent
// conversation is the last job, and so runs first.
std::list<std::unique_ptr<scheduler::Job>> rewarming_jobs(cache::Cache& cache, const JobFactory& factory) {
  // A shorter conversation is computed in a few seconds when it comes back.
  constexpr size_t kLeastTokens = 1024;
  std::list<std::unique_ptr<scheduler::Job>> jobs;
  for (auto& conversation :
       cache.foreign_conversations(cache.store().now() - 24 * kHour, kLeastTokens, scheduler::kMostBackgroundJobs)) {
    if (auto job = factory.rewarm(std::move(conversation))) jobs.push_front(std::move(job));
  }
  if (!jobs.empty()) {
    log::info("{} recent conversation{} state for other weights or another libllama; computing {} again while idle",
              jobs.size(), jobs.size() == 1 ? " has" : "s have", jobs.size() == 1 ? "it" : "them");
  }
  return jobs;
}

}  // namespace

Result<std::unique_ptr<Service>> Service::open(const Options& options, std::shared_ptr<Storage> storage,
                                               const Hosting& hosting) {
  if (options.shared && options.store.capacity == 0) {
    return fail("--shared-cache needs a local cache to fetch into; give --cache-size more than 0");
  }
  auto parts = std::make_unique<Parts>();
  const auto keep = [](auto& into) { return [&into](auto&& made) { into = std::forward<decltype(made)>(made); }; };
  HEARTH_TRY(load_model(options).map(keep(parts->model)));
  const engine::Model& model = *parts->model;
  HEARTH_TRY(chat::choose_format(model, options.chat_template).map(keep(parts->format)));
  HEARTH_TRY(load_projector(model, options).map(keep(parts->projector)));
  const auto setup = set_up_engine(model, options, parts->projector ? parts->projector->bytes() : 0);
  HEARTH_TRY(setup);
  const engine::StateFormat& state = setup->state;
  MemoryPlan& plan = parts->plan;
  if (hosting.make_room) HEARTH_TRY(plan_memory(model, *setup, options).and_then(hosting.make_room));
  parts->board = hosting.board ? hosting.board : std::make_shared<explain::StatusBoard>();
  HEARTH_TRY(open_context(model, *setup, options, plan).map(keep(parts->context)));

  parts->storage = storage ? std::move(storage) : std::make_shared<Storage>(options);
  store::Store& store = parts->storage->store();
  chat::Journal& journal = parts->storage->journal();
  const auto weights = identify_weights(options, store);
  HEARTH_TRY(weights);
  if (parts->projector && store.options().capacity > 0) {
    const auto identify = [&](const Hash& file) { parts->projector->set_identity(file); };
    HEARTH_TRY(store::hash_files({&options.projector_file(), 1}, store).map(identify));
  }
  // The hash is of what the paths named just now, which must be what was loaded.
  HEARTH_TRY(model.files().check_paths());
  plan.journal_bytes = parts->storage->journal_budget();
  const auto identity = [&](const Hash& fingerprint) { return Hasher().add(*weights).add(fingerprint).digest(); };
  cache::Config config{.identity = identity(state.fingerprint),
                       .layout = state.layout,
                       .ram_bytes = plan.cache_ram,
                       .fetches = options.shared.has_value()};
  if (state.former_fingerprint) config.former_identity = identity(*state.former_fingerprint);
  if (!parts->cache.emplace(parts->storage->cache_core(), config).is_loaded())
    scheduler::load_cache(*parts->cache, journal);
  if (shared::Tier* tier = parts->storage->shared()) parts->sharing.emplace(*tier, *parts->cache, journal);

  log::info("model: {} of {} weights, {} format, context of {} tokens, batches of {}, on {}",
            format_size(model.weight_bytes()), model.architecture(), parts->format->name(), plan.context,
            plan.batch_tokens, parts->context->describe_device());
  if (!options.model.adapter.empty()) log::info("adapter: {}", options.model.adapter.string());
  if (const engine::RamWeights& kept = plan.ram_weights; kept.bytes > 0) {
    log::info("split: {} of the weights, from {} layers, stay in RAM", format_size(kept.bytes), kept.layers);
  }
  scheduler::Policy policy = options;
  policy.saves_state = state.why_unsaved.empty();
  if (!policy.saves_state) {
    log::warn(
        "this model's state cannot be saved, since {}. A conversation is warm only while it grows at its end and stays "
        "in the context",
        state.why_unsaved);
  }
  log::info("cache: {} snapshots, {} of {} in {}, and up to {} of RAM; a journal of up to {}",
            parts->cache->stats().snapshots, format_size(store.usage().bytes), format_size(store.options().capacity),
            store.folder().string(), format_size(plan.cache_ram), format_size(plan.journal_bytes));

  const chat::Prompter& prompter =
      parts->prompter.emplace(model.vocabulary(), *parts->format, journal, options.prompting, parts->projector.get());
  const JobFactory& jobs = parts->jobs.emplace(model, *parts->format, prompter, plan.context);
  Rewarmer& rewarmer = parts->rewarmer.emplace(*parts->cache, journal, jobs, options.rewarm ? &prompter : nullptr);
  parts->flusher.emplace(store, *parts->cache, journal, options.flush_after);
  parts->explainer.emplace(*parts->cache, journal, model.vocabulary(), options.excerpts);
  std::list<std::unique_ptr<scheduler::Job>> rewarming;
  if (options.rewarm && policy.uses_cache()) rewarming = rewarming_jobs(*parts->cache, jobs);
  parts->scheduler.emplace(
      scheduler::Scheduler::Parts{*parts->context, *parts->cache, *parts->flusher, *parts->explainer, journal, prompter,
                                  *parts->board, parts->projector.get(), parts->sharing ? &*parts->sharing : nullptr},
      policy, [&jobs](const scheduler::Job& done) { return jobs.next_turn_after(done); },
      [&rewarmer, reuse = policy.uses_cache()] { return reuse ? rewarmer.next() : nullptr; }, std::move(rewarming));
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

}  // namespace hearth::service
