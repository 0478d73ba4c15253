#include "shared/s3/xml.h"

#include <expat.h>

#include <memory>

namespace hearth::shared {

bool read_xml(std::string_view xml, const ElementVisitor& visit) {
  struct Place {
    const ElementVisitor& visit;
    std::string path;
    std::string text;
  } place{visit};
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(XML_ParserCreate(nullptr), XML_ParserFree);
  if (!parser) return false;
  XML_SetUserData(parser.get(), &place);
  XML_SetElementHandler(
      parser.get(),
      [](void* data, const char* name, const char** /*attributes*/) {
        Place& at = *static_cast<Place*>(data);
        at.path.append("/").append(name);
        at.text.clear();
      },
      [](void* data, const char* /*name*/) {
        Place& at = *static_cast<Place*>(data);
        at.visit(at.path, at.text);
        at.path.resize(at.path.rfind('/'));
      });
  XML_SetCharacterDataHandler(
      parser.get(), [](void* data, const char* text, int size) { static_cast<Place*>(data)->text.append(text, size); });
  return XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), /*isFinal=*/1) == XML_STATUS_OK;
}

}  // namespace hearth::shared
