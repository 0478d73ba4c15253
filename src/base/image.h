// An image that a client has sent. Immutable.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"

namespace hearth {

struct Image {
  Hash id;            // of the bytes
  std::string bytes;  // of its file
};

using Images = std::vector<std::shared_ptr<const Image>>;

}  // namespace hearth
