// Converts a checkpoint. The input is config.json, a NUL, tokenizer.json, a NUL, and model.safetensors.

#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "base/log.h"
#include "models/import/config.h"
#include "models/import/tensors.h"
#include "models/import/tokenizer.h"

namespace hearth::models {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  fs::path folder = fs::temp_directory_path() / fmt::format("hearth-safetensors-fuzz-{}", getpid());

  Scratch() { fs::create_directories(folder); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }
};

Result<> convert(const fs::path& folder) {
  const auto stored = open_safetensors(folder);
  auto config = read_config(folder);
  HEARTH_TRY(config);
  const Quantisation quantisation =
      config->mlx_bits > 0 ? mlx_quantisation(config->mlx_bits) : default_quantisation(config->model);
  static_cast<void>(quantisation.bytes_of(config->model));
  HEARTH_TRY(stored);
  config->model.has_mtp = has_mtp_head(config->model, *stored);
  GgufWriter writer;
  add_architecture(writer, config->model);
  HEARTH_TRY(add_imported_tensors(writer, config->model, *stored, quantisation));
  const auto vocabulary = read_tokenizer(folder, config->model.vocabulary);
  HEARTH_TRY(vocabulary);
  add_vocabulary(writer, *vocabulary);
  return writer.write(folder / "out.gguf");
}

}  // namespace
}  // namespace hearth::models

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const hearth::models::Scratch scratch;
  hearth::log::set_level(hearth::log::Level::error);
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  for (const char* name : {"config.json", "tokenizer.json"}) {
    const std::string_view text = rest.substr(0, rest.find('\0'));
    std::ofstream(scratch.folder / name, std::ios::binary) << text;
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
  }
  std::ofstream(scratch.folder / "model.safetensors", std::ios::binary) << rest;
  static_cast<void>(hearth::models::convert(scratch.folder));
  return 0;
}
