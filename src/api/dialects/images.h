// Reads the images of a request, in the form of any of the APIs. For the request's thread.
#pragma once

#include "api/json/field.h"

namespace hearth::api {

// Returns the text that stands for the part in its message: a reference to the image, or else a placeholder.
std::string read_image(const Field& part);

}  // namespace hearth::api
