#include "store/sealing.h"

#include "store/sealed_file_system.h"

namespace hearth::store {
namespace {

// A folder that cannot be listed is left to the Store, which warns of it.
std::vector<std::string> names_in(const Options& options) {
  return options.file_system->list_names(folder_of(options)).value_or(std::vector<std::string>());
}

Result<> check_key(const Options& options, std::span<const std::string> names) {
  if (std::ranges::none_of(names, io::Seal::is_sealed)) return {};
  const std::string folder = folder_of(options).string();
  if (!options.seal) return fail("{} is sealed; give its key with --cache-key-file. Nothing was changed.", folder);
  if (std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(options.seal->suffix()); }))
    return {};
  return fail("{} is sealed with another key than that of --cache-key-file. Nothing was changed.", folder);
}

// The sealed file is durable before the plain one goes.
Io<> seal_file(io::FileSystem& plain, io::FileSystem& sealed, const Path& folder, const io::FileInfo& file) {
  Buffer contents(file.size);
  HEARTH_TRY(plain.read(folder / file.name, 0, contents.span()));
  const Path partial = folder / Name::parse_with_suffix(file.name)->file_name().append(kPartial);
  const ByteSpan bytes = contents.span();
  HEARTH_TRY(sealed.write(partial, {&bytes, 1}));
  HEARTH_TRY(sealed.set_modified(partial, file.modified));
  HEARTH_TRY(io::publish(sealed, partial, folder / file.name));
  HEARTH_TRY(plain.sync(folder));
  return plain.remove(folder / file.name);
}

}  // namespace

Result<> check_seal(const Options& options) {
  if (options.capacity == 0) return {};
  const std::vector<std::string> names = names_in(options);
  HEARTH_TRY(check_key(options, names));
  const auto is_plain = [](const std::string& name) { return Name::parse_with_suffix(name).has_value(); };
  if (!options.seal || std::ranges::none_of(names, is_plain)) return {};
  return fail(
      "{} has files that are not sealed; run `hearth cache seal` with this --cache-key-file. Nothing was changed.",
      folder_of(options).string());
}

Result<size_t> seal_store(Options options) {
  if (!options.seal) return fail("give the key to seal it with, as --cache-key-file FILE");
  HEARTH_TRY(check_key(options, names_in(options)));
  io::FileSystem& plain = *options.file_system;
  const auto sealed = seal_file_system(plain, std::exchange(options.seal, nullptr));
  // It holds the lock, and completes what a kill has left partial.
  options.read_only = true;
  Store store(options);
  HEARTH_TRY(store.acquire());
  const Path& folder = store.folder();
  const auto files = plain.list(folder);
  if (!files) return fail("cannot list {}: {}", folder.string(), files.error().message());
  size_t count = 0;
  for (const io::FileInfo& file : *files) {
    if (!Name::parse_with_suffix(file.name)) continue;
    if (const Io<> done = seal_file(plain, *sealed, folder, file); !done) {
      return fail("cannot seal {}: {}", (folder / file.name).string(), done.error().message());
    }
    ++count;
  }
  if (const Io<> done = plain.sync(folder); !done)
    return fail("cannot sync {}: {}", folder.string(), done.error().message());
  return count;
}

}  // namespace hearth::store
