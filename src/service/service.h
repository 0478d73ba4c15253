// A model that is ready to answer, with its cache and the thread that runs it. Safe from any thread.
#pragma once

#include <functional>
#include <memory>

#include "explain/status_board.h"
#include "scheduler/stream.h"
#include "service/engine_setup.h"
#include "service/storage.h"

namespace hearth::service {

// For a model that is one of several.
struct Hosting {
  std::shared_ptr<explain::StatusBoard> board;  // which keeps its counts from one load to the next
  std::function<Result<>(const MemoryPlan&)> make_room;
};

class Service {
 public:
  // Without a `storage`, it opens that of the options once the model has loaded.
  static Result<std::unique_ptr<Service>> open(const Options& options, std::shared_ptr<Storage> storage = nullptr,
                                               const Hosting& hosting = {});
  ~Service();

  // Builds the prompt on the calling thread, and queues the request.
  Result<std::shared_ptr<scheduler::Stream>, scheduler::Refusal> submit(scheduler::Request request);

  // The tokens that the model would see. Runs nothing.
  Tokens prompt_for(const chat::Conversation& conversation, std::optional<size_t> max_tokens = {}) const;
  // Their number, even where it is beyond the context.
  Result<size_t, scheduler::Refusal> count(const chat::Conversation& conversation) const;
  // As in JobFactory.
  Result<std::string, scheduler::Refusal> render(const chat::Conversation& conversation) const;
  const engine::Vocabulary& vocabulary() const;

  // These three run nothing, but wait for the model's step to end.
  Result<explain::Forecast, scheduler::Refusal> forecast(const scheduler::Request& request);
  // Of this model, parents first. With a person's id, only theirs.
  std::vector<explain::SnapshotNode> snapshots(const PersonId& person);
  // Forgets all state and the journal, but for what running requests hold.
  Result<> clear_cache();

  explain::Activity activity() const;

  // Drops the background jobs of these conversations, and what idle slots hold of them. False if one has a request
  // here.
  bool let_go(const std::unordered_set<Hash>& conversations);

  const std::shared_ptr<Storage>& storage() const;
  const MemoryPlan& plan() const;
  size_t context_tokens() const;
  bool sees_images() const;
  bool has_tools() const;
  // Adds what the model's format tells it beside the client's messages. Call it before all else.
  void add_implied(chat::Conversation& conversation) const;
  // Call it next. It leaves the request only images that can be read. Those that are only counted need not fit.
  Result<void, scheduler::Refusal> check_images(scheduler::Request& request, bool only_counted) const;
  explain::Stats stats() const;
  // Ends the requests that are running, and returns once all state is on disk.
  void stop();

 private:
  struct Parts;
  explicit Service(std::unique_ptr<Parts> parts);
  Result<chat::Prepared, scheduler::Refusal> prepare(const scheduler::Request& request,
                                                     shared::ChainsByKey& published) const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace hearth::service
