#include "api/page.h"

namespace hearth::api {
namespace {

using namespace std::string_view_literals;

struct Entry {
  std::string_view path;
  PageFile file;
};

constexpr Entry kEntries[] = {
#include "page_files.inc"
};

}  // namespace

std::optional<PageFile> page_file(std::string_view path) {
  if (path == "/") path = "/page/index.html";
  for (const Entry& entry : kEntries) {
    if (entry.path == path) return entry.file;
  }
  return std::nullopt;
}

}  // namespace hearth::api
