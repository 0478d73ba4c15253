// Decodes the image files that clients send. Safe from any thread.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace hearth::engine {

// An 8K screen has 33 million. They take 108 MB.
inline constexpr size_t kMostPixels = 36'000'000;
// A thinner image would be stretched, and so grow, when it is scaled to whole patches.
inline constexpr size_t kMostAspectRatio = 200;

struct Bitmap {
  static Bitmap white(size_t width, size_t height);

  size_t width = 0;
  size_t height = 0;
  std::vector<uint8_t> rgb;
};

// PNG, JPEG or WebP. The limits are checked before any pixel is decoded. What a PNG leaves transparent is white.
// An error reads well after "the image".
Result<Bitmap> decode_bitmap(std::string_view file);
// The same, but only its size.
Result<Bitmap> read_bitmap_header(std::string_view file);

}  // namespace hearth::engine
