// Loads a model, plans its memory and builds the parts of its Service.
#include "base/log.h"
#include "base/platform.h"
#include "engine/probe.h"
#include "service/parts.h"
#include "store/file_hash.h"

namespace hearth::service {
namespace {

size_t slots_for(const Options& options) { return std::max(options.slots, options.most_running); }

Machine machine_for(const engine::Model& model) {
  return {usable_memory(), model.gpu().memory, model.gpu().shares_host_memory};
}

Demand demand_of(const engine::Model& model, const StateLayout& layout, const Options& options) {
  return {.weight_bytes = model.weight_bytes(),
          .gpu_share = model.gpu_share(),
          .layout = layout,
          // A window has room for a batch beside each slot's.
          .slots = slots_for(options) + (model.window() > 0 ? 1 + engine::kGpuBatchTokens / model.window() : 0),
          .trained_context = model.trained_context(),
          .context = options.context,
          .cache_ram = options.cache_ram,
          .cache_disk = disk_budget(options.store),
          .batch_tokens = options.chunk_tokens,
          .mtp = model.uses_mtp(),
          .shape = {model.width(), model.vocabulary().size(), model.layer_token_bytes(), engine::can_limit_outputs()}};
}

Result<MemoryPlan> plan_for(const engine::Model& model, const Demand& demand) {
  auto plan = plan_memory(machine_for(model), demand);
  HEARTH_TRY(plan);
  if (!plan->fits && !demand.context) return fail("{}", describe_shortage(machine_for(model), demand));
  if (!plan->fits) {
    log::warn(
        "the weights, {} tokens of context and the cache may not fit in memory; try a smaller quant or --ctx-size",
        plan->context);
  }
  if (plan->context > model.trained_context()) {
    log::warn("--ctx-size is beyond the {} tokens that the model was trained for", model.trained_context());
  }
  return plan;
}

// Makes the context of the plan. On a GPU, one whose size the user did not choose shrinks until the margin is free.
Result<std::unique_ptr<engine::Context>> make_context(const engine::Model& model, engine::ContextOptions options,
                                                      const Demand& demand, const MemoryPlan& plan) {
  options.batch_tokens = plan.batch_tokens;
  std::unique_ptr<engine::Context> context;
  const auto make = [&](size_t tokens) {
    context.reset();
    options.tokens = tokens;
    return engine::Context::create(model, options, demand.layout).map([&](auto&& made) {
      context = std::forward<decltype(made)>(made);
      return model.gpu_share() > 0 ? engine::find_gpu().memory : 0;
    });
  };
  if (demand.context || model.gpu_share() == 0) {
    const auto free = make(plan.context);
    HEARTH_TRY(free);
    if (plan.fits && *free < plan.gpu_margin) {
      log::warn("the GPU has only {} free, so requests may fail; try a smaller --ctx-size", format_size(*free));
    }
    return context;
  }
  const auto tokens = shrink_to_fit(plan, make);
  if (!tokens) return fail("{}: {}", tokens.error().message, describe_shortage(machine_for(model), demand));
  if (*tokens < plan.context) log::info("the GPU has room for only {} of the {} tokens planned", *tokens, plan.context);
  return context;
}

const std::filesystem::path& projector_file(const Options& options) {
  return options.projector.empty() ? options.found_projector : options.projector;
}

Result<std::unique_ptr<engine::Projector>> load_projector(const engine::Model& model, const Options& options) {
  if (options.text_only || projector_file(options).empty()) return nullptr;
  auto projector = engine::Projector::load(projector_file(options), model, {options.image_tokens, options.threads});
  if (projector) log::info("images: through {}", projector_file(options).string());
  if (projector || !options.projector.empty()) return projector;
  log::warn("{}; the model will see no images", projector.error().message);
  return nullptr;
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

Result<MemoryPlan> plan_memory(const engine::Model& model, const StateLayout& layout, const Options& options) {
  return plan_memory(machine_for(model), demand_of(model, layout, options));
}

Result<std::unique_ptr<Service>> Service::open(const Options& options, std::shared_ptr<Storage> storage) {
  auto parts = std::make_unique<Parts>();
  const auto keep = [](auto& into) { return [&into](auto&& made) { into = std::forward<decltype(made)>(made); }; };
  engine::ModelOptions weights_options = options.model;
  weights_options.mtp = options.draft == scheduler::Draft::mtp;
  HEARTH_TRY(engine::Model::load(options.model_files, weights_options).map(keep(parts->model)));
  const engine::Model& model = *parts->model;
  HEARTH_TRY(chat::choose_format(model).map(keep(parts->format)));

  const engine::ContextOptions context{
      .slots = slots_for(options), .threads = options.threads, .kv_type = options.kv_type};
  const auto state = engine::probe(model, context);
  HEARTH_TRY(state);
  HEARTH_TRY(load_projector(model, options).map(keep(parts->projector)));
  Demand demand = demand_of(model, state->layout, options);
  if (parts->projector) demand.weight_bytes += parts->projector->bytes();
  MemoryPlan& plan = parts->plan;
  HEARTH_TRY(plan_for(model, demand).map(keep(plan)));
  HEARTH_TRY(make_context(model, context, demand, plan).map(keep(parts->context)));
  plan.context = parts->context->capacity();

  parts->storage = storage ? std::move(storage) : std::make_shared<Storage>(options);
  store::Store& store = parts->storage->store();
  chat::Journal& journal = parts->storage->journal();
  // Without a disk, no state can come from other weights.
  const auto weights = store.options().capacity == 0 ? Result<Hash>() : store::hash_files(options.model_files, store);
  HEARTH_TRY(weights);
  if (parts->projector && store.options().capacity > 0) {
    const auto identify = [&](const Hash& file) { parts->projector->set_identity(file); };
    HEARTH_TRY(store::hash_files({&projector_file(options), 1}, store).map(identify));
  }
  // The hash is of what the paths named just now, which must be what was loaded.
  HEARTH_TRY(model.files().check_paths());
  plan.journal_bytes = parts->storage->journal_budget();
  const cache::Config config{.identity = Hasher().add(*weights).add(state->fingerprint).digest(),
                             .layout = state->layout,
                             .ram_bytes = plan.cache_ram,
                             // One more file remembers the hash of the next new weights.
                             .disk_reserve = plan.journal_bytes + store::disk_bytes(1)};
  parts->cache.emplace(store, config).load();

  log::info("model: {} of {} weights, {} format, context of {} tokens, batches of {}, on {}",
            format_size(model.weight_bytes()), model.architecture(), parts->format->name(), plan.context,
            plan.batch_tokens, parts->context->describe_device());
  log::info("cache: {} snapshots, {} of {} in {}, and up to {} of RAM; a journal of up to {}",
            parts->cache->stats().snapshots, format_size(store.usage().bytes), format_size(store.options().capacity),
            store.folder().string(), format_size(plan.cache_ram), format_size(plan.journal_bytes));

  const chat::Prompter& prompter =
      parts->prompter.emplace(model.vocabulary(), *parts->format, journal, options.prompting, parts->projector.get());
  const JobFactory& jobs = parts->jobs.emplace(model, *parts->format, prompter, plan.context);
  parts->flusher.emplace(store, *parts->cache, journal, options.flush_after);
  parts->explainer.emplace(*parts->cache, journal, model.vocabulary(), options.excerpts);
  std::list<std::unique_ptr<scheduler::Job>> rewarming;
  if (options.rewarm && options.reuse) rewarming = rewarming_jobs(*parts->cache, jobs);
  parts->scheduler.emplace(
      scheduler::Scheduler::Parts{*parts->context, *parts->cache, *parts->flusher, *parts->explainer, prompter,
                                  parts->board, parts->projector.get()},
      options, [&jobs](const scheduler::Job& done) { return jobs.next_turn_after(done); }, std::move(rewarming));
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

}  // namespace hearth::service
