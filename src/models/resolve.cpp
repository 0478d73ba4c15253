#include "models/resolve.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/log.h"
#include "models/aliases.h"
#include "models/gguf/names.h"
#include "models/hub/cache.h"
#include "models/import/convert.h"
#include "models/import/safetensors.h"
#include "models/io/file.h"
#include "models/selection.h"

namespace hearth::models {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

Result<> check_magic(const fs::path& path) {
  const auto file = File::open(path);
  HEARTH_TRY(file);
  std::array<char, 4> magic{};
  if (file->read(0, std::as_writable_bytes(std::span(magic))) && magic == std::array{'G', 'G', 'U', 'F'}) return {};
  return fail("{} is not a GGUF file{}", path.string(),
              path.extension() == ".safetensors" ? "; name its folder instead" : "");
}

// The GGUF files of a selection that is all on disk.
Result<Paths> gguf_files(const Checkpoint& place, const Selection& selection, std::string_view quant) {
  if (!selection.is_gguf) return converted_gguf(place, quant).map([](const fs::path& path) { return Paths{path}; });
  Paths paths;
  for (const std::string& name : selection.files) {
    paths.push_back(place.folder / name);
    HEARTH_TRY(check_magic(paths.back()));
  }
  return paths;
}

Result<Paths> from_file(const std::string& path) {
  const Selection shards{true, shard_names(path)};
  for (const std::string& shard : shards.files) {
    if (!is_file(shard)) return fail("{} is split, and the shard {} is missing", gguf_stem(path), shard);
  }
  return gguf_files({}, shards, "");
}

Result<Paths> from_folder(const fs::path& folder, std::string_view quant) {
  const auto selection = select_model(list_files(folder), quant);
  if (!selection) return fail("{} {}", folder.string(), selection.error().message);
  return gguf_files({folder, folder.filename().string(), folder.string()}, *selection, quant);
}

Checkpoint hub_checkpoint(const std::string& repo, const fs::path& folder) {
  return {folder, repo.substr(repo.find('/') + 1), repo};
}

// What the hub would be asked for, if the snapshot has all of it.
std::optional<Selection> select_cached(const Snapshot& snapshot, std::string_view quant) {
  const bool is_listed = !snapshot.listed.empty();
  const auto selection = select_model(snapshot.known(), quant);
  if (!selection) return std::nullopt;
  std::vector<std::string> needed = selection->files;
  if (selection->is_gguf) {
    // Whichever quantisation another tool happened to fetch need not be the repository's default.
    if (!is_listed && quant.empty() && quant_of(needed[0]) != kDefaultQuant) return std::nullopt;
  } else {
    const auto weights = weight_files(snapshot.folder);
    if (!weights) return std::nullopt;
    needed.insert(needed.end(), weights->begin(), weights->end());
    // A tool that loaded only the weights leaves out the chat template.
    if (!is_listed) needed.emplace_back("tokenizer_config.json");
  }
  for (const std::string& name : needed) {
    if (std::ranges::find(snapshot.present, name) == snapshot.present.end()) return std::nullopt;
  }
  return *selection;
}

Result<std::vector<HubFile>> files_named(const Revision& revision, std::span<const std::string> names) {
  std::vector<HubFile> files;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(revision.files, name, &HubFile::path);
    if (found == revision.files.end()) return fail("{} is missing", name);
    files.push_back(*found);
  }
  return files;
}

struct Offer {
  Revision revision;
  std::vector<std::string> names;  // Of all its files.
  Selection selection;
};

Result<Offer> find_offer(const std::string& repo, std::string_view quant) {
  const auto revision = latest_revision(repo);
  HEARTH_TRY(revision);
  std::vector<std::string> names(revision->files.size());
  std::ranges::transform(revision->files, names.begin(), &HubFile::path);
  const auto selection = select_model(names, quant);
  HEARTH_TRY(selection);
  HEARTH_TRY(check_access(*revision, files_named(*revision, selection->files)->front()));
  return Offer{*revision, names, *selection};
}

Result<fs::path> fetch_offer(const Offer& offer, std::string_view quant) {
  const Revision& revision = offer.revision;
  auto folder = fetch_into_cache(revision, *files_named(revision, offer.selection.files));
  if (!folder || offer.selection.is_gguf) return folder;

  // A model that cannot be converted, or has no room, is refused before its weights are fetched.
  const auto converted = forecast_conversion(hub_checkpoint(revision.repo, *folder), quant);
  HEARTH_TRY(converted);
  const auto weights = weight_files(*folder, offer.names).and_then([&](const std::vector<std::string>& names) {
    return files_named(revision, names);
  });
  HEARTH_TRY(weights);
  const uint64_t download = on_same_disk(*folder, converted_dir()) ? bytes_to_fetch(revision, *weights) : 0;
  if (const auto room = require_space(converted_dir(), download + *converted); !room) {
    return fail("{}, counting the download and its conversion", room.error().message);
  }
  return fetch_into_cache(revision, *weights);
}

// For a user who is offline, and has another quantisation than the one asked for.
std::string on_disk_hint(const std::string& repo) {
  for (const Snapshot& snapshot : cached_snapshots(repo)) {
    const auto other = select_model(snapshot.present, "");
    if (other && other->is_gguf) return fmt::format(" ({} is on disk)", other->files[0]);
  }
  return "";
}

Result<Paths> from_hub(const Alias& model, std::string_view asked) {
  for (const auto& [repo, quant] : model.to_look_for(asked)) {
    for (const Snapshot& snapshot : cached_snapshots(repo)) {
      const auto selection = select_cached(snapshot, quant);
      if (selection) return gguf_files(hub_checkpoint(repo, snapshot.folder), *selection, quant);
    }
  }
  if (const std::string gguf = ready_made_gguf(model.name); !gguf.empty()) {
    log::warn("{} is not on disk. It takes twice its size to download and convert; {} is ready to serve", model.name,
              gguf);
  }
  std::vector<std::string> reasons;
  for (const auto& [repo, quant] : model.to_fetch(asked)) {
    const auto offer = find_offer(repo, quant);
    if (!offer) {
      reasons.push_back(fmt::format("{} {}{}", repo, offer.error().message, on_disk_hint(repo)));
      continue;
    }
    if (!reasons.empty()) log::warn("{}; using {}", reasons.back(), repo);
    // A download that broke is to be resumed, not replaced by a larger one from the next source.
    const auto folder = fetch_offer(*offer, quant);
    if (!folder) return fail("{}: {}", repo, folder.error().message);
    return gguf_files(hub_checkpoint(repo, *folder), offer->selection, quant);
  }
  if (model.name == model.repos[0]) return fail("{}", reasons[0]);
  return fail("cannot get {}: {}", model.name, fmt::join(reasons, "; "));
}

Result<ModelFiles> named(std::string name, Result<Paths> files) {
  HEARTH_TRY(files);
  return ModelFiles{std::move(name), std::move(*files)};
}

}  // namespace

Result<ModelFiles> resolve(std::string_view model) {
  std::error_code absent;
  const size_t colon = fs::exists(model, absent) ? std::string_view::npos : model.rfind(':');
  const std::string name(model.substr(0, colon));
  const std::string_view quant = colon == std::string_view::npos ? "" : model.substr(colon + 1);

  if (is_file(name)) {
    if (!quant.empty()) return fail("{} is a file, so it cannot take ':{}'", name, quant);
    return named(gguf_stem(name), from_file(name));
  }
  if (const fs::path folder = fs::canonical(name, absent); fs::is_directory(folder, absent)) {
    return named(folder.filename().string(), from_folder(folder, quant));
  }
  if (const Alias* alias = find_alias(name)) return named(std::string(model), from_hub(*alias, quant));
  if (is_repo_name(name) && !name.ends_with(".gguf")) return named(std::string(model), from_hub({name, {name}}, quant));
  if (name.find('/') != std::string::npos || name.ends_with(".gguf"))
    return fail("there is no file or folder {}", name);

  std::vector<std::string> known;
  for (const Alias& alias : aliases()) {
    if (alias.quant.empty()) known.push_back(alias.name);
  }
  return fail("unknown model '{}': give a path, owner/repo[:QUANT], or one of {} (`hearth models` lists more)", model,
              fmt::join(known, ", "));
}

}  // namespace hearth::models
