// Times each heavy kernel at the 122B's shapes, against the machine's own ceilings from the same run.
// Usage: kernel_bench [avx2] [NAME...], where a name is attention, delta, experts or a weight format such as q4_K. By
// default, all. With avx2, neither the kernels nor the ceilings use anything wider.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <string>

#include "base/check.h"
#include "base/clock.h"
#include "base/platform.h"
#include "kernels/graph.h"
#include "roofline.h"

namespace hearth::bench {
namespace {

using kernels::Floats;
using kernels::Graph;

constexpr int64_t kWidth = 3072;
constexpr int64_t kStateSize = 128, kKeyHeads = 16, kValueHeads = 64;
constexpr int64_t kExperts = 256, kExpertsUsed = 8, kExpertRows = 1024;

struct Heads {
  const char* model;
  int64_t size, queries, kv;
};
constexpr Heads kHeads[] = {
    {"122B", 256, 32, 2}, {"0.8b", 256, 8, 2}, {"SmolLM3", 128, 16, 4}, {"SmolLM2-1.7B", 64, 32, 32}};

// Far more than a cache holds.
constexpr int64_t kColdBytes = 256 << 20;

constexpr ggml_type kWeightTypes[] = {
    GGML_TYPE_Q2_K,  GGML_TYPE_Q3_K,    GGML_TYPE_Q4_K,  GGML_TYPE_Q5_K,   GGML_TYPE_Q6_K,    GGML_TYPE_Q4_0,
    GGML_TYPE_Q4_1,  GGML_TYPE_Q5_0,    GGML_TYPE_Q5_1,  GGML_TYPE_Q8_0,   GGML_TYPE_IQ2_XXS, GGML_TYPE_IQ2_XS,
    GGML_TYPE_IQ2_S, GGML_TYPE_IQ3_XXS, GGML_TYPE_IQ3_S, GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS,  GGML_TYPE_MXFP4,
    GGML_TYPE_BF16,  GGML_TYPE_F16,     GGML_TYPE_F32};
constexpr ggml_type kCacheTypes[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};

class Bench {
 public:
  Bench() { fmt::print("{} threads, {}\n", threads_, kernels::target_name()); }

  void product(ggml_type type) {
    const auto row_bytes = static_cast<int64_t>(ggml_row_size(type, kWidth));
    const int64_t cold_rows = kColdBytes / row_bytes;
    ggml_tensor* weights = nullptr;
    const Graph owner([&](Graph& g) { return weights = g.repeating(type, {kWidth, cold_rows}); });
    const auto time = [&](int64_t rows, int64_t tokens) {
      return seconds([&](Graph& g) {
        return ggml_mul_mat(g, ggml_view_2d(g, weights, kWidth, rows, row_bytes, 0),
                            g.repeating(GGML_TYPE_F32, {kWidth, tokens}));
      });
    };
    begin_line();
    const double one = time(cold_rows, 1);
    fmt::print("{:<8} decode {} of memory; cost of 2, 3, 4, 8, 16 tokens", ggml_type_name(type),
               share(kColdBytes / one, bandwidth_));
    for (const int64_t tokens : {2, 3, 4, 8, 16}) fmt::print(" {:.2f}", time(cold_rows, tokens) / one);
    fmt::print("; prefill {} of FMA\n", share(2.0 * kWidth * kWidth * 512 / time(kWidth, 512), flops_));
  }

  // The products that stay on the CPU when the rest of a layer is on the GPU, against ggml's own.
  void experts(ggml_type type) {
    ggml_tensor* weights = nullptr;
    const Graph owner([&](Graph& g) { return weights = g.repeating(type, {kWidth, kExpertRows, kExperts}); });
    begin_line();
    fmt::print("experts {:<8} times ggml's rate at 1, 4, 31 and 512 tokens", ggml_type_name(type));
    for (const int64_t tokens : {1, 4, 31, 512}) {
      const auto build = [&](Graph& g) {
        // Enough steps to read most of the experts, so that none is in a cache from the last attempt.
        std::mt19937 random(tokens);
        ggml_tensor* product = nullptr;
        for (int64_t read = 0; read < kExperts; read += tokens * kExpertsUsed) {
          product = ggml_mul_mat_id(g, weights, g.repeating(GGML_TYPE_F32, {kWidth, 1, tokens}),
                                    g.input(GGML_TYPE_I32, {kExpertsUsed, tokens}, routes(tokens, random)));
          g.add(product);
        }
        return product;
      };
      fmt::print(" {:.2f}", seconds(build, nullptr) / seconds(build));
    }
    fmt::print("\n");
  }

  void attention(ggml_type type) {
    begin_line();
    const auto rate = [&](int64_t tokens, int64_t cells, const Heads& heads) {
      const double pairs = static_cast<double>(tokens) * (static_cast<double>(cells) - (tokens - 1) / 2.0);
      return pairs / seconds([&](Graph& g) { return causal_attention(g, type, tokens, cells, heads); });
    };
    fmt::print("attention {:<5} decode, of memory:", ggml_type_name(type));
    for (const Heads& heads : kHeads) {
      const int64_t cells = kColdBytes / (2 * heads.kv * heads.size * ggml_type_size(GGML_TYPE_F16));
      const double cell_bytes = 2 * heads.kv * static_cast<double>(ggml_row_size(type, heads.size));
      fmt::print(" {} {}", heads.model, share(rate(1, cells, heads) * cell_bytes, bandwidth_));
    }
    const double pair_flops = 4.0 * kHeads[0].size * kHeads[0].queries;
    fmt::print("; prefill {} of FMA; 32 tokens {}\n", share(rate(512, 4096, kHeads[0]) * pair_flops, flops_),
               share(rate(32, 16384, kHeads[0]) * pair_flops, flops_));
  }

  void delta_rule() {
    begin_line();
    constexpr int64_t kTokens = 512, kState = kStateSize * kStateSize * kValueHeads;
    const double time = seconds([](Graph& g) {
      const auto heads = [&](int64_t size, int64_t count, float low, float high) {
        return g.random(GGML_TYPE_F32, {size, count, kTokens}, low, high);
      };
      return kernels::gated_delta_net(g, heads(kStateSize, kKeyHeads, -0.15f, 0.15f),
                                      heads(kStateSize, kKeyHeads, -0.15f, 0.15f),
                                      heads(kStateSize, kValueHeads, -1, 1), heads(1, kValueHeads, -0.3f, 0),
                                      heads(1, kValueHeads, 0, 1), Floats(kState), 1);
    });
    // Three multiply-adds for each element of the state: recall, update and output. The decay is not counted.
    fmt::print("delta rule      prefill {} of FMA\n", share(6.0 * kState * kTokens / time, flops_));
  }

 private:
  // A shared machine's ceilings move from minute to minute, so each line has its own.
  void begin_line() {
    flops_ = roofline_.flops();
    bandwidth_ = roofline_.bandwidth();
    fmt::print("FMA {:3.0f} GFLOP/s, memory {:4.1f} GB/s: ", flops_ / 1e9, bandwidth_ / 1e9);
  }

  static std::string share(double rate, double ceiling) { return fmt::format("{:3.0f}%", 100 * rate / ceiling); }

  static Floats routes(int64_t tokens, std::mt19937& random) {
    Floats all(kExperts), chosen;
    std::iota(all.begin(), all.end(), 0.0f);
    for (int64_t token = 0; token < tokens; ++token)
      std::ranges::sample(all, std::back_inserter(chosen), kExpertsUsed, random);
    return chosen;
  }

  static ggml_tensor* causal_attention(Graph& g, ggml_type type, int64_t tokens, int64_t cells, const Heads& shape) {
    const auto by_head = [&](ggml_type stored, int64_t heads, int64_t count) {
      return ggml_permute(g, g.repeating(stored, {shape.size, heads, count}), 0, 2, 1, 3);
    };
    Floats mask(tokens * cells);
    for (int64_t token = 0; token < tokens; ++token) {
      std::fill_n(mask.rbegin() + token * cells, token, -INFINITY);
    }
    return ggml_flash_attn_ext(g, by_head(GGML_TYPE_F32, shape.queries, tokens), by_head(type, shape.kv, cells),
                               by_head(type, shape.kv, cells), g.input(GGML_TYPE_F16, {cells, tokens}, mask), 1.0f / 16,
                               0, 0);
  }

  // The best of five, as for the ceilings. Without a hook, of ggml's kernels.
  double seconds(const Graph::Build& build, kernels::Hook* hook) const {
    Graph graph(build);
    double best = INFINITY;
    for (int attempt = 0; attempt < 5; ++attempt) {
      const Stopwatch watch;
      graph.run(hook, threads_);
      best = std::min(best, watch.seconds());
    }
    return best;
  }

  double seconds(const Graph::Build& build) const {
    kernels::Hook hook;
    const double best = seconds(build, &hook);
    HEARTH_CHECK(hook.nodes_taken() > 0 && hook.left_to_ggml().empty());
    return best;
  }

  int threads_ = compute_threads();
  Roofline roofline_{threads_};
  double flops_ = 0, bandwidth_ = 0;
};

}  // namespace
}  // namespace hearth::bench

int main(int argc, char** argv) {
  using namespace hearth::bench;
  std::set<std::string> unknown(argv + 1, argv + argc);
  if (unknown.erase("avx2") > 0) hearth::kernels::hold_to_avx2();
  const auto wanted = [&, all = unknown.empty()](const char* name) { return all || unknown.erase(name) > 0; };
  Bench bench;
  if (wanted("attention")) {
    for (const ggml_type type : kCacheTypes) bench.attention(type);
  }
  if (wanted("delta")) bench.delta_rule();
  if (wanted("experts")) {
    for (const ggml_type type : {GGML_TYPE_Q4_K, GGML_TYPE_Q6_K, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4, GGML_TYPE_IQ3_S})
      bench.experts(type);
  }
  for (const ggml_type type : kWeightTypes) {
    if (wanted(ggml_type_name(type))) bench.product(type);
  }
  for (const std::string& name : unknown) fmt::print(stderr, "kernel_bench: no kernel is named {}\n", name);
  return unknown.empty() ? 0 : 1;
}
