#include "engine/bitmap.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <memory>

namespace hearth::engine {
namespace {

constexpr size_t kChannels = 3;

enum class Part { header, whole };

// Of a header, it has no pixels.
Result<Bitmap> white_bitmap(size_t width, size_t height, Part part) {
  if (width * height > kMostPixels)
    return fail("has {} by {} pixels, and the limit is {} in all", width, height, kMostPixels);
  if (std::max(width, height) > kMostAspectRatio * std::min(width, height)) {
    return fail("has {} by {} pixels, and may be {} times as long as it is wide at most", width, height,
                kMostAspectRatio);
  }
  return part == Part::header ? Bitmap{width, height} : Bitmap::white(width, height);
}

Result<Bitmap> decode_png(const uint8_t* data, size_t size, Part part) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_image*)> closer(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, data, size) == 0) return fail("is damaged: {}", png.message);
  png.format = PNG_FORMAT_RGB;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  auto bitmap = white_bitmap(png.width, png.height, part);
  if (bitmap && part == Part::whole && png_image_finish_read(&png, nullptr, bitmap->rgb.data(), 0, nullptr) == 0)
    return fail("is damaged: {}", png.message);
  return bitmap;
}

Result<Bitmap> decode_jpeg(const uint8_t* data, size_t size, Part part) {
  const std::unique_ptr<void, int (*)(void*)> jpeg(tjInitDecompress(), tjDestroy);
  const auto damaged = [&] { return fail("is damaged: {}", tjGetErrorStr2(jpeg.get())); };
  int width = 0;
  int height = 0;
  int unused = 0;
  if (tjDecompressHeader3(jpeg.get(), data, size, &width, &height, &unused, &unused) != 0 || width <= 0)
    return damaged();
  auto bitmap = white_bitmap(width, height, part);
  constexpr int kFlags = TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS;
  if (bitmap && part == Part::whole &&
      tjDecompress2(jpeg.get(), data, size, bitmap->rgb.data(), 0, 0, 0, TJPF_RGB, kFlags) != 0)
    return damaged();
  return bitmap;
}

Result<Bitmap> decode_webp(const uint8_t* data, size_t size, Part part) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data, size, &width, &height) == 0) return fail("is damaged");
  auto bitmap = white_bitmap(width, height, part);
  if (bitmap && part == Part::whole &&
      WebPDecodeRGBInto(data, size, bitmap->rgb.data(), bitmap->rgb.size(), width * kChannels) == nullptr) {
    return fail("is damaged, or is an animation");
  }
  return bitmap;
}

Result<Bitmap> decode_file(std::string_view file, Part part) {
  const auto* data = reinterpret_cast<const uint8_t*>(file.data());
  if (file.starts_with("\x89PNG")) return decode_png(data, file.size(), part);
  if (file.starts_with("\xFF\xD8")) return decode_jpeg(data, file.size(), part);
  if (file.starts_with("RIFF")) return decode_webp(data, file.size(), part);
  return fail("is not a PNG, a JPEG or a WebP");
}

}  // namespace

Bitmap Bitmap::white(size_t width, size_t height) {
  return {width, height, std::vector<uint8_t>(width * height * kChannels, 0xFF)};
}

Result<Bitmap> decode_bitmap(std::string_view file) { return decode_file(file, Part::whole); }

Result<Bitmap> read_bitmap_header(std::string_view file) { return decode_file(file, Part::header); }

}  // namespace hearth::engine
