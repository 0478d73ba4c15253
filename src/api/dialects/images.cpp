#include "api/dialects/images.h"

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"

namespace hearth::api {
namespace {

constexpr size_t kMostImageBytes = 20 * kMiB;
// As many of the largest as fill a context of 262,144 tokens.
constexpr size_t kMostImages = 256;

std::string placeholder(const Field& part, std::string_view why) {
  ++part.attachments().omitted;
  part.warn(fmt::format("is an image, and the model sees a placeholder: {}", why));
  return fmt::format("[image omitted: {}]", why);
}

// What follows the comma.
std::string_view data_in(const Field& url) {
  const std::string_view text = trim(url.text());
  const size_t comma = text.find(',');
  const std::string head = lower_case(text.substr(0, std::min<size_t>(comma, 256)));
  if (head.starts_with("data:") && head.ends_with(";base64") && comma != std::string_view::npos)
    return text.substr(comma + 1);
  url.reject("must be a data URL with base64, since Hearth fetches no URL");
  return "";
}

}  // namespace

std::string read_image(const Field& part) {
  Attachments& attachments = part.attachments();
  if (!attachments.wanted) return placeholder(part, "this model reads only text");
  const Field given = part["image_url"];
  const Field url = given.is_object() ? given["url"].required() : given ? given : part["source"]["url"];
  const Field source = url ? url : part["source"]["data"];
  if (!source) return placeholder(part, "its data was not sent");

  const std::string_view text = url ? data_in(url) : source.text();
  // Line breaks may add a little.
  auto bytes = text.size() / 2 > kMostImageBytes ? std::nullopt : decode_base64(text);
  if (text.size() / 2 > kMostImageBytes || (bytes && bytes->size() > kMostImageBytes)) {
    source.reject(fmt::format("is an image of over {}", format_size(kMostImageBytes)));
  }
  if (!bytes) source.reject("is not base64");
  if (!bytes) return "";
  if (bytes->starts_with("GIF8")) return placeholder(part, "a GIF cannot be read");

  const Hash id = Hasher().add(*bytes).digest();
  Images& images = attachments.images;
  const auto same = std::ranges::find(images, id, &Image::id);
  if (same != images.end()) return chat::image_reference(**same);
  if (images.size() == kMostImages) {
    part.reject(fmt::format("makes more than the {} images that a request may have", kMostImages));
    return "";
  }
  return chat::image_reference(*images.emplace_back(std::make_shared<const Image>(Image{id, std::move(*bytes)})));
}

}  // namespace hearth::api
