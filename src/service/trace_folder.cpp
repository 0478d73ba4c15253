#include "service/trace_folder.h"

#include <algorithm>
#include <functional>

#include "base/log.h"
#include "base/units.h"
#include "io/paths.h"

namespace hearth::service {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTraceEnd = ".trace.json";
constexpr const char* kTraceLinks = "hearth-traces";
constexpr const char* kTraceNotice = R"(Hearth's --trace writes this folder. Read a file before you share it.

Each TIME.ID.CONVERSATION.trace.json is one request, in plain text, even where the cache is encrypted:
  request    its body as it came, with every message, picture and file
  headers    those that bear on the prompt; never a key or a cookie
  choices    for each reply: the prompt as the model read it, the model's raw output, and the turn's report
  status, response    what the client got; absent while the request runs, or if the server died first

The oldest files go when the folder reaches --trace-size. Deleting a conversation removes its files, and all that belong
to no conversation. Clearing the cache removes them all.
)";

std::vector<io::Path> entries_of(const io::Path& folder) {
  std::error_code absent;
  std::vector<io::Path> paths(fs::directory_iterator(folder, absent), {});
  std::ranges::sort(paths);
  return paths;
}

std::vector<io::Path> traces_in(const io::Path& folder) {
  std::vector<io::Path> paths = entries_of(folder);
  std::erase_if(paths, [](const io::Path& path) { return !path.native().ends_with(kTraceEnd); });
  return paths;
}

Hash conversation_of(const io::Path& trace) {
  const std::string dotted = trace.stem().stem().extension();
  return Hash::from_hex(std::string_view(dotted).substr(dotted.empty() ? 0 : 1)).value_or(Hash());
}

Result<> write_private(const io::Path& path, std::string_view text) {
  return io::File::create(path, io::Access::owner).and_then([&](const io::File& file) {
    return file.write(0, std::as_bytes(std::span(text)));
  });
}

Result<> make_private_folder(const io::Path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return error ? fail("cannot make {}: {}", folder.string(), error.message()) : Result<>();
}

Result<> erase_traces_if(const io::Path& cache_dir, const std::function<bool(const Hash&)>& chosen) {
  for (const io::Path& link : entries_of(cache_dir / kTraceLinks)) {
    for (const io::Path& trace : traces_in(link)) {
      std::error_code error;
      if (chosen(conversation_of(trace))) fs::remove(trace, error);
      if (error) return fail("the trace {} could not be removed: {}", trace.string(), error.message());
    }
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<TraceFolder>> TraceFolder::open(const io::Path& folder, uint64_t most_bytes,
                                                       const io::Path& cache_dir) {
  HEARTH_TRY(make_private_folder(folder));
  HEARTH_TRY(write_private(folder / "README-trace.txt", kTraceNotice));
  HEARTH_TRY(make_private_folder(cache_dir / kTraceLinks));
  std::error_code error;
  const io::Path whole = fs::canonical(folder, error);
  const io::Path link = cache_dir / kTraceLinks / Hasher().add(whole.native()).digest().hex();
  if (!error) fs::create_directory_symlink(whole, link, error);
  if (error && error != std::errc::file_exists) return fail("cannot make {}: {}", link.string(), error.message());

  std::shared_ptr<TraceFolder> made(new TraceFolder(whole, most_bytes));
  for (const io::Path& trace : traces_in(whole)) {
    made->bytes_ += made->files_.emplace_back(File{trace, io::size_or_zero(trace)}).bytes;
  }
  log::warn("--trace writes every request, prompt and reply in plain text to {}, up to {}", whole.string(),
            format_size(most_bytes));
  return made;
}

io::Path TraceFolder::write(std::string_view stem, const Hash& conversation, std::string_view text) {
  io::Path path =
      folder_ / fmt::format("{}.{}{}", stem, conversation == Hash() ? "none" : conversation.hex(), kTraceEnd);
  const std::lock_guard lock(mutex_);
  std::error_code ignored;
  for (; text.size() <= most_bytes_ && bytes_ + text.size() > most_bytes_; files_.pop_front()) {
    fs::remove(files_.front().path, ignored);
    bytes_ -= files_.front().bytes;
  }
  const Result<> written =
      text.size() <= most_bytes_ ? write_private(path, text) : fail("it is larger than --trace-size");
  if (written) {
    bytes_ += files_.emplace_back(File{path, text.size()}).bytes;
    return path;
  }
  fs::remove(path, ignored);
  if (!std::exchange(has_warned_, true)) log::warn("a request was not traced: {}", written.error().message);
  return {};
}

void TraceFolder::remove(const io::Path& file) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(files_.rbegin(), files_.rend(), [&](const File& one) { return one.path == file; });
  if (found == files_.rend()) return;
  std::error_code ignored;
  fs::remove(file, ignored);
  bytes_ -= found->bytes;
  files_.erase(std::prev(found.base()));
}

Result<> erase_traces(const io::Path& cache_dir, const std::unordered_set<Hash>& conversations) {
  return erase_traces_if(cache_dir, [&](const Hash& id) { return id == Hash() || conversations.contains(id); });
}

Result<> erase_all_traces(const io::Path& cache_dir) {
  return erase_traces_if(cache_dir, [](const Hash& /*id*/) { return true; });
}

void erase_left_traces(const store::Store& store, const chat::Journal& journal) {
  if (journal.deleted_exchanges().empty()) return;
  const Result<> erased = erase_traces(store.options().cache_dir, journal.claims().deleted);
  if (!erased) log::warn("a conversation was deleted, but {}", erased.error().message);
}

}  // namespace hearth::service
