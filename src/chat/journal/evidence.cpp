#include "chat/journal/evidence.h"

#include <utility>

#include "base/text.h"

namespace hearth::chat {
namespace {

// Many replies begin with the same few words, and an app's own canned reply may be one of those beginnings.
constexpr size_t kTellingBytes = 32;
// Models answer all greetings alike, in a sentence or two.
constexpr size_t kDistinctiveBytes = 100;

}  // namespace

Match ReturnedReply::match(const Exchange& exchange) {
  if (!exchange.reply) return Match::none;
  const Written& reply = *exchange.reply;
  for (const ToolCall& call : message_.calls) {
    // Each API adds a prefix to the id, and some clients a suffix.
    const auto within = [&](const std::string& call_id) { return call.id.find(call_id) != std::string::npos; };
    if (std::ranges::any_of(reply.call_ids, within)) return Match::call_id;
  }
  if (!reply.text) return match_tokens(exchange, reply);
  const bool no_reasoning = hashes_.reasoning == Hash();
  const bool same_reasoning = !no_reasoning && hashes_.reasoning == reply.turn.reasoning;
  if (hashes_.meaning == reply.meaning && (same_reasoning || no_reasoning)) return Match::whole;
  if (reply.text->reasoning.starts_with(text().reasoning) && reply.text->answer.starts_with(text().answer)) {
    return text().size() >= (reply.complete ? kTellingBytes : 1) || same_reasoning ? Match::start : Match::possible;
  }
  return same_reasoning ? Match::edited : Match::none;
}

bool ReturnedReply::is_distinctive() { return text().size() >= kDistinctiveBytes; }

const ReplyText& ReturnedReply::text() { return text_ ? *text_ : text_.emplace(ReplyText::of(message_)); }

// For a reply whose text the journal lacks. Its tokens may be another model's.
Match ReturnedReply::match_tokens(const Exchange& exchange, const Written& reply) const {
  const bool may_be_its_reasoning = hashes_.reasoning == Hash() || hashes_.reasoning == reply.turn.reasoning;
  if (may_be_its_reasoning && extend_key(exchange.key, hashes_.meaning) == reply.turn.key) return Match::whole;
  const std::string_view said = trim(message_.content);
  const auto is_known = [&](Token token) { return token >= 0 && std::cmp_less(token, vocabulary_.size()); };
  if (said.empty() || !std::ranges::all_of(reply.sampled(), is_known)) return Match::none;
  return vocabulary_.text_of(reply.sampled()).find(said) != std::string::npos ? Match::start : Match::none;
}

}  // namespace hearth::chat
