#include "models/import/safetensors.h"

#include <ggml.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/units.h"
#include "io/paths.h"
#include "models/io/json.h"

namespace hearth::models {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "safetensors and GGUF are read and written as they lie");

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

struct Header {
  Json tensors;
  uint64_t data_offset;
  int64_t data_bytes;
};

Result<Header> read_header(const io::File& file) {
  const auto size = file.size();
  HEARTH_TRY(size);
  uint64_t length = 0;
  HEARTH_TRY(file.read(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > kMaxHeaderBytes) return fail("{} is not a safetensors file", file.path().string());
  if (length > *size - sizeof length) return fail("{} is truncated", file.path().string());
  std::string text(length, '\0');
  HEARTH_TRY(file.read(sizeof length, std::as_writable_bytes(std::span(text))));
  const uint64_t data_offset = sizeof length + length;
  Header header{io::parse_json<Json>(text), data_offset, static_cast<int64_t>(*size - data_offset)};
  if (!header.tensors.is_object()) return fail("{} has a damaged header", file.path().string());
  return header;
}

int64_t value_bytes(const StoredTensor& tensor) { return tensor.dtype == "F32" || tensor.dtype == "U32" ? 4 : 2; }

Result<> add_tensors(const fs::path& path, StoredTensors& tensors) {
  auto opened = io::File::open(path);
  HEARTH_TRY(opened);
  const auto file = std::make_shared<const io::File>(std::move(*opened));
  const auto header = read_header(*file);
  HEARTH_TRY(header);

  std::multimap<int64_t, int64_t> extents;
  for (const auto& item : header->tensors.items()) {
    if (item.key() == "__metadata__") continue;
    const auto damaged = [&](std::string_view what) {
      return fail("{} is damaged: tensor {} {}", path.string(), printable(item.key()), what);
    };
    const Json& offsets = member(item.value(), "data_offsets");
    const Json& shape = member(item.value(), "shape");
    if (!offsets.is_array() || offsets.size() != 2 || !shape.is_array()) return damaged("has no offsets or no shape");
    const auto begin = count_of(offsets[0]);
    const auto end = count_of(offsets[1]);
    if (!begin || !end || *begin > *end) return damaged("has bad offsets");
    if (*end > header->data_bytes) {
      return fail("{} is truncated: tensor {} ends {} past its end", path.string(), printable(item.key()),
                  format_size(*end - header->data_bytes));
    }

    StoredTensor tensor{file, header->data_offset + *begin, text_of(member(item.value(), "dtype"))};
    int64_t bytes = value_bytes(tensor);
    for (const Json& entry : shape) {
      const auto dim = count_of(entry);
      if (!dim || __builtin_mul_overflow(bytes, *dim, &bytes)) return damaged("has a bad shape");
      tensor.shape.push_back(*dim);
    }
    const bool is_read = tensor.is_float() || tensor.dtype == "U32";
    if (is_read && bytes != *end - *begin) return damaged("has offsets that do not fit its shape");
    if (!tensors.emplace(item.key(), std::move(tensor)).second) return damaged("is also in another file");
    if (*begin < *end) extents.emplace(*begin, *end);
  }
  int64_t covered = 0;
  for (const auto& [begin, end] : extents) {
    if (begin < covered) return fail("{} is damaged: its tensors overlap", path.string());
    covered = end;
  }
  return {};
}

// The whole set of weight files among `names` that MLX would write: one, or numbered shards. Empty if there is none.
std::vector<std::string> conventional_files(std::span<const std::string> names) {
  constexpr std::string_view kFirst = "model-00001-of-";
  const auto has = [&](const std::string& name) { return std::ranges::find(names, name) != names.end(); };
  if (has("model.safetensors")) return {"model.safetensors"};
  for (const std::string& name : names) {
    if (!name.starts_with(kFirst)) continue;
    const std::string ending = name.substr(kFirst.size());
    const auto shard = [&](size_t number) { return fmt::format("model-{:05}-of-{}", number, ending); };
    std::vector<std::string> shards;
    while (has(shard(shards.size() + 1))) shards.push_back(shard(shards.size() + 1));
    if (ending == fmt::format("{:05}.safetensors", shards.size())) return shards;
  }
  return {};
}

}  // namespace

bool StoredTensor::is_float() const { return dtype == "F32" || dtype == "F16" || dtype == "BF16"; }

Result<> StoredTensor::read(int64_t first, std::span<float> values) const {
  const uint64_t at = offset + first * value_bytes(*this);
  if (dtype == "F32") return file->read(at, std::as_writable_bytes(values));
  std::vector<uint16_t> halves(values.size());
  HEARTH_TRY(file->read(at, std::as_writable_bytes(std::span(halves))));
  if (dtype == "F16") {
    ggml_fp16_to_fp32_row(halves.data(), values.data(), std::ssize(values));
  } else {
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::bit_cast<float>(uint32_t{halves[i]} << 16);
  }
  return {};
}

Result<std::vector<std::string>> weight_files(const fs::path& folder, std::span<const std::string> available) {
  const fs::path path = folder / "model.safetensors.index.json";
  if (!io::is_file(path)) return std::vector<std::string>{"model.safetensors"};
  const auto index = read_json_object(path);
  HEARTH_TRY(index);
  std::set<std::string> names;
  for (const Json& entry : member(*index, "weight_map")) {
    const std::string name = text_of(entry);
    if (!name.ends_with(".safetensors") || name.find('/') != std::string::npos || name != printable(name)) {
      return fail("{} names '{}', which is not a weight file beside it", path.string(), printable(name));
    }
    names.insert(name);
  }
  if (names.empty()) return fail("{} names no weight files", path.string());
  // MLX finds its files by their names, so a repository can carry the index of the checkpoint that it was made from.
  if (std::ranges::none_of(available, [&](const std::string& name) { return names.contains(name); })) {
    if (auto files = conventional_files(available); !files.empty()) return files;
  }
  return std::vector(names.begin(), names.end());
}

Result<std::vector<std::string>> weight_files(const fs::path& folder) {
  return weight_files(folder, io::list_files(folder));
}

Result<StoredTensors> open_safetensors(const fs::path& folder) {
  const auto names = weight_files(folder);
  HEARTH_TRY(names);
  StoredTensors tensors;
  for (const std::string& name : *names) HEARTH_TRY(add_tensors(folder / name, tensors));
  return tensors;
}

}  // namespace hearth::models
