// Compares what a model has written with a fixed text of its syntax. Safe from any thread.
#pragma once

#include <string_view>

#include "chat/schema/number_range.h"

namespace hearth::chat {

struct TextFit {
  Likeness likeness = Likeness::none;
  size_t length = 0;  // of the text, up to the last byte that is not white space, if all that was wanted is there

  bool whole() const { return likeness == Likeness::whole; }
  // The text ends before it can be told.
  bool open() const { return likeness == Likeness::start; }
};

// Whether `text` begins with `wanted`. White space counts in neither, and any word fits a kCallId.
TextFit fit_text(std::string_view text, std::string_view wanted);

}  // namespace hearth::chat
