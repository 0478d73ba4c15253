// How to sample a model where the request does not say. Safe from any thread.
#pragma once

#include "chat/format/format.h"

namespace hearth::chat {

// From the model cards of the families that have this template.
engine::Sampling publishers_sampling(std::string_view template_source, bool thinking);

// The format's recommendation, or where the file names values for its default mode, those.
engine::Sampling default_sampling(const engine::Model& model, const Format& format, bool thinking);

}  // namespace hearth::chat
