#include "chat/prompt/past_request.h"

#include "base/text.h"
#include "chat/prompt/replay.h"

namespace hearth::chat {
namespace {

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
  return request;
}

Record PastRequest::encode() const {
  ByteWriter out;
  out.put(caller);
  for (const auto hash : kHashes) out.put(this->*hash);
  for (const auto flag : kFlags) out.put(static_cast<uint8_t>(this->*flag));
  out.put_list(note).put_list(reply.reasoning).put_list(reply.answer).put(static_cast<uint32_t>(call_ids.size()));
  for (const std::string& call_id : call_ids) out.put_list(call_id);
  return {.kind = Record::Kind::request, .key = history, .link = id, .text = std::string(out.text())};
}

Hash PastRequest::reply_id() const { return Hasher().add(id).digest(); }

}  // namespace hearth::chat
