// Reads calls in the syntax of xml_tags.h as they arrive. For one thread at a time.
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/xml_reading.h"

namespace hearth::chat {

// While a call is written as the template writes it, and its values hold no tags, it is given out line by line. From
// anything else on, the text is held until the reply ends, and read_xml_calls() decides. The tools must outlive it.
class XmlCallParser final : public CallParser {
 public:
  explicit XmlCallParser(std::span<const Tool> tools) : tools_(tools) {}

  // Whether a line of content begins a call that lacks its marker.
  static bool begins_call(std::string_view line, std::span<const Tool> tools);

  void feed(std::string_view text, std::vector<Delta>& out) override;
  void finish(bool complete, std::vector<Delta>& out) override;

 private:
  enum class Place { header, between, value, held };

  // These return whether there may be more to read.
  bool read_header(std::vector<Delta>& out);
  bool read_between(std::vector<Delta>& out);
  bool read_value(std::vector<Delta>& out);
  bool hold();

  void send_value(size_t end, std::vector<Delta>& out);
  void settle(size_t end, bool complete, std::vector<Delta>& out);
  void write(const XmlStep& step, std::vector<Delta>& out);
  void write_value(std::string_view value, bool ends, std::vector<Delta>& out);

  ToolParameters tools_;
  Place place_ = Place::header;
  std::string text_;  // from the start of the call that is open
  XmlStart settled_;
  size_t line_ = 0;  // where the first line begins that has not been read
  size_t sent_ = 0;  // bytes of the open value that have been given out
  bool any_call_ = false;
  // Of the call that is being given out.
  const Parameters* parameters_ = nullptr;
  const char* ending_ = "{}";
  Types types_;
};

}  // namespace hearth::chat
