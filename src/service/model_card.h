// What a model's files say of it, read without its weights. Safe from any thread.
#pragma once

#include "base/model_kind.h"
#include "service/options.h"

namespace hearth::service {

struct ModelCard {
  static Result<ModelCard> read(const Options& options, ModelKind kind);

  std::string architecture;
  uint64_t parameters = 0;
  std::string type;  // of most of its weights, such as "Q4_K"
  uint64_t file_bytes = 0;
  UnixTime modified = 0;
  size_t trained_context = 0;
  size_t width = 0;
  std::string chat_template;
  bool has_tools = false;
  bool reasons = false;
  bool infills = false;
  bool has_projector = false;
};

}  // namespace hearth::service
