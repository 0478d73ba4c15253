#pragma once

#include "base/log.h"
#include "engine/model.h"
#include "models/synthetic.h"
#include "support/must.h"
#include "support/temp_dir.h"

namespace hearth::test {

// That of the tiny model, which is loaded once.
inline const engine::Vocabulary& vocabulary() {
  static const auto model = [] {
    log::set_level(log::Level::error);
    const TempDir dir;
    const auto file = dir.path() / "tiny.gguf";
    must(models::write_synthetic("tiny", file));
    return must(engine::Model::load({&file, 1}, {.gpu_layers = 0}));
  }();
  return model->vocabulary();
}

}  // namespace hearth::test
