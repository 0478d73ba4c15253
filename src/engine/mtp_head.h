// A model's multi-token-prediction head: one more attention layer, in a context of its own, that drafts the token after
// the next. At each position it reads that token and the trunk's hidden row from the position before. Its state is
// therefore a KV, kept in step with the trunk's under the same sequence ids, and the last hidden row. Its positions are
// the tokens' indexes, also after an image. State that was saved without a head leaves a gap in its KV, which can only
// make its drafts worse.
//
// To keep in step token by token would cost a graph and the head's weights at each one, even where nothing is drafted.
// So tokens wait in a backlog until their KV is needed, or until they make a batch. For the model's thread.
#pragma once

#include <llama.h>

#include "engine/compat.h"
#include "engine/context.h"

namespace hearth::engine {

// Finds the node of a one-layer graph after which both its keys and its values are in the cache. Metal may write either
// first.
class KvWrites {
 public:
  // Takes the nodes in the order in which they run, of one graph after another.
  bool completes(const ggml_tensor& node);

 private:
  bool has_keys_ = false;
  bool has_values_ = false;
};

class MtpHead {
 public:
  // `params` are those of the trunk, whose last sequence is the spare.
  static Result<std::unique_ptr<MtpHead>> create(const Model& model, llama_context* trunk, llama_context_params params);
  ~MtpHead() { llama_free(context_); }

  // Takes in the batch that the trunk has just run.
  Result<> follow(const llama_batch& batch);
  // Gives the `count` likeliest tokens after `next`, which is to go at `position`. Leaves the state as it was.
  Result<> draft(int sequence, size_t position, Token next, size_t count, Tokens& drafted);

  // Gives `to` the KV of `range`, and the last hidden row.
  void copy(int from, int to, Range range);
  // Cuts the KV to `size` tokens. Unless that is none, a copy() or a load_snapshot() must supply the hidden row.
  void cut(int sequence, size_t size);
  // Cuts the KV to `size` tokens, of which the last was `row` of the trunk's last batch.
  void rewind(int sequence, size_t size, size_t row);

  uint64_t segment_bytes(size_t tokens) const { return layout_.segment_bytes(tokens); }
  uint64_t snapshot_bytes() const { return layout_.snapshot_bytes; }
  bool save_segment(int sequence, Range range, std::span<std::byte> out);
  // The two loads take no bytes for state that was saved without a head.
  bool load_segment(int sequence, Range wanted, ByteSpan bytes);
  void save_snapshot(int sequence, std::span<std::byte> out) const;
  void load_snapshot(int sequence, ByteSpan bytes);

 private:
  // The last tokens of a sequence, which have no KV yet.
  struct Backlog {
    Tokens tokens;
    std::vector<llama_pos> positions;
    std::vector<float> hidden;  // the row that goes with each
  };

  MtpHead(const Model& model, llama_context* trunk, compat::HiddenRows rows, size_t sequences);
  // A failure leaves a gap, and is reported by the next follow() or draft().
  void catch_up(int sequence);
  Result<> run(const llama_batch& batch);
  Result<> run_one(int sequence, size_t position, Token token, std::vector<float> hidden);
  static bool on_node(ggml_tensor* node, bool ask, void* self);
  Result<> measure();
  int spare() const { return static_cast<int>(last_hidden_.size()) - 1; }
  llama_memory_t memory() const { return llama_get_memory(context_); }

  const Model& model_;
  llama_context* trunk_;
  llama_context* context_ = nullptr;
  compat::HiddenRows rows_;
  size_t width_;
  std::vector<std::vector<float>> last_hidden_;  // by sequence
  std::vector<Backlog> backlogs_;                // likewise
  Result<> caught_up_;
  StateLayout layout_;
  ggml_backend_sched_eval_callback next_callback_ = nullptr;  // that of the CPU kernels
  void* next_callback_data_ = nullptr;
  std::optional<KvWrites> only_kv_;  // while a batch is run only for its KV
};

}  // namespace hearth::engine
