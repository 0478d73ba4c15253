#include "api/dialects/attachments.h"

#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "media/contents.h"
#include "media/picture.h"

namespace hearth::api {
namespace {

using media::Problem;

// A phone's photo of 200 million pixels has up to 60 MB. In base64 this still fits the default limit on a body.
constexpr size_t kMostFileBytes = 90 * kMiB;
// As many of the largest as fill a context of 262,144 tokens.
constexpr size_t kMostImages = 256;
// These three bound the work that one request can ask for. A file that is known already takes next to no time.
constexpr size_t kMostFiles = 1024;
constexpr size_t kMostAttachedText = 16 * kMiB;
constexpr double kMostReadingSeconds = 60;

constexpr const char* kBlind = "this model reads only text";
constexpr const char* kNotSent = "its data was not sent";

// A part's data: base64, alone or in a data URL.
struct Data {
  Data(std::string_view text, std::string_view declared_type, bool is_url) : base64(trim(text)), type(declared_type) {
    const std::string_view start = base64.substr(0, 512);
    const size_t comma = start.find(',');
    const std::string head = lower_case(start.substr(0, comma));
    if (head.starts_with("data:") && head.ends_with(";base64") && comma != std::string_view::npos) {
      type = head.substr(head.find(':') + 1);
      base64.remove_prefix(comma + 1);
    } else {
      is_link = is_url || head.find(':') != std::string::npos;
    }
  }

  bool is_document() const { return type.starts_with("application/pdf") || type.starts_with("text/"); }

  std::string charset() const {
    constexpr std::string_view kKey = "charset=";
    const size_t at = type.find(kKey);
    std::string name = at == std::string::npos ? "" : type.substr(at + kKey.size(), 64);
    name = name.substr(0, name.find(';'));
    std::erase_if(name, [](char c) { return c <= ' ' || c == '"'; });
    return name;
  }

  std::string_view base64;
  std::string type;  // such as "text/csv;charset=utf-8"
  bool is_link = false;
};

struct Sent {
  std::shared_ptr<const std::string> bytes;
  Hash id;
};

media::Read<Sent> take(const Data& data) {
  if (data.is_link) return tl::unexpected(Problem{{"is not a data URL with base64, and Hearth fetches no URL"}});
  if (data.base64.size() > kMostFileBytes && decoded_size(data.base64) > kMostFileBytes) {
    return tl::unexpected(Problem{{"is over " + format_size(kMostFileBytes)}, Problem::Kind::over_limit});
  }
  auto bytes = decode_base64(data.base64);
  if (!bytes) return tl::unexpected(Problem{{"is not base64"}});
  const Hash id = Hasher().add(*bytes).digest();
  return Sent{std::make_shared<const std::string>(std::move(*bytes)), id};
}

// Rejects the request if it is past its limits.
bool may_open(const Field& part, const Sent& file) {
  Attachments& attachments = part.attachments();
  attachments.files.insert(file.id);
  if (attachments.files.size() > kMostFiles) {
    part.reject(fmt::format("makes more than the {} files that a request may have", kMostFiles));
  } else if (attachments.age.seconds() > kMostReadingSeconds) {
    part.reject(
        fmt::format("was not read, since the files before it took {} s; send the request again", kMostReadingSeconds),
        Refusal::Kind::unavailable);
  }
  return !part.has_fault();
}

// A person who has just attached a bad picture, or a file beyond a limit, gets an error and can send another.
std::string give_up(const Field& part, std::string_view kind, const Problem& problem) {
  Attachments& attachments = part.attachments();
  if (problem.kind == Problem::Kind::failed) part.reject(problem.message, Refusal::Kind::unavailable);
  if (kind == "image" || problem.kind == Problem::Kind::over_limit) {
    attachments.refusal = Refusal{.field = attachments.place,
                                  .message = fmt::format("the {} in {} {}", kind, attachments.place, problem.message)};
  }
  return omit(part, kind, "it " + problem.message);
}

std::string show(const Field& part, Image image) {
  Images& images = part.attachments().images;
  std::string reference = chat::image_reference(image);
  if (std::ranges::count(images, image.id, &Image::id) > 0) return reference;
  if (images.size() == kMostImages) {
    part.reject(fmt::format("makes more than the {} images that a request may have", kMostImages));
  } else {
    images.push_back(std::make_shared<const Image>(std::move(image)));
  }
  return reference;
}

std::string show_picture(const Field& part, const Sent& file) {
  if (!part.attachments().wanted) return omit(part, "image", kBlind);
  auto image = media::open_image(file.bytes, file.id);
  return image ? show(part, std::move(*image)) : give_up(part, "image", image.error());
}

std::string show_pages(const Field& part, const Sent& file, std::span<const media::Page> pages) {
  std::string text;
  for (size_t i = 0; i < pages.size(); ++i) {
    const media::Page& page = pages[i];
    text += fmt::format("{}[page {}]\n{}", i == 0 ? "" : "\n\n", i + 1, page.text);
    if (page.width == 0) continue;
    if (!page.text.empty()) text += '\n';
    text += part.attachments().wanted
                ? show(part, {Hasher().add(file.id).add(i).digest(), file.bytes, i, page.width, page.height})
                : omit(part, "page", fmt::format("page {} is a picture, and {}", i + 1, kBlind));
  }
  return text;
}

std::string show_file(const Field& part, const Data& data, std::string_view name) {
  Attachments& attachments = part.attachments();
  const auto file = take(data);
  if (file && !may_open(part, *file)) return "";
  const auto contents = file.and_then([&](const Sent& sent) {
    const Hash key = Hasher().add(sent.id).add(attachments.group.identity_for({})).digest();
    return media::read_contents(*sent.bytes, data.charset(), key);
  });
  if (!contents) return framed("file", name, give_up(part, "attachment", contents.error()));
  if (contents->kind == media::Contents::Kind::image) return framed("file", name, show_picture(part, *file));
  const bool is_pdf = contents->kind == media::Contents::Kind::pdf;
  std::string text = framed("file", name, is_pdf ? show_pages(part, *file, contents->pages) : contents->pages[0].text);
  attachments.text_bytes += text.size();
  if (attachments.text_bytes > kMostAttachedText) {
    part.reject(fmt::format("makes the text of the files longer than {}: the prompt is too long",
                            format_size(kMostAttachedText)),
                Refusal::Kind::too_long);
  }
  return text;
}

std::string show_image(const Field& part, const Data& data, bool was_sent) {
  if (data.is_document()) return show_file(part, data, "");
  if (!part.attachments().wanted) return omit(part, "image", kBlind);
  if (!was_sent) return omit(part, "image", kNotSent);
  const auto file = take(data);
  if (!file) return give_up(part, "image", file.error());
  return may_open(part, *file) ? show_picture(part, *file) : "";
}

}  // namespace

std::string read_image(const Field& part) {
  const Field given = part["image_url"];
  const Field url = given.is_object() ? given["url"].required() : given ? given : part["source"]["url"];
  const Field source = url ? url : part["source"]["data"];
  const Data data(source.text(), url ? "" : part["source"]["media_type"].text(), static_cast<bool>(url));
  return show_image(part, data, static_cast<bool>(source));
}

std::string read_bare_image(const Field& base64) {
  return show_image(base64, {base64.text(), "", false}, static_cast<bool>(base64));
}

std::string read_file(const Field& part) {
  const Field file = part["file"] ? part["file"] : part["source"] ? part["source"] : part;
  const std::string_view name = (part["title"] ? part["title"] : file["filename"]).text();
  const Field url = file.either("file_url", "url");
  const Field source = url ? url : file.either("file_data", "data");
  if (!source) return framed("file", name, omit(part, "attachment", kNotSent));
  return show_file(part, {source.text(), file["media_type"].text(), static_cast<bool>(url)}, name);
}

bool is_document_url(std::string_view url) { return Data(url, "", true).is_document(); }

std::string omit(const Field& part, std::string_view kind, std::string reason) {
  part.warn(fmt::format("is left out, and the response says so: {}", reason));
  return part.attachments().omitted.add({kind, std::move(reason), part.attachments().place});
}

std::string framed(std::string_view kind, std::string_view name, std::string_view text) {
  std::string line(trim(name));
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return fmt::format("[{0}{1}{2}]\n{3}\n[end of {0}]", kind, line.empty() ? "" : ": ", line, trim_right(text));
}

}  // namespace hearth::api
