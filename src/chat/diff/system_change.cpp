#include "chat/diff/system_change.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/diff/listings.h"

namespace hearth::chat {
namespace {

// A list of up to this size is given whole even if it has only grown, which shows the order of a log.
constexpr size_t kShortListing = 1024;
constexpr size_t kLongestSecretHeading = 80;

size_t bytes_of(std::span<const std::string_view> lines) {
  size_t bytes = 0;
  for (const std::string_view line : lines) bytes += line.size();
  return bytes;
}

std::vector<std::string_view> entries_beyond(const Listing& listing, const Listing& other) {
  const std::unordered_set<std::string_view> known(other.entries.begin(), other.entries.end());
  std::vector<std::string_view> entries = listing.entries;
  std::erase_if(entries, [&](std::string_view entry) { return known.contains(entry); });
  return entries;
}

// A list whose heading has gone needs no mention here, since the heading is a line of prose.
void compare_listings(std::vector<Listing> before, const std::vector<Listing>& now, SystemChange& change) {
  for (const Listing& is : now) {
    Listing was;
    if (const auto same = std::ranges::find(before, is.heading, &Listing::heading); same != before.end()) {
      was = std::exchange(*same, {});
    }
    if (was.entries == is.entries) continue;
    const std::vector<std::string_view> gained = entries_beyond(is, was);
    const std::vector<std::string_view> lost = entries_beyond(was, is);
    const bool is_whole = gained.empty() || !lost.empty() || bytes_of(was.entries) <= kShortListing;
    const std::vector<std::string_view>& stated = is_whole ? is.entries : gained;
    change.listings.push_back({std::string(is.heading), {stated.begin(), stated.end()}, is_whole});
    change.entries += std::max<size_t>(gained.size() + lost.size(), 1);
    change.entry_bytes += bytes_of(gained) + bytes_of(lost) + 1;
  }
}

}  // namespace

SystemChange compare_system(std::span<const std::string> before, std::span<const std::string> now) {
  SystemChange change;
  if (std::ranges::equal(before, now)) return change;
  const HarmlessIds harmless(before);
  for (size_t i = 0; i < now.size(); ++i) {
    if (before[i] == now[i]) continue;
    SplitText was = split_listings(before[i]);
    const SplitText is = split_listings(now[i]);
    compare(was.prose, is.prose, change.prose, [&](std::string_view line) { return harmless.in(line); });
    compare_listings(std::move(was.listings), is.listings, change);
  }
  return change;
}

HarmlessIds::HarmlessIds(std::span<const std::string> system) {
  for (const std::string& text : system) {
    size_t under = 0;  // the lines since such a heading, itself included; zero when there is none
    for (const std::string_view line : split_lines(text)) {
      const std::string_view words = trim(line);
      if (words.empty()) {
        under = under == 1 ? 1 : 0;
        continue;
      }
      const bool is_heading = words.ends_with(':') || words.ends_with('{') || words.ends_with('[') ||
                              words.starts_with('#') || words.starts_with('[') ||
                              (words.starts_with('<') && !words.starts_with("</"));
      if (under > 0) among_secrets_.insert(line);
      under = is_heading && words.size() <= kLongestSecretHeading && mentions_secret(words) ? 1
              : under > 0                                                                   ? under + 1
                                                                                            : 0;
    }
  }
}

}  // namespace hearth::chat
