// How gpt-oss writes a reply: as several messages, each with a header that names its channel and whom it is for.
// For one thread at a time.
//
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant
//   <|channel|>final<|message|>ANSWER<|return|>
//   <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>
#pragma once

#include "chat/calls/tool_rules.h"
#include "chat/format/reply_syntax.h"
#include "chat/piece.h"
#include "chat/schema/matcher.h"

namespace hearth::chat {

inline constexpr std::string_view kHarmonyMarkers[] = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>",
                                                       "<|end|>"};

// Leaves out the headers, and gives the markers of the syntax in their place. The model was trained with the tools
// `python` and `browser`, which it addresses without "functions.". It sends the first bare code, which is given as
// JSON. The syntax and the tools must outlive it.
class HarmonyLexer {
 public:
  HarmonyLexer(const ReplySyntax& syntax, std::span<const Tool> tools) : syntax_(&syntax), tools_(tools) {}

  // `piece` is one token.
  void take(Piece piece, std::vector<Piece>& out);
  void end_message(std::vector<Piece>& out);
  bool in_header() const { return header_.has_value(); }

 private:
  enum class Body { text, reasoning, json_or_code, code };

  void end_header(std::vector<Piece>& out);
  std::string parameter_for_code() const;

  const ReplySyntax* syntax_;
  std::span<const Tool> tools_;
  std::optional<std::string> header_ = "";
  Body body_ = Body::text;
  std::string recipient_;
  bool begun_ = false;
  bool has_text_ = false;
};

// What a reply may be.
struct ReplyShape {
  bool thinking = false;
  const Union* json = nullptr;  // of its text, where that is not free
  ToolRules* tools = nullptr;   // null: no calls
  bool must_call = false;
};

// No one marker begins a call, so the matcher is for the whole reply.
std::unique_ptr<Matcher> make_harmony_matcher(const ReplyShape& shape);

}  // namespace hearth::chat
