// The journal's records as bytes. See docs/store-format.md. Each object is for one thread.
#pragma once

#include "chat/prompt/journal.h"

namespace hearth::chat {

class RecordWriter {
 public:
  explicit RecordWriter(ByteWriter& out) : out_(out) {}

  void add(const Record& record);

 private:
  ByteWriter& out_;
  Hash owner_;  // of the record before
};

// To the end of the bytes.
std::vector<Record> read_records(ByteReader& in);

}  // namespace hearth::chat
