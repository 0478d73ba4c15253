// The parts into which a reply is cut for its parser. Plain values, for any thread.
#pragma once

#include <string>

namespace hearth::chat {

// What shapes a reply.
enum class Marker { none, think, end_think, call, end_call };

struct Piece {
  std::string text;
  Marker marker = Marker::none;
};

}  // namespace hearth::chat
