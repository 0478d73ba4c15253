// Loads a model, plans its memory and builds the parts of its Service.
#include "base/log.h"
#include "base/platform.h"
#include "engine/probe.h"
#include "scheduler/service_parts.h"
#include "store/file_hash.h"

namespace hearth::scheduler {
namespace {

size_t slots_for(const Options& options) { return std::max(options.slots, options.most_running); }

Policy policy_of(const Options& options) {
  Policy policy = static_cast<const Policy&>(options);
  policy.chunk_tokens = std::min(policy.chunk_tokens, engine::kBatchTokens);
  return policy;
}

Result<MemoryPlan> plan_for(const engine::Model& model, const StateLayout& layout, const Options& options) {
  auto plan = plan_memory(model, layout, options);
  if (plan && !plan->fits) {
    log::warn(
        "the weights, {} tokens of context and the cache may not fit in memory; try a smaller quant or --ctx-size",
        plan->context);
  }
  if (plan && plan->context > model.trained_context()) {
    log::warn("--ctx-size is beyond the {} tokens that the model was trained for", model.trained_context());
  }
  return plan;
}

}  // namespace

Result<MemoryPlan> plan_memory(const engine::Model& model, const StateLayout& layout, const Options& options) {
  return plan_memory({usable_memory(), model.gpu().memory, model.gpu().shares_host_memory},
                     {.weight_bytes = model.weight_bytes(),
                      .gpu_share = model.gpu_share(),
                      .layout = layout,
                      .slots = slots_for(options),
                      .trained_context = model.trained_context(),
                      .context = options.context,
                      .cache_ram = options.cache_ram,
                      .cache_disk = options.store.capacity});
}

Result<std::unique_ptr<Service>> Service::open(const Options& options) {
  auto parts = std::make_unique<Parts>();
  const auto keep = [](auto& into) { return [&into](auto&& made) { into = std::forward<decltype(made)>(made); }; };
  engine::ModelOptions weights_options = options.model;
  weights_options.mtp = options.draft == Draft::mtp;
  HEARTH_TRY(engine::Model::load(options.model_files, weights_options).map(keep(parts->model)));
  const engine::Model& model = *parts->model;
  HEARTH_TRY(chat::choose_format(model).map(keep(parts->format)));

  engine::ContextOptions context{.slots = slots_for(options), .threads = options.threads, .kv_type = options.kv_type};
  const auto state = engine::probe(model, context);
  HEARTH_TRY(state);
  HEARTH_TRY(plan_for(model, state->layout, options).map(keep(parts->plan)));
  const MemoryPlan& plan = parts->plan;
  context.tokens = plan.context;
  HEARTH_TRY(engine::Context::create(model, context, state->layout).map(keep(parts->context)));

  store::Store& store = parts->store.emplace(options.store);
  // Without a disk, no state can come from other weights.
  const auto weights = options.store.capacity == 0 ? Result<Hash>() : store::hash_files(options.model_files, store);
  HEARTH_TRY(weights);
  parts->journal.emplace(store, plan.journal_bytes).load();
  const cache::Config config{.identity = Hasher().add(*weights).add(state->fingerprint).digest(),
                             .layout = state->layout,
                             .ram_bytes = plan.cache_ram - 2 * plan.journal_bytes,
                             // One more file remembers the hash of the next new weights.
                             .disk_reserve = plan.journal_bytes + store::disk_bytes(1)};
  parts->cache.emplace(store, config).load();

  log::info("model: {} of {} weights, {} format, context of {} tokens, on {}", format_size(model.weight_bytes()),
            model.architecture(), parts->format->name(), plan.context, parts->context->describe_device());
  log::info("cache: {} snapshots, {} of {} in {}, and up to {} of RAM", parts->cache->stats().snapshots,
            format_size(store.usage().bytes), format_size(options.store.capacity), store.folder().string(),
            format_size(plan.cache_ram));

  parts->prompter.emplace(model.vocabulary(), *parts->format, *parts->journal, options.prompting);
  parts->keeper.emplace(store, *parts->cache, *parts->journal, *parts->prompter, policy_of(options));
  parts->inspector.emplace(*parts->cache, *parts->journal, model.vocabulary(), options.excerpts);
  parts->scheduler.emplace(*parts->context, *parts->cache, *parts->keeper, *parts->inspector, parts->board,
                           policy_of(options));
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

}  // namespace hearth::scheduler
