// Policy that needs no files, at sizes that the Python tests cannot afford.

#include <gmock/gmock.h>

#include "base/units.h"
#include "models/gguf/names.h"
#include "models/import/convert.h"
#include "models/import/quantisation.h"
#include "models/io/json.h"

namespace hearth::models {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// clang-format off
constexpr Architecture kSmall = {
    .layers = 24, .width = 1024, .ffn = 3584, .heads = 8, .kv_heads = 2, .head_dim = 256,
    .key_heads = 16, .value_heads = 16, .state_dim = 128, .vocabulary = 248320, .tied_output = true};
constexpr Architecture kLarge = {
    .layers = 48, .width = 3072, .ffn = 1024, .heads = 32, .kv_heads = 2, .head_dim = 256,
    .key_heads = 16, .value_heads = 64, .state_dim = 128, .experts = 256, .experts_used = 8, .expert_ffn = 1024,
    .vocabulary = 248320};
// clang-format on

TEST(Quantisation, DefaultFollowsTheModelsSize) {
  EXPECT_EQ(default_quantisation(kSmall).name, "Q8_0");
  EXPECT_EQ(default_quantisation(kLarge).name, "Q4_K_M");
}

TEST(Quantisation, The122BTakesUnder68GiB) {
  const Quantisation quantisation = default_quantisation(kLarge);
  double values = 0;
  double bytes = 0;
  for (const TensorShape& tensor : tensor_shapes(kLarge)) {
    values += tensor.values();
    bytes += ggml_row_size(quantisation.type_of(kLarge, tensor), tensor.values());
  }
  EXPECT_NEAR(values / 1e9, 122, 0.5);
  EXPECT_LT(bytes / (1 << 30), 68);
}

TEST(Mlx, The122BAtFourBitsFitsA96GiBMachine) {
  const uint64_t bytes = mlx_quantisation(4).bytes_of(kLarge);
  EXPECT_NEAR(static_cast<double>(bytes) / kGiB, 71.2, 0.1);
  EXPECT_TRUE(require_memory("M", kLarge, bytes, 96 * kGiB));
  EXPECT_THAT(require_memory("M", kLarge, bytes, 64 * kGiB).error().message, HasSubstr("use a smaller model"));
}

TEST(Mlx, WhatGrowsPastMemoryIsOfferedTheLargestTypeThatFits) {
  const uint64_t bytes = mlx_quantisation(6).bytes_of(kLarge);
  EXPECT_THAT(require_memory("M", kLarge, bytes, 128 * kGiB).error().message, HasSubstr("add :Q6_K"));
  EXPECT_THAT(require_memory("M", kLarge, bytes, 96 * kGiB).error().message, HasSubstr("add :Q5_K_M"));
}

TEST(Json, NestingIsLimitedOutsideStrings) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(io::parse_json<Json>(nested(io::kMostDepth<Json>)).is_array());
  EXPECT_TRUE(io::parse_json<Json>(nested(io::kMostDepth<Json> + 1)).is_discarded());
  EXPECT_TRUE(io::parse_json<Json>(R"(["\")" + nested(1000) + R"("])").is_array());
  EXPECT_TRUE(io::parse_json<Json>(R"(["\\",)" + nested(1000) + "]").is_discarded());
}

TEST(Quantisation, RowsThatDoNotDivideGetMoreBits) {
  const auto type_for = [](int64_t columns) {
    return find_quantisation("Q4_K_M")->type_of(kSmall, {"ffn_up.weight", 0, {columns, 8}});
  };
  EXPECT_EQ(type_for(512), GGML_TYPE_Q4_K);
  EXPECT_EQ(type_for(576), GGML_TYPE_Q8_0);
  EXPECT_EQ(type_for(72), GGML_TYPE_F16);
}

TEST(GgufNames, QuantisationIsReadFromPublishersNames) {
  EXPECT_EQ(quant_of("Qwen3.5-0.8B-Q4_K_M.gguf"), "Q4_K_M");
  EXPECT_EQ(quant_of("Qwen3.5-35B-A3B-UD-IQ2_XXS.gguf"), "UD-IQ2_XXS");
  EXPECT_EQ(quant_of("BF16/Qwen3.5-122B-A10B-BF16-00002-of-00005.gguf"), "BF16");
  EXPECT_EQ(quant_of("Qwen3.5-122B-A10B-MXFP4_MOE.gguf"), "MXFP4_MOE");
  EXPECT_EQ(quant_of("Q6_K/model-00001-of-00002.gguf"), "Q6_K");
  EXPECT_EQ(quant_of("model-fp16.i1-q5_k_s.gguf"), "Q5_K_S");
  EXPECT_EQ(quant_of("seq2seq.gguf"), "");
}

TEST(GgufNames, CompanionFilesAreNeverChosen) {
  const std::vector<std::string> files = {"mmproj-Q4_K_M.gguf", "m.mmproj-Q8_0.gguf", "imatrix-Q4_K_M.gguf",
                                          "m-imatrix.gguf",     "._m-Q8_0.gguf",      "m-IQ3_S-imatrix.gguf"};
  EXPECT_THAT(choose_gguf(files, "").value(), ElementsAre("m-IQ3_S-imatrix.gguf"));
}

TEST(GgufNames, DraftHeadsAreNotModels) {
  for (const char* head : {"mtp-m-Q8_0.gguf", "dflash-m-Q8_0.gguf", "sub/eagle3-m-Q8_0.gguf", "DSpark-m-Q8_0.gguf"}) {
    EXPECT_FALSE(is_model_gguf(head)) << head;
  }
  EXPECT_TRUE(is_model_gguf("Qwen3.5-9B-MTP-Q8_0.gguf"));
}

TEST(GgufNames, APlainQuantisationOutranksItsUdForm) {
  const std::vector<std::string> files = {"m-Q6_K.gguf", "m-UD-Q6_K.gguf"};
  EXPECT_THAT(choose_gguf(files, "Q6_K").value(), ElementsAre("m-Q6_K.gguf"));
}

TEST(GgufNames, WithoutAUsualQuantisationTheUserChooses) {
  const std::vector<std::string> files = {"m-IQ1_S.gguf", "m-BF16.gguf"};
  EXPECT_THAT(choose_gguf(files, "").error().message, testing::EndsWith("BF16, IQ1_S"));
}

}  // namespace
}  // namespace hearth::models
