// The files of the web page, which are built into the program. Safe from any thread.
#pragma once

#include <optional>
#include <string_view>

namespace hearth::api {

// Both views are constants.
struct PageFile {
  std::string_view content_type;
  std::string_view body;
};

// The embedded file at a URL's path: the page itself at "/", and the files of src/api/page/ at "/page/NAME".
std::optional<PageFile> page_file(std::string_view path);

}  // namespace hearth::api
