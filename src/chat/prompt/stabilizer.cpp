#include "chat/prompt/stabilizer.h"

#include <map>
#include <utility>

#include "chat/prompt/text_change.h"

// Each request leaves a `note` record, keyed by its messages after the preamble, which names the preamble that the
// model saw and holds the note that was added, if any. A `preamble` record holds that text.
namespace hearth::chat {
namespace {

// Some 2,000 tokens: room for a git status, or for one tool's new description.
constexpr size_t kLongestNote = 8192;
constexpr size_t kPreamblesTried = 8;
constexpr std::string_view kUnchanged = "Update to the system text: it is again exactly as it was first given.";

// The tools and the leading system messages.
struct Preamble {
  std::vector<std::string> system;
  std::vector<std::string> tools;

  static Preamble of(const Conversation& conversation) {
    Preamble preamble;
    for (const Message& message : conversation.messages) {
      if (message.role != Role::system) break;
      preamble.system.push_back(message.content);
    }
    for (const Tool& tool : conversation.tools) {
      if (!tool.definition.empty()) preamble.tools.push_back(tool.definition);
    }
    return preamble;
  }

  static Preamble decode(std::string_view text) {
    Preamble preamble;
    ByteReader in(std::as_bytes(std::span(text)));
    for (auto* texts : {&preamble.system, &preamble.tools}) {
      for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) texts->push_back(in.get_list<std::string>());
    }
    return preamble;
  }

  std::string encode() const {
    ByteWriter out;
    for (const auto* texts : {&system, &tools}) {
      out.put(static_cast<uint32_t>(texts->size()));
      for (const std::string& text : *texts) out.put_list(text);
    }
    return {reinterpret_cast<const char*>(out.bytes().data()), out.bytes().size()};
  }
};

struct Note {
  std::string text;
  size_t lines = 0;
};

// Nothing when the mode does not cover the change.
std::optional<Note> describe(const Preamble& kept, const Preamble& now, Stabilize mode) {
  if (kept.system.size() != now.system.size() || kept.tools.empty() != now.tools.empty()) return std::nullopt;
  TextChange change;
  size_t total = 0;
  for (size_t i = 0; i < now.system.size(); ++i) {
    if (kept.system[i] != now.system[i]) compare(kept.system[i], now.system[i], change);
    total += now.system[i].size();
  }
  if (kept.tools != now.tools) {
    std::string lists[2];
    for (const std::string& tool : kept.tools) lists[0] += tool + '\n';
    for (const std::string& tool : now.tools) lists[1] += tool + '\n';
    compare(lists[0], lists[1], change);
  }
  for (const std::string& tool : now.tools) total += tool.size();

  Note note{"Update to the system text, in place of any earlier update.", change.lines()};
  size_t other_bytes = 0;
  const auto list = [&](std::string_view heading, const std::vector<std::string>& lines) {
    if (!lines.empty()) note.text.append("\n").append(heading);
    for (const std::string& line : lines) {
      note.text += '\n' + line;
      other_bytes += &lines == &change.updated ? 0 : line.size();
    }
  };
  list("These lines no longer apply:", change.removed);
  list("These lines are new:", change.added);
  list("These lines now read:", change.updated);
  const bool covered = other_bytes == 0 || (mode == Stabilize::all && other_bytes <= total / 2);
  if (!covered || change.reordered || note.lines == 0 || note.text.size() > kLongestNote) return std::nullopt;
  return note;
}

// keys[n] stands for the first n messages. Replies count only by their place, since clients change them.
std::vector<Hash> body_keys(const std::vector<Message>& messages, size_t first) {
  std::vector<Hash> keys(messages.size() + 1);
  Hasher hasher;
  for (size_t i = first; i < messages.size(); ++i) {
    const bool reply = messages[i].role == Role::assistant;
    keys[i + 1] = hasher.add(static_cast<uint64_t>(messages[i].role))
                      .add(reply ? "" : std::string_view(messages[i].content))
                      .digest();
  }
  return keys;
}

struct Kept {
  Hash hash;
  Preamble preamble;
  Note note;
};

// The preamble of the latest request that this one continues, if it can stand for the current one.
std::optional<Kept> find_kept(const Conversation& conversation, const std::vector<Hash>& keys, const Kept& current,
                              Stabilize mode, Journal& journal) {
  const std::vector<Message>& messages = conversation.messages;
  const size_t first = current.preamble.system.size();
  // A first request may be a new conversation that opens with the same words.
  const size_t first_reply = std::ranges::find(messages, Role::assistant, &Message::role) - messages.begin();
  for (size_t count = messages.size() - (first_reply == messages.size() ? 1 : 0); count > first; --count) {
    const auto records = journal.find(Record::Kind::note, keys[count]);
    if (records.empty()) continue;
    if (std::ranges::any_of(records, [&](const auto& record) { return record->link == current.hash; })) return current;
    for (const auto& record : std::span(records).first(std::min(records.size(), kPreamblesTried))) {
      const auto texts = journal.find(Record::Kind::preamble, record->link);
      if (texts.empty()) continue;
      Preamble preamble = Preamble::decode(texts[0]->text);
      if (auto note = describe(preamble, current.preamble, mode))
        return Kept{record->link, std::move(preamble), std::move(*note)};
    }
    break;
  }
  return std::nullopt;
}

void rewrite(const Conversation& original, const Preamble& kept, const std::map<size_t, std::string>& notes,
             Stabilized& result) {
  Conversation& shown = result.conversation.emplace(original);
  for (size_t i = 0; i < kept.system.size(); ++i) shown.messages[i].content = kept.system[i];
  shown.tools.clear();
  for (const std::string& definition : kept.tools) shown.tools.push_back({.definition = definition});

  std::vector<Message> rest = std::exchange(shown.messages, {});
  auto next = std::make_move_iterator(rest.begin());
  for (const auto& [count, text] : notes) {
    // A note goes before a user's message, but never between a call and its result.
    const size_t at = count - (original.messages[count - 1].role == Role::user ? 1 : 0);
    const auto end = std::make_move_iterator(rest.begin() + at);
    shown.messages.insert(shown.messages.end(), std::exchange(next, end), end);
    result.notes.push_back(shown.messages.size());
    shown.messages.push_back({Role::system, text});
  }
  shown.messages.insert(shown.messages.end(), next, std::make_move_iterator(rest.end()));
}

}  // namespace

Stabilized stabilize(const Conversation& conversation, Stabilize mode, Journal& journal) {
  Kept current{.preamble = Preamble::of(conversation)};
  const size_t first = current.preamble.system.size();
  const size_t count = conversation.messages.size();
  if (mode == Stabilize::off || first == count || (first == 0 && conversation.tools.empty())) return {};
  std::string encoded = current.preamble.encode();
  current.hash = Hasher().add(encoded).digest();
  const std::vector<Hash> keys = body_keys(conversation.messages, first);
  const Kept kept = find_kept(conversation, keys, current, mode, journal).value_or(current);

  std::map<size_t, std::string> notes;  // by the number of messages in the request that got them
  for (size_t earlier = first + 1; earlier < count; ++earlier) {
    const auto records = journal.find(Record::Kind::note, keys[earlier]);
    const auto record = std::ranges::find(records, kept.hash, &Record::link);
    if (record != records.end() && !(*record)->text.empty()) notes[earlier] = (*record)->text;
  }
  const std::string_view told = notes.empty() ? kUnchanged : notes.rbegin()->second;
  const std::string_view due = kept.hash == current.hash ? kUnchanged : kept.note.text;
  Stabilized result{.lines = kept.note.lines};
  result.records.push_back({.kind = Record::Kind::note, .key = keys[count], .link = kept.hash});
  if (due != told) notes[count] = result.records[0].text = due;
  if (kept.hash == current.hash && journal.find(Record::Kind::preamble, kept.hash).empty()) {
    result.records.push_back({.kind = Record::Kind::preamble, .key = kept.hash, .text = std::move(encoded)});
  }
  if (!notes.empty()) rewrite(conversation, kept.preamble, notes, result);
  return result;
}

bool can_stabilize(std::string before, std::string after, Stabilize mode) {
  return mode != Stabilize::off && describe({.system = {std::move(before)}}, {.system = {std::move(after)}}, mode);
}

}  // namespace hearth::chat
