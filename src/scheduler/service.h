#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "base/result.h"
#include "chat/prompt/prompter.h"
#include "engine/context.h"
#include "scheduler/memory_plan.h"
#include "scheduler/policy.h"
#include "scheduler/stats.h"
#include "scheduler/stream.h"
#include "store/store.h"

namespace hearth::scheduler {

struct Job;

struct Options : Policy {
  std::vector<std::filesystem::path> model_files;
  engine::ModelOptions model;
  std::optional<size_t> context;  // nothing: what fits
  size_t slots = 4;
  int threads = 1;
  engine::KvType kv_type = engine::KvType::f16;
  chat::PromptPolicy prompting;
  bool excerpts = true;  // false: no report and no log line quotes a prompt
  store::Options store;
  std::optional<uint64_t> cache_ram;  // nothing: a share of what the model leaves free
};

// What a service with these options would take of this machine.
Result<MemoryPlan> plan_memory(const engine::Model& model, const StateLayout& layout, const Options& options);

// A model that is ready to answer, with its cache and the thread that runs it. Safe from any thread.
class Service {
 public:
  static Result<std::unique_ptr<Service>> open(const Options& options);
  ~Service();

  // Builds the prompt on the calling thread, and queues the request.
  Result<std::shared_ptr<Stream>, Refusal> submit(Request request);

  // The tokens that the model would see. Runs nothing.
  Tokens prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens = {}) const;
  // Their number, even where it is beyond the context.
  Result<size_t, Refusal> count(const chat::Conversation& conversation) const;

  // These three run nothing, but wait for the model's step to end.
  Result<Forecast, Refusal> forecast(const Request& request);
  std::vector<SnapshotNode> snapshots();  // of this model, parents first
  // Forgets all state and the journal, but for what running requests hold.
  Result<> clear_cache();

  Activity activity() const;
  // From now on `observer` gets each request that ends, on the model's thread and before the request's last event.
  // Replacing it waits for a call that is under way.
  void observe(std::function<void(const Turn&)> observer);

  // Histories that clients refer to by id. They last as long as the journal keeps them.
  void keep_transcript(std::string_view id, std::span<const std::string> items);
  std::optional<std::vector<std::string>> find_transcript(std::string_view id);

  size_t context_tokens() const;
  Stats stats() const;
  // Ends the requests that are running, and returns once all state is on disk.
  void stop();

 private:
  struct Parts;
  explicit Service(std::unique_ptr<Parts> parts);
  chat::Prompt render(const chat::Conversation& conversation, std::optional<size_t> max_tokens) const;
  Result<chat::Prompt, Refusal> prompt_of(const Request& request) const;
  Result<void, Refusal> check_length(const chat::Prompt& prompt) const;
  Result<std::unique_ptr<Job>, Refusal> make_job(uint64_t uid, Request request, chat::Prompt prompt) const;
  std::unique_ptr<Job> prepare_next_turn(const Job& done) const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace hearth::scheduler
