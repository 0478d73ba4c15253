#include "chat/prompt/journal_format.h"

#include <utility>

namespace hearth::chat {
namespace {

constexpr uint8_t kThinking = 1;
constexpr uint8_t kInterrupted = 2;
constexpr uint8_t kUnanswered = 4;
constexpr uint8_t kHasOrigin = 8;

void encode(const Record& record, ByteWriter& out) {
  const uint8_t flags = (record.thinking ? kThinking : 0) | (record.interrupted ? kInterrupted : 0) |
                        (record.unanswered ? kUnanswered : 0) | (record.has_origin() ? kHasOrigin : 0);
  out.put(record.kind).put(record.key).put(record.link).put(flags).put_list(record.tokens);
  if (!record.has_origin()) {
    out.put_list(record.text);
    return;
  }
  const Origin& origin = record.origin;
  ByteWriter fields;
  fields.put(origin.parent).put(origin.identity).put(origin.depth).put(origin.tools_end);
  out.put_list(fields.put(static_cast<uint8_t>(origin.role)).bytes());
}

Record decode(ByteReader& in) {
  Record record{in.get<Record::Kind>(), in.get<Hash>(), in.get<Hash>()};
  const auto flags = in.get<uint8_t>();
  record.thinking = (flags & kThinking) != 0;
  record.interrupted = (flags & kInterrupted) != 0;
  record.unanswered = (flags & kUnanswered) != 0;
  record.tokens = in.get_list<Tokens>();
  if ((flags & kHasOrigin) == 0) {
    record.text = in.get_list<std::string>();
    return record;
  }
  const auto bytes = in.get_list<Bytes>();
  ByteReader fields(bytes);
  record.origin = {fields.get<Hash>(), fields.get<Hash>(), fields.get<uint32_t>(), fields.get<uint32_t>(),
                   static_cast<Role>(fields.get<uint8_t>())};
  return record;
}

}  // namespace

void RecordWriter::add(const Record& record) {
  if (std::exchange(owner_, record.owner) != record.owner) encode({Record::Kind::owner, owner_}, out_);
  encode(record, out_);
}

std::vector<Record> read_records(ByteReader& in) {
  std::vector<Record> records;
  for (Hash owner; !in.at_end();) {
    Record record = decode(in);
    if (record.kind == Record::Kind::owner) {
      owner = record.key;
    } else {
      records.emplace_back(std::move(record)).owner = owner;
    }
  }
  return records;
}

}  // namespace hearth::chat
