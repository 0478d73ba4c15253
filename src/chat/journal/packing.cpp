// The Journal's part in moving a conversation between machines.
#include "chat/journal/journal.h"
#include "chat/journal/migration.h"

namespace hearth::chat {
namespace {

using Handle = JournalFiles::Handle;

// The tree that an exchange is in, oldest first. Where the journal has lost a link, it is the whole conversation.
std::vector<Handle> tree_of(const JournalFiles& files, Handle root) {
  for (size_t steps = 0; steps < files.size(); ++steps) {
    const auto parent = files.find(root->exchange()->parent);
    if (!parent || (*parent)->exchange() == nullptr) break;
    root = *parent;
  }
  std::vector<Handle> tree = {root};
  if (root->exchange()->parent != Hash()) {
    for (const auto& [file, index] : files.find(By::conversation, root->exchange()->conversation)) {
      if (file != root && file->exchange() != nullptr) tree.push_back(file);
    }
  } else {
    for (size_t next = 0; next < tree.size(); ++next) {
      for (const auto& [child, index] : files.find(By::parent, tree[next]->id)) tree.push_back(child);
    }
  }
  std::ranges::sort(tree, {}, &JournalFiles::File::sequence);
  return tree;
}

size_t sampled_tokens(const Exchange* exchange) {
  return exchange != nullptr && exchange->reply ? exchange->reply->sampled().size() : 0;
}

}  // namespace

std::vector<Bytes> Journal::pack(const Hash& exchange) const {
  std::vector<std::shared_ptr<const Entry>> entries;
  SharedText shared;
  {
    const std::lock_guard lock(mutex_);
    const auto file = files_.find(exchange);
    if (!file || (*file)->exchange() == nullptr) return {};
    const Exchange& last = *(*file)->exchange();
    std::unordered_set<Hash> own;
    for (const Handle& each : tree_of(files_, *file)) {
      entries.push_back(each->entry);
      own.insert(each->id);
    }
    const auto is_own = [&](const JournalFiles::Place& place) { return own.contains(place.file->id); };
    shared.conversation = last.conversation;
    for (const Hash& hash : {last.briefing.preamble, last.briefing.told}) {
      const std::span places = files_.find(By::preamble, hash);
      if (places.empty() || std::ranges::any_of(places, is_own)) continue;
      shared.preambles.push_back(preambles_of(*places[0].file->entry)[places[0].index]);
    }
    std::unordered_set<Hash> passed;
    for (Hash key = last.key; !files_.find(By::turn, key).empty() && passed.insert(key).second;) {
      const std::span places = files_.find(By::turn, key);
      const RecordedTurn turn = turn_at(places[0]);
      if (turn->shared && std::ranges::none_of(places, is_own)) shared.turns.push_back(*turn.turn);
      key = turn->origin.parent;
    }
  }
  std::vector<Bytes> packed;
  if (shared.turns.size() + shared.preambles.size() > 0) packed.push_back(encode_entry(std::move(shared)));
  for (const auto& entry : entries) packed.push_back(encode_entry(*entry));
  return packed;
}

std::vector<Bytes> Journal::pack_thread(const Hash& thread) const {
  std::unique_lock lock(mutex_);
  const std::optional<Thread> found = thread_of(thread);
  lock.unlock();
  return found ? found->pack() : std::vector<Bytes>();
}

bool Journal::unpack(std::span<const Bytes> packed) {
  std::vector<store::Listed> listed;
  for (const Bytes& bytes : packed) {
    listed.push_back(
        {{store::Kind::journal, hash_bytes(bytes)}, ByteWriter().put(uint64_t{listed.size()}).raw(bytes).bytes()});
  }
  ReadFiles read = read_journal_files(listed);
  std::ranges::sort(read.files, {}, &JournalFiles::File::sequence);
  const std::lock_guard lock(mutex_);
  bool is_news = false;
  for (const JournalFiles::File& file : read.files) {
    // A reply may have been published while it was still being written.
    const auto known = files_.find(file.id);
    if (known && sampled_tokens((*known)->exchange()) >= sampled_tokens(file.exchange())) continue;
    files_.add(*file.entry);
    is_news = true;
  }
  return is_news;
}

}  // namespace hearth::chat
