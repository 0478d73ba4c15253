// Reads the journal's files, of any release, as today's entries. Only migration.cpp knows the earlier format. Safe from
// any thread.
#pragma once

#include "chat/journal/files.h"

namespace hearth::chat {

struct ReadFiles {
  // One that was migrated names the files that it replaces. Its `cost` is the size of its entry.
  std::vector<JournalFiles::File> files;
  // Those that cannot be read, and those whose migration ended before they could be removed.
  std::vector<Hash> useless;
};

// Any part of the old files may have been migrated and removed already: the rest then gives the same entries.
ReadFiles read_journal_files(std::span<const store::Listed> listed);

}  // namespace hearth::chat
