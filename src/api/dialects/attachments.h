// Reads the images and files of a request, in the form of any of the APIs. For the request's thread.
//
// Each function returns the text that stands for the part in its message: a file's own text, a reference to an image,
// or a placeholder.
#pragma once

#include "api/json/field.h"

namespace hearth::api {

std::string read_image(const Field& part);
// A string of base64, as in Ollama's `images`.
std::string read_bare_image(const Field& base64);
// A `file`, an `input_file`, or a `document` that is not given as text.
std::string read_file(const Field& part);

// Whether a data URL says that it holds a PDF or a text. Some clients send every attachment as an image.
bool is_document_url(std::string_view url);

// For a part that the model is not shown. The response and the log tell of it too.
std::string omit(const Field& part, std::string_view kind, std::string reason);

// Marks where a document begins and ends, so that it is not taken for the sender's own words.
std::string framed(std::string_view kind, std::string_view name, std::string_view text);

}  // namespace hearth::api
