#include "chat/prompt/past_request.h"

#include "base/text.h"
#include "chat/prompt/replay.h"

namespace hearth::chat {
namespace {

// Many replies begin with the same few words, and an app's own canned reply may be one of those beginnings.
constexpr size_t kTellingBytes = 32;

// The fields in their stored order.
constexpr std::array kHashes = {&PastRequest::reasoning, &PastRequest::parent,        &PastRequest::prompt,
                                &PastRequest::preamble,  &PastRequest::reply_meaning, &PastRequest::reply_reasoning};
constexpr std::array kFlags = {&PastRequest::has_parents_reply, &PastRequest::as_sent,  &PastRequest::uses_unowned,
                               &PastRequest::answered,          &PastRequest::complete, &PastRequest::interrupted};

}  // namespace

ReplyText ReplyText::of(const Message& reply) {
  ReplyText text{std::string(trim(reply.reasoning.value_or(""))), std::string(trim(reply.content))};
  for (const ToolCall& call : reply.calls) text.answer += '\0' + meaning_of(call).hex();
  return text;
}

PastRequest PastRequest::decode(const Record& record) {
  ByteReader in(std::as_bytes(std::span(record.text)));
  PastRequest request{.id = record.link, .history = record.key, .caller = in.get<Caller>()};
  for (const auto hash : kHashes) request.*hash = in.get<Hash>();
  for (const auto flag : kFlags) request.*flag = in.get<uint8_t>() != 0;
  request.note = in.get_list<std::string>();
  request.reply = {in.get_list<std::string>(), in.get_list<std::string>()};
  for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) {
    request.call_ids.push_back(in.get_list<std::string>());
  }
  // A record from before the remaining fields existed ends here, and they read as empty.
  request.told = in.get<Hash>();
  request.message_note = in.get_list<std::string>();
  request.conversation = in.get<Hash>();
  for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) {
    const auto messages = in.get<uint32_t>();
    request.revised_notes[messages] = in.get_list<std::string>();
  }
  return request;
}

Caller PastRequest::caller_of(const Record& record) {
  return record.request ? ByteReader(std::as_bytes(std::span(record.request->text))).get<Caller>() : Caller();
}

Record PastRequest::encode() const {
  ByteWriter out;
  out.put(caller);
  for (const auto hash : kHashes) out.put(this->*hash);
  for (const auto flag : kFlags) out.put(static_cast<uint8_t>(this->*flag));
  out.put_list(note).put_list(reply.reasoning).put_list(reply.answer).put(static_cast<uint32_t>(call_ids.size()));
  for (const std::string& call_id : call_ids) out.put_list(call_id);
  out.put(told).put_list(message_note).put(conversation).put(static_cast<uint32_t>(revised_notes.size()));
  for (const auto& [messages, text] : revised_notes) out.put(static_cast<uint32_t>(messages)).put_list(text);
  return {.kind = Record::Kind::request, .key = history, .link = id, .text = std::string(out.text())};
}

Hash PastRequest::reply_id() const { return Hasher().add(id).digest(); }

Match PastRequest::match(const Message& returned, const History::ReplyHashes& hashes, const ReplyText& text) const {
  for (const ToolCall& call : returned.calls) {
    // Each API adds a prefix to the id, and some clients a suffix.
    const auto within = [&](const std::string& call_id) { return call.id.find(call_id) != std::string::npos; };
    if (std::ranges::any_of(call_ids, within)) return Match::call_id;
  }
  const bool no_reasoning = hashes.reasoning == Hash();
  const bool same_reasoning = !no_reasoning && hashes.reasoning == reply_reasoning;
  if (answered && hashes.meaning == reply_meaning && (same_reasoning || no_reasoning)) return Match::whole;
  if (reply.reasoning.starts_with(text.reasoning) && reply.answer.starts_with(text.answer)) {
    const size_t bytes = text.reasoning.size() + text.answer.size();
    return bytes >= (complete ? kTellingBytes : 1) || same_reasoning ? Match::start : Match::possible;
  }
  return same_reasoning ? Match::edited : Match::none;
}

}  // namespace hearth::chat
