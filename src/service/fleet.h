// The models of one server. It loads each when it is asked for, and unloads others to make room. They all use one
// Storage. Safe from any thread.
#pragma once

#include <condition_variable>
#include <list>

#include "engine/retrieval/encoder.h"
#include "service/conversations.h"
#include "service/model_card.h"
#include "service/preflight.h"
#include "service/replication.h"
#include "service/service.h"
#include "service/tenancy.h"

namespace hearth::service {

struct ModelSpec {
  std::string name;
  std::string typed;  // as the user named it, which requests may use too
  Options options;
  ModelKind kind = ModelKind::chat;
  scheduler::ReplyDefaults defaults;
};

struct FleetOptions {
  double idle_unload_seconds = 0;  // zero: never
  size_t most_loaded = 0;          // chat models; zero: as many as fit
  // Told of each deletion, with the exchanges that this replica had of those threads. Called from any thread.
  std::function<void(const std::unordered_set<Hash>& threads, const chat::Exchanges& exchanges)> on_deletion;
};

struct ModelState {
  std::string name;
  ModelKind kind = ModelKind::chat;
  std::string_view state;                // "loaded", "loading" or "unloaded"
  uint64_t bytes = 0;                    // that it takes when it is loaded, by its plan
  engine::RamWeights ram_weights;        // beside those bytes, where it is split between the GPU and RAM
  std::optional<size_t> context_tokens;  // unknown before its first load
  bool sees_images = false;
  std::optional<bool> has_tools;  // unknown before its first load
  size_t requests = 0;
  size_t loads = 0;
};

// Keeps a model loaded. It must not outlive the Fleet.
struct Lease {
  std::string name;
  Service* service = nullptr;  // one of these two
  engine::Encoder* encoder = nullptr;
  std::shared_ptr<void> hold;
};

// Why a conversation was not changed.
struct Declined {
  enum class Kind { conflict, unavailable, failed };

  Kind kind;
  std::string message;
};

class Fleet {
 public:
  // Loads the first chat model, or else the first.
  static Result<std::unique_ptr<Fleet>> open(std::vector<ModelSpec> specs, const FleetOptions& options);
  ~Fleet();

  // A name that means no model goes to the first of its kind. It waits for the load, for as long as it is `wanted`.
  Result<Lease, scheduler::Refusal> use(std::string_view name, ModelKind kind, const std::function<bool()>& wanted);
  // Null unless a use of this chat model would have to load it while another is loaded. A failure is left to use().
  std::unique_ptr<Preflight> preflight(std::string_view name);
  // Unloads what has been idle too long. Call it now and then.
  void tend();
  // Ends the requests that are running or waiting, and returns once all state is on disk.
  void stop();

  // These are in fleet_reports.cpp, and load nothing. The first chat model comes first.
  std::vector<ModelState> models() const;
  ModelState model(std::string_view name) const;
  Result<ModelCard> card(std::string_view name);
  // Of the chat model that the name means.
  scheduler::ReplyDefaults reply_defaults(std::string_view name) const;
  explain::Stats stats();
  explain::Activity activity() const;
  void observe(const explain::StatusBoard::Observer& observer);
  std::vector<explain::SnapshotNode> snapshots(const PersonId& person);
  Result<> clear_cache();
  Storage& storage() { return *storage_; }
  bool has_several_chat_models() const { return entries_.size() > 1 && std::next(entries_.begin())->chats(); }
  bool shows_excerpts() const { return entries_.front().spec.options.excerpts; }

  // These three are in fleet_conversations.cpp, and take in the other replicas. A `warning` says what could not.
  Conversations conversations(const PersonId& reader, const std::function<bool()>& wanted, std::string& warning);
  Result<void, Declined> pin(const Conversations& conversations, const ConversationRow& row, bool pinned);
  Result<void, Declined> remove(const ConversationRow& row, std::string& warning);

 private:
  enum class Phase { unloaded, loading, loaded, leaving, unloading };

  struct Entry {
    bool chats() const { return spec.kind == ModelKind::chat; }

    ModelSpec spec;
    std::shared_ptr<explain::StatusBoard> board = std::make_shared<explain::StatusBoard>();
    Phase phase = Phase::unloaded;
    std::shared_ptr<Service> service;
    std::unique_ptr<engine::Encoder> encoder;
    ModelState known;
    std::optional<ModelCard> card;
    Stopwatch since_used;
    Stopwatch since_loaded;
    double load_seconds = 0;
  };
  using Lock = std::unique_lock<std::mutex>;

  explicit Fleet(const FleetOptions& options) : options_(options) {}
  // Fails if there is no model of the kind, or the name could mean either of two.
  Result<const Entry*> find(std::string_view name, std::optional<ModelKind> kind) const;
  Entry& mutable_entry(const Entry* entry) {
    return *std::ranges::find(entries_, entry, [](const Entry& at) { return &at; });
  }
  ModelState state_of(const Entry& entry) const;
  Lease lease(Entry& entry);
  // Of each chat model that is loaded.
  std::vector<Lease> loaded();
  // False if one of them has a request that is running.
  bool let_go(const std::unordered_set<Hash>& threads);
  // Has `erase` take these threads out of the storage, and removes all else that quotes them.
  Result<> forget(const std::unordered_set<Hash>& threads, const std::function<Result<>(Conversations&)>& erase);
  // These three let go of the lock while they work.
  Result<> load(Entry& entry, Lock& lock, const std::function<bool()>& wanted);
  bool make_room(uint64_t bytes, Lock& lock, const std::function<bool()>& wanted);
  void unload(Entry& entry, Lock& lock);

  const FleetOptions options_;
  std::shared_ptr<Storage> storage_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  std::list<const Entry*> line_;  // the chat models that requests wait for, once for each, in order
  uint64_t room_bytes_ = UINT64_MAX;
  uint64_t gpu_bytes_ = 0;  // before any model was loaded
  bool stopping_ = false;
  std::mutex pinning_;                      // so that two pins cannot both take what is left of a share
  std::optional<Replication> replication_;  // last, since its thread uses the rest
};

}  // namespace hearth::service
