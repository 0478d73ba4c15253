#include <llama.h>

#include "engine/logits.h"

namespace hearth::engine {
namespace {

class Tokenising : public testing::Test {
 protected:
  Tokens encode(std::string_view text) const {
    Tokens tokens;
    vocabulary.encode(text, tokens);
    return tokens;
  }

  const std::unique_ptr<Model> model = test::load_model();
  const Vocabulary& vocabulary = model->vocabulary();
};

TEST_F(Tokenising, ALongTextGetsTheTokensThatLibllamaGivesTheWhole) {
  constexpr std::string_view kPieces[] = {" a", " b", "c", "  ", "\n", "\r\n", "\u00A0", "\u4E2D", "12", ".", "'s"};
  std::string text;
  for (const Token choice : test::random_tokens(300'000, 1)) text += kPieces[choice % std::size(kPieces)];
  Tokens whole(text.size());
  whole.resize(llama_tokenize(vocabulary.handle(), text.data(), text.size(), whole.data(), whole.size(), false, false));
  EXPECT_TRUE(encode(text) == whole);
}

TEST_F(Tokenising, AnEnormousWordOrRunOfSpacesLosesNothing) {
  for (const std::string_view unit : {"a", " ", "\u4E2D"}) {
    std::string text;
    while (text.size() < 600'000) text += unit;
    EXPECT_TRUE(vocabulary.text_of(encode(text)) == text) << unit;
  }
}

TEST_F(Tokenising, StopsSoonAfterTheMostTokens) {
  Tokens tokens(kMostTokens - 10);
  vocabulary.encode(std::string(8 << 20, '7'), tokens);
  EXPECT_GT(tokens.size(), kMostTokens);
  EXPECT_LT(tokens.size(), kMostTokens + (1 << 20));
}

}  // namespace
}  // namespace hearth::engine
