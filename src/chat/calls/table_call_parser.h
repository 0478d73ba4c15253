// Reads calls as they arrive, by the texts of a CallSyntax. For one thread at a time.
#pragma once

#include "chat/calls/call_parser.h"
#include "chat/calls/tagged_arguments.h"
#include "chat/calls/xml_reading.h"
#include "chat/schema/json_translator.h"

namespace hearth::chat {

// A call is given out once its name is whole and its arguments begin, and they follow as they are written. White space
// in the markup does not count. The syntax and the tools must outlive it.
class TableCallParser final : public CallParser {
 public:
  TableCallParser(const CallSyntax& syntax, std::span<const Tool> tools)
      : syntax_(syntax), tools_(tools), parameters_(tools) {}

  void feed(std::string_view text, std::vector<Delta>& out) override;
  void finish(bool complete, std::vector<Delta>& out) override;

 private:
  enum class Place {
    outside,
    head,       // up to the arguments
    object,     // a call that is a JSON object, with its members in an order of its own
    arguments,  // in brackets
    tags,
    members,  // after the arguments, in a call that is a JSON object
    tail,
    between,  // two calls that share their markers
    broken,
  };

  void read(std::vector<Delta>& out);
  // These return whether there may be more to read.
  bool read_outside();
  bool read_head(std::vector<Delta>& out);
  bool read_other_head(std::string_view rest, std::string_view lead, bool is_call);
  bool read_bracketed(std::vector<Delta>& out);
  bool read_tags(std::vector<Delta>& out);
  bool read_members();
  bool read_tail();
  bool read_between();
  bool go(Place place, size_t consumed = 0);

  size_t name_length(std::string_view text) const;
  Likeness arguments_begin(std::string_view text) const;
  bool starts_a_name(std::string_view start) const;
  bool is_object() const { return syntax_.after_arguments.find('}') != std::string_view::npos; }
  void begin_call(std::string name, std::vector<Delta>& out);
  void give_content(std::vector<Delta>& out);

  const CallSyntax& syntax_;
  std::span<const Tool> tools_;
  ToolParameters parameters_;
  Place place_ = Place::outside;
  std::string text_;     // that has not been read
  std::string content_;  // since the last call
  bool ended_ = false;   // by the model, so no more will come
  bool any_call_ = false;
  bool marked_ = false;  // the call has its opening marker
  bool opened_ = false;  // syntax_.open has been read, and syntax_.close has not

  std::optional<TaggedArguments> tags_;
  std::optional<JsonTranslator> translator_;
  std::string written_;  // that the translator has been given
  std::string json_;     // and what it has made of that
};

}  // namespace hearth::chat
