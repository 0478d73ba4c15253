// Maps a checkpoint's tensors to a GGUF's. For one thread at a time.
#pragma once

#include "base/result.h"
#include "models/gguf/architecture.h"
#include "models/gguf/writer.h"
#include "models/import/quantisation.h"
#include "models/import/safetensors.h"

namespace hearth::models {

// Whether the checkpoint has a whole multi-token-prediction head of the shape that libllama runs. The model works
// without one, so any other is only warned of.
bool has_mtp_head(const Architecture& model, const StoredTensors& stored);

// Gives `writer` each tensor of the model, renamed, rearranged and quantised from the publisher's. No weights are
// read until it writes, so `stored` must last that long. Fails if a stored tensor is missing, has the wrong shape, or
// would be left out.
Result<> add_imported_tensors(GgufWriter& writer, Architecture model, const StoredTensors& stored,
                              const Quantisation& quantisation);

}  // namespace hearth::models
