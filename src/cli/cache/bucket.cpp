#include "cli/cache/bucket.h"

#include <set>

#include "cli/terminal/inert_text.h"
#include "shared/sealing.h"
#include "shared/upkeep.h"

namespace hearth::cli {
namespace {

void list_bucket(const shared::Inventory& inventory, const std::string& name) {
  struct Row {
    const shared::Inventory::Entry* newest = nullptr;
    std::string person;
    uint64_t tokens = 0;
    uint64_t bytes = 0;
    std::set<std::string> state;
  };
  std::map<Hash, Row> rows;
  std::vector<const Row*> in_order;
  for (const shared::Inventory::Entry& entry : inventory.manifests) {
    if (entry.conversation == Hash()) continue;
    Row& row = rows[entry.conversation];
    if (row.newest == nullptr) in_order.push_back(&(row = {&entry}));
    if (row.person.empty()) row.person = entry.person;
    row.tokens = std::max(row.tokens, entry.tokens);
    row.bytes += entry.object.bytes;
    for (const auto& [key, extent, needed_end] : entry.state) {
      if (inventory.state.contains(key) && row.state.insert(key).second) row.bytes += inventory.state.at(key).bytes;
    }
  }
  constexpr std::string_view kRow = "{:<8}  {:<12}  {:>7}  {:>10}  {}\n";
  if (!rows.empty()) fmt::print(kRow, "ID", "PERSON", "TOKENS", "SIZE", "PUBLISHED");
  for (const Row* row : in_order) {
    const shared::Inventory::Entry& newest = *row->newest;
    fmt::print(kRow, newest.conversation.hex().substr(0, 8), row->person.empty() ? "-" : inert_line(row->person),
               row->tokens, format_size(row->bytes), format_age(unix_now() - newest.object.modified));
  }
  fmt::print("{} conversations, {} objects; {} in {}\n", rows.size(),
             inventory.manifests.size() + inventory.state.size() + inventory.notices.size(),
             format_size(inventory.bytes()), name);
}

}  // namespace

Result<> tend_bucket(CacheAction action, const shared::Address& address, const store::Options& limits) {
  const auto failed = [&](const shared::S3Error& trouble) { return fail("{}: {}", address.name, trouble.message); };
  if (action == CacheAction::seal) {
    if (!limits.seal) return fail("give the key to seal it with, as --cache-key-file FILE");
    const auto sealed = shared::seal_bucket(address, limits.seal);
    if (!sealed) return failed(sealed.error());
    fmt::print("sealed {} objects in {}\n", *sealed, address.name);
    return {};
  }
  const auto mismatch = shared::find_seal_mismatch(address, limits.seal.get(), {});
  if (!mismatch) return failed(mismatch.error());
  if (*mismatch) return fail("{}: {}", address.name, **mismatch);
  const auto opened = shared::open_bucket(address, limits.seal);
  shared::Bucket& bucket = *opened;
  const auto inventory = shared::Inventory::take(bucket, {}, {});
  if (!inventory) return failed(inventory.error());
  if (action == CacheAction::ls) {
    list_bucket(*inventory, address.name);
  } else if (action == CacheAction::verify) {
    const auto removed = shared::verify(bucket, *inventory);
    if (!removed) return failed(removed.error());
    if (*removed > 0) return fail("found {} damaged or incomplete objects, and removed them", *removed);
    fmt::print("all {} objects are sound\n", inventory->manifests.size() + inventory->state.size());
  } else {
    const UnixTime since = action == CacheAction::clear ? INT64_MAX
                           : limits.expiry > 0          ? unix_now() - limits.expiry
                                                        : 0;
    const auto removed = shared::prune(bucket, *inventory, since, limits.capacity);
    if (!removed) return failed(removed.error());
    const auto unmarked =
        action == CacheAction::clear && limits.seal ? shared::unmark_sealed(address) : shared::Attempt<>();
    if (!unmarked) return failed(unmarked.error());
    fmt::print("removed {}; {} left in {}\n", format_size(*removed), format_size(inventory->bytes() - *removed),
               address.name);
  }
  return {};
}

}  // namespace hearth::cli
