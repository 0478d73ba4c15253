#include "engine/mtp_head.h"

#include <algorithm>
#include <cstring>

namespace hearth::engine {
namespace {

// A token of so large a batch costs about as little as one of any larger.
constexpr size_t kBacklogTokens = 64;

}  // namespace

bool KvWrites::completes(const ggml_tensor& node) {
  if (node.op != GGML_OP_SET_ROWS) return false;
  has_keys_ = has_keys_ || std::string_view(node.name).starts_with("cache_k");
  has_values_ = has_values_ || std::string_view(node.name).starts_with("cache_v");
  if (!has_keys_ || !has_values_) return false;
  *this = {};
  return true;
}

MtpHead::MtpHead(const Model& model, llama_context* trunk, compat::HiddenRows rows, size_t sequences)
    : model_(model),
      trunk_(trunk),
      rows_(rows),
      width_(llama_model_n_embd(model.handle())),
      last_hidden_(sequences, std::vector<float>(width_)),
      backlogs_(sequences) {}

Result<std::unique_ptr<MtpHead>> MtpHead::create(const Model& model, llama_context* trunk,
                                                 llama_context_params params) {
  HEARTH_TRY(model.check_mtp());
  const auto rows = compat::hidden_rows();
  std::unique_ptr<MtpHead> head(new MtpHead(model, trunk, *rows, params.n_seq_max));
  params.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
  params.n_rs_seq = 0;
  head->next_callback_ = std::exchange(params.cb_eval, on_node);
  head->next_callback_data_ = std::exchange(params.cb_eval_user_data, head.get());
  head->context_ = llama_init_from_model(model.handle(), params);
  if (head->context_ == nullptr) return fail("cannot make a context for the MTP head: {}", take_library_error());
  rows->enable(trunk, true, false);
  rows->enable(head->context_, true, true);
  HEARTH_TRY(head->measure());
  return head;
}

Result<> MtpHead::measure() {
  uint64_t sizes[2] = {};
  for (size_t position = 0; position < 2; ++position) {
    HEARTH_TRY(run_one(spare(), position, 0, last_hidden_[spare()]));
    sizes[position] = llama_state_seq_get_size(context_, spare());
  }
  cut(spare(), 0);
  layout_ = {2 * sizes[0] - sizes[1], sizes[1] - sizes[0], width_ * sizeof(float)};
  return {};
}

Result<> MtpHead::follow(const llama_batch& batch) {
  const float* rows = rows_.all(trunk_);
  if (rows == nullptr) return fail("the MTP head got no hidden rows: {}", take_library_error());
  for (int32_t i = 0; i < batch.n_tokens; ++i, rows += width_) {
    std::vector<float>& last = last_hidden_[batch.seq_id[i][0]];
    Backlog& backlog = backlogs_[batch.seq_id[i][0]];
    backlog.tokens.push_back(batch.token[i]);
    backlog.positions.push_back(batch.pos[i]);
    backlog.hidden.insert(backlog.hidden.end(), last.begin(), last.end());
    last.assign(rows, rows + width_);
  }
  for (int sequence = 0; sequence < spare(); ++sequence) {
    if (backlogs_[sequence].tokens.size() >= kBacklogTokens) catch_up(sequence);
  }
  return caught_up_;
}

void MtpHead::catch_up(int sequence) {
  Backlog backlog = std::exchange(backlogs_[sequence], {});
  const size_t count = backlog.tokens.size(), step = llama_n_batch(context_);
  std::vector<int32_t> ones(count, 1);
  std::vector<llama_seq_id*> sequences(count, &sequence);
  std::vector<int8_t> no_outputs(count);
  for (size_t at = 0; at < count && caught_up_; at += step) {
    if (model_.is_all_on_gpu() || model_.gpu().name.empty()) only_kv_.emplace();
    try {
      caught_up_ =
          run({static_cast<int32_t>(std::min(step, count - at)), &backlog.tokens[at], &backlog.hidden[at * width_],
               &backlog.positions[at], ones.data(), sequences.data(), no_outputs.data()});
    } catch (const std::bad_alloc&) {
      caught_up_ = fail("the model ran out of memory");
    }
    only_kv_.reset();
  }
}

// libllama would run the head's attention, experts and logits for every token, though none is asked for. Asking to see
// a node, and then answering false, ends one device's part of the graph there. Another device's part would go on from
// values that were never computed, so a head that may span two runs to its end.
bool MtpHead::on_node(ggml_tensor* node, bool ask, void* self) {
  if (!ask) return false;
  MtpHead& head = *static_cast<MtpHead*>(self);
  if (head.next_callback_ != nullptr) head.next_callback_(node, true, head.next_callback_data_);
  return head.only_kv_ && head.only_kv_->completes(*node);
}

Result<> MtpHead::run(const llama_batch& batch) {
  if (const auto ran = run_batch(context_, batch); !ran)
    return fail("the MTP head failed to run: {}", ran.error().message);
  return {};
}

Result<> MtpHead::run_one(int sequence, size_t position, Token token, std::vector<float> hidden) {
  auto at = static_cast<llama_pos>(position);
  int32_t one = 1;
  llama_seq_id* sequences = &sequence;
  int8_t output = 1;
  return run({1, &token, hidden.data(), &at, &one, &sequences, &output});
}

Result<> MtpHead::draft(int sequence, size_t position, Token next, size_t count, Tokens& drafted) {
  catch_up(sequence);
  HEARTH_TRY(caught_up_);
  const float* hidden = last_hidden_[sequence].data();
  for (size_t at = position; at < position + count && hidden != nullptr; ++at) {
    HEARTH_TRY(run_one(sequence, at, next, {hidden, hidden + width_}));
    const std::span<const float> logits(llama_get_logits_ith(context_, 0), model_.vocabulary().size());
    next = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    drafted.push_back(next);
    hidden = rows_.all(context_);
  }
  llama_memory_seq_rm(memory(), sequence, position, -1);
  return {};
}

void MtpHead::copy(int from, int to, Range range) {
  const std::vector<llama_pos>& late = backlogs_[from].positions;
  if (range.size() > 0 && !late.empty() && std::cmp_less(late.front(), range.end)) catch_up(from);
  llama_memory_seq_cp(memory(), from, to, range.begin, range.end);
  last_hidden_[to] = last_hidden_[from];
}

void MtpHead::cut(int sequence, size_t size) {
  Backlog& backlog = backlogs_[sequence];
  std::erase_if(backlog.positions, [&](llama_pos position) { return std::cmp_greater_equal(position, size); });
  backlog.tokens.resize(backlog.positions.size());
  backlog.hidden.resize(backlog.positions.size() * width_);
  llama_memory_seq_rm(memory(), sequence, size, -1);
  if (size == 0) last_hidden_[sequence].assign(width_, 0);
}

void MtpHead::rewind(int sequence, size_t size, size_t row) {
  cut(sequence, size);
  const float* kept = rows_.all(trunk_) + row * width_;
  last_hidden_[sequence].assign(kept, kept + width_);
}

// A range with a gap is saved as zeros, with which no state of libllama's begins.
bool MtpHead::save_segment(int sequence, Range range, std::span<std::byte> out) {
  copy(sequence, spare(), range);
  const bool whole = llama_state_seq_get_size(context_, spare()) == out.size();
  if (!whole) std::ranges::fill(out, std::byte{0});
  const bool saved =
      !whole || llama_state_seq_get_data(context_, reinterpret_cast<uint8_t*>(out.data()), out.size(), spare()) > 0;
  cut(spare(), 0);
  return saved;
}

bool MtpHead::load_segment(int sequence, Range wanted, ByteSpan bytes) {
  if (bytes.empty() || ByteReader(bytes).get<uint64_t>() == 0) return true;
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const bool loaded = llama_state_seq_set_data(context_, data, bytes.size(), spare()) == bytes.size();
  copy(spare(), sequence, wanted);
  cut(spare(), 0);
  return loaded && llama_memory_seq_pos_max(memory(), sequence) + 1 == static_cast<llama_pos>(wanted.end);
}

void MtpHead::save_snapshot(int sequence, std::span<std::byte> out) const {
  std::memcpy(out.data(), last_hidden_[sequence].data(), snapshot_bytes());
}

void MtpHead::load_snapshot(int sequence, ByteSpan bytes) {
  last_hidden_[sequence].assign(width_, 0);
  if (bytes.size() == snapshot_bytes()) std::memcpy(last_hidden_[sequence].data(), bytes.data(), bytes.size());
}

}  // namespace hearth::engine
