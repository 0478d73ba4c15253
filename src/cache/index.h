// Entries describe themselves in their files' labels, and the tree is rebuilt from those alone.
// For the holder of the CacheCore's lock.
#pragma once

#include "cache/tree.h"
#include "store/store.h"

namespace hearth::cache {

Bytes label_of(const Entry& entry);

// What a label says of a file that is in no tree. Safe from any thread.
struct Extent {
  Range tokens;       // for a snapshot it is empty, at its position
  Hash conversation;  // that saved it, or zero
};
Extent extent_of(const store::Listed& file);

// Sets an entry's sizes in memory and on disk.
void set_size(Entry& entry, uint64_t bytes);

// Adds files to the tree, which may already have some of them. Returns those that have no place in it.
std::vector<store::Listed*> add_files(Tree& tree, std::vector<store::Listed>& files);

// A snapshot as it travels between stores: its segments from the root down, and then itself.
using Chain = std::vector<store::Listed>;

Chain chain_to(Snapshot& snapshot);
// The position of its snapshot, if the chain is whole and lies along `tokens`. Otherwise zero. Safe from any thread.
size_t reach_of(Chain chain, const Hash& identity, TokenSpan tokens);

}  // namespace hearth::cache
