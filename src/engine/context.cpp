#include "engine/context.h"

#include <llama.h>

#include <numeric>
#include <utility>

#include "base/check.h"
#include "engine/mtp_head.h"
#include "engine/projector.h"
#include "kernels/hook.h"

namespace hearth::engine {
namespace {

ggml_type to_ggml(KvType type) {
  constexpr ggml_type kTypes[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
  return kTypes[static_cast<int>(type)];
}

}  // namespace

Context::Context(const Model& model, const ContextOptions& options, const StateLayout& layout)
    : model_(model), options_(options), layout_(layout) {
  for (size_t id = 0; id < options.slots; ++id) slots_.emplace_back(*this, id);
}

Context::~Context() { close(); }

Result<std::unique_ptr<Context>> Context::create(const Model& model, const ContextOptions& options,
                                                 const StateLayout& layout) {
  HEARTH_CHECK(options.slots < kMostOutputs && options.batch_tokens >= kMostOutputs);
  std::unique_ptr<Context> made(new Context(model, options, layout));
  HEARTH_TRY(made->open());
  return made;
}

Result<> Context::open() {
  return is_open() ? Result<>() : or_close([this] { return allocate(); });
}

Result<> Context::allocate() {
  llama_context_params params = llama_context_default_params();
  // A segment is loaded whole, into the spare sequence, even when only a part of it is wanted.
  params.n_ctx = options_.tokens + kSegmentTokens;
  params.n_seq_max = options_.slots + 1;
  params.kv_unified = true;
  params.swa_full = false;
  params.n_batch = params.n_ubatch = options_.batch_tokens;
  compat::limit_outputs(params, kMostOutputs);
  params.n_threads = params.n_threads_batch = options_.threads;
  // Not left to libllama's choice, because it decides the layout of saved V rows.
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  params.type_k = params.type_v = to_ggml(options_.kv_type);
  params.no_perf = true;
  params.op_offload = options_.offloads;
  params.n_rs_seq = has_head() ? kKeptStates : 0;
  if (model_.uses_own_kernels()) {
    hook_ = std::make_unique<kernels::Hook>();
    hook_->attach(params);
  }
  context_ = llama_init_from_model(model_.handle(), params);
  if (context_ == nullptr) return fail("cannot make a context of {} tokens: {}", options_.tokens, take_library_error());
  HEARTH_TRY(model_.adapt(context_));
  if (!saves_state()) return {};
  const bool only_kv = !model_.has_recurrent_layers() && model_.window() == 0;
  rewindable_ = only_kv ? kMostOutputs : llama_n_rs_seq(context_);
  if (has_head()) {
    auto head = MtpHead::create(model_, context_, params);
    HEARTH_TRY(head);
    head_ = std::move(*head);
  }
  return only_kv ? Result<>() : make_blank();
}

// To load a window of no tokens would leave the old one in place.
Result<> Context::make_blank() {
  if (model_.window() > 0) {
    Token token = 0;
    llama_pos position = 0;
    int32_t one = 1;
    llama_seq_id sequence = spare();
    llama_seq_id* sequences = &sequence;
    HEARTH_TRY(run_batch(context_, {1, &token, nullptr, &position, &one, &sequences, nullptr}));
  }
  blank_.resize(llama_state_seq_get_size_ext(context_, spare(), kSnapshotOnly));
  if (blank_.empty() || !get(spare(), kSnapshotOnly, blank_))
    return fail("cannot read the model's state: {}", take_library_error());
  clear(spare());
  return {};
}

// libllama's books are changed before the graph that moves the data has run, even for sequences outside the batch, and
// its buffers are left dangling by a failed allocation. So nothing of a context can be trusted after a failure.
Result<> Context::or_close(const std::function<Result<>()>& work) {
  take_library_error();
  Result<> done;
  bool out_of_memory = false;
  try {
    const auto same_weights = [this] { return model_.files().check_contents(); };
    done = same_weights().and_then(work).and_then(same_weights);
  } catch (const std::bad_alloc&) {
    out_of_memory = true;
  }
  out_of_memory = out_of_memory || (hook_ && hook_->out_of_memory());
  if (done && !out_of_memory) return {};
  close();
  return out_of_memory ? fail("the model ran out of memory") : done;
}

void Context::close() {
  head_.reset();
  llama_free(std::exchange(context_, nullptr));
  hook_.reset();
  for (Slot& slot : slots_) slot.clear();
}

Result<> Context::decode(std::span<const Append> batch) {
  HEARTH_TRY(open());
  return or_close([&] { return run(batch, 0); });
}

// Two sequences share a recurrent state until one of them moves on, so the spare keeps the way back without a copy.
Result<> Context::verify_draft(Slot& slot, TokenSpan tokens, size_t drafted) {
  HEARTH_CHECK(drafted < tokens.size() && drafted <= slot.most_drafted() && !slot.tokens_.empty());
  draft_start_ = slot.tokens_.size();
  draft_rewinds_ = drafted <= rewindable_;
  if (!draft_rewinds_) copy(slot.id_, spare(), {draft_start_, draft_start_}, slot.positions_);
  const Append trial{&slot, tokens, true};
  return or_close([&] { return run({&trial, 1}, drafted); });
}

Result<> Context::settle_draft(Slot& slot, size_t wrong) {
  if (wrong > 0) {
    const size_t kept = draft_rewinds_ ? slot.tokens_.size() - wrong : draft_start_;
    if (!draft_rewinds_) copy(spare(), slot.id_, {kept, kept}, slot.positions_);
    if (draft_rewinds_ && head_) head_->rewind(slot.id_, kept, kept - draft_start_ - 1);
    slot.rewound_ = draft_rewinds_;
    slot.tokens_.resize(kept);
    if (!cut(slot, kept) || !slot.ends_after(slot.tokens_)) return slot.abandon("cannot take back a draft");
  }
  clear(spare());
  return {};
}

Result<Tokens> Context::draft(const Slot& slot, Token next, size_t count) {
  HEARTH_CHECK(head_ != nullptr);
  Tokens drafted;
  HEARTH_TRY(or_close([&] { return head_->draft(slot.id_, slot.tokens_.size(), next, count, drafted); }));
  return drafted;
}

Result<> Context::run(std::span<const Append> batch, size_t drafted) {
  Tokens tokens;
  std::vector<llama_pos> positions;
  std::vector<llama_pos> indexes;
  std::vector<llama_seq_id*> sequences;
  std::vector<int8_t> outputs;
  last_rows_.clear();
  for (const auto& [slot, more, wants_logits] : batch) {
    HEARTH_CHECK(!more.empty() && slot->restoring_.empty());
    for (size_t i = 0; i < more.size(); ++i) {
      positions.push_back(slot->positions_[indexes.emplace_back(slot->tokens_.size() + i)]);
    }
    append(tokens, more);
    sequences.resize(tokens.size(), &slot->id_);
    outputs.resize(tokens.size());
    for (size_t row = tokens.size() - 1 - drafted; row < tokens.size(); ++row) {
      outputs[row] = static_cast<int8_t>(wants_logits);
      last_rows_.push_back(row);
    }
  }
  HEARTH_CHECK(!tokens.empty() && tokens.size() <= batch_tokens() && last_rows_.size() <= kMostOutputs);
  std::vector<int32_t> ones(tokens.size(), 1);

  llama_batch whole{.n_tokens = static_cast<int32_t>(tokens.size()),
                    .token = tokens.data(),
                    .pos = positions.data(),
                    .n_seq_id = ones.data(),
                    .seq_id = sequences.data(),
                    .logits = outputs.data()};
  if (const auto ran = run_batch(context_, whole); !ran)
    return fail("the model failed to run: {}", ran.error().message);
  whole.pos = indexes.data();
  if (head_) HEARTH_TRY(head_->follow(whole));
  for (const Append& entry : batch) {
    append(entry.slot->tokens_, entry.tokens);
    entry.slot->rewound_ = false;
  }
  tokens_computed_ += tokens.size();
  return {};
}

Result<> Context::decode_image(Slot& slot, TokenSpan cells, const EncodedImage& image) {
  HEARTH_CHECK(!cells.empty() && slot.restoring_.empty());
  if (!image.causal && cells.size() > batch_tokens()) {
    return fail("this model reads an image in one step, so --prefill-step-size must be at least {}", cells.size());
  }
  HEARTH_TRY(open());
  return or_close([&]() -> Result<> {
    if (!image.causal) llama_set_causal_attn(context_, false);
    for (size_t at = 0; at < cells.size(); at += batch_tokens()) {
      HEARTH_TRY(run_image(slot, image, {at, std::min(at + batch_tokens(), cells.size())}, cells.size()));
    }
    if (!image.causal) llama_set_causal_attn(context_, true);
    slot.positions_.append(slot.tokens_.size(), cells);
    append(slot.tokens_, cells);
    slot.rewound_ = false;
    tokens_computed_ += cells.size();
    return {};
  });
}

// A part of an image of `count` cells.
Result<> Context::run_image(Slot& slot, const EncodedImage& image, Range part, size_t count) {
  // The fourth axis is unused, and stays zero.
  constexpr size_t kMovingAxes = 3;
  const auto start = static_cast<llama_pos>(slot.positions_[slot.tokens_.size()]);
  std::vector<llama_pos> positions;
  for (size_t axis = 0; axis * count < image.positions.size(); ++axis) {
    for (size_t i = part.begin; i < part.end; ++i)
      positions.push_back(image.positions[axis * count + i] + (axis < kMovingAxes ? start : 0));
  }
  std::vector<int32_t> ones(part.size(), 1);
  std::vector<llama_seq_id*> sequences(part.size(), &slot.id_);
  std::vector<int8_t> outputs(part.size());
  llama_batch batch{static_cast<int32_t>(part.size()),
                    nullptr,
                    &image.rows[part.begin * (image.rows.size() / count)],
                    positions.data(),
                    ones.data(),
                    sequences.data(),
                    outputs.data()};
  if (const auto ran = run_batch(context_, batch); !ran)
    return fail("the model failed to run: {}", ran.error().message);
  if (!head_) return {};
  // The head needs a token for each cell. It only drafts, so any will do.
  Tokens stand_ins(part.size());
  std::iota(positions.begin(), positions.end(), slot.tokens_.size() + part.begin);
  batch.token = stand_ins.data();
  return head_->follow(batch);
}

std::span<const float> Context::logits(size_t index) const {
  const float* row = llama_get_logits_ith(context_, last_rows_.at(index));
  HEARTH_CHECK(row != nullptr);
  return {row, model_.vocabulary().size()};
}

std::string Context::describe_device() const {
  if (model_.is_all_on_gpu()) return model_.gpu().name;
  const std::string cpu = fmt::format("{} CPU threads with {} kernels", options_.threads,
                                      hook_ ? "Hearth's " + kernels::target_name() : "ggml's");
  return model_.gpu().name.empty() ? cpu : model_.gpu().name + " and " + cpu;
}

uint64_t Context::nodes_on_own_kernels() const { return hook_ ? hook_->nodes_taken() : 0; }

std::vector<std::string> Context::left_to_ggml() const {
  return hook_ ? hook_->left_to_ggml() : std::vector<std::string>();
}

void Context::clear(int sequence) {
  if (!is_open()) return;
  HEARTH_CHECK(llama_memory_seq_rm(llama_get_memory(context_), sequence, -1, -1));
  if (head_) head_->cut(sequence, 0);
}

void Context::copy(int from, int to, Range range, const Positions& positions) {
  copy_own(from, to, positions[range]);
  if (head_) head_->copy(from, to, range);
}

void Context::copy_own(int from, int to, Range positions) {
  const bool whole = model_.copying() == Copying::whole_sequences;
  llama_memory_seq_cp(llama_get_memory(context_), from, to, whole ? -1 : static_cast<llama_pos>(positions.begin),
                      whole ? -1 : static_cast<llama_pos>(positions.end));
}

bool Context::trim_spare(Range positions) {
  llama_memory_t memory = llama_get_memory(context_);
  return model_.copying() == Copying::ranges || (llama_memory_seq_rm(memory, spare(), 0, positions.begin) &&
                                                 llama_memory_seq_rm(memory, spare(), positions.end, -1));
}

bool Context::cut(const Slot& slot, size_t size) {
  if (head_) head_->cut(slot.id_, size);
  return llama_memory_seq_rm(llama_get_memory(context_), slot.id_, slot.positions_[size], -1);
}

uint64_t Context::head_segment_bytes(size_t tokens) const { return head_ ? head_->segment_bytes(tokens) : 0; }

uint64_t Context::head_snapshot_bytes() const { return head_ ? head_->snapshot_bytes() : 0; }

StateLayout Context::own_layout() const {
  const uint64_t overhead = head_segment_bytes(0);
  return {layout_.segment_overhead - overhead, layout_.token_bytes - (head_segment_bytes(1) - overhead),
          layout_.snapshot_bytes - head_snapshot_bytes()};
}

bool Context::blank(int sequence) { return blank_.empty() || set(sequence, kSnapshotOnly, blank_); }

bool Context::get(int sequence, uint32_t flags, std::span<std::byte> out) {
  auto* bytes = reinterpret_cast<uint8_t*>(out.data());
  return llama_state_seq_get_data_ext(context_, bytes, out.size(), sequence, flags) == out.size();
}

bool Context::set(int sequence, uint32_t flags, ByteSpan bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  return llama_state_seq_set_data_ext(context_, data, bytes.size(), sequence, flags) == bytes.size();
}

bool Context::isolate(const Slot& slot, Range range) {
  copy_own(slot.id_, spare(), slot.positions_[range]);
  return blank(spare()) && trim_spare(slot.positions_[range]);
}

}  // namespace hearth::engine
