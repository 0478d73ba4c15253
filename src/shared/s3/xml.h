// Reads S3's answers, whose XML has text in its leaves and no attribute that matters. Safe from any thread.
#pragma once

#include <functional>
#include <string>

namespace hearth::shared {

// Gets each element as it closes, by a path such as "/Error/Code".
using ElementVisitor = std::function<void(const std::string& path, const std::string& text)>;

// False unless the whole of it is well formed.
bool read_xml(std::string_view xml, const ElementVisitor& visit);

}  // namespace hearth::shared
