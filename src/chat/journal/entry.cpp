#include "chat/journal/entry.h"

namespace hearth::chat {
namespace {

constexpr std::string_view kEntryMark = "HEARTH-JOURNAL-2";

// Each of these gives `each` the fields of one type, in their stored order. They serve both writing and reading.
template <class T, class Of>
concept Is = std::same_as<std::remove_const_t<T>, Of>;

void fields(Is<Origin> auto& it, auto& each) { each(it.parent, it.identity, it.depth, it.tools_end, it.role); }
void fields(Is<StoredTurn> auto& it, auto& each) { each(it.key, it.reasoning, it.tokens, it.origin, it.shared); }
void fields(Is<StoredPreamble> auto& it, auto& each) { each(it.hash, it.preamble.system, it.preamble.tools); }
void fields(Is<SeenMessage> auto& it, auto& each) { each(it.role, it.hash, it.text); }
void fields(Is<Verdict> auto& it, auto& each) { each(it.key, it.kept); }
void fields(Is<ReplyText> auto& it, auto& each) { each(it.reasoning, it.answer); }
void fields(Is<Written> auto& it, auto& each) {
  each(it.turn, it.sampled_at.begin, it.sampled_at.end, it.thinking, it.complete, it.interrupted);
  each(it.meaning, it.text, it.call_ids);
}
void fields(Is<Passage> auto& it, auto& each) { each(it.role, it.text); }
void fields(Is<Exchange> auto& it, auto& each) {
  each(it.conversation, it.id, it.parent, it.has_parents_reply);
  each(it.caller.user, it.caller.api_key, it.caller.conversation, it.caller.person);
  each(it.about.title, it.about.client, it.about.model, it.about.tokens, it.about.has_tools);
  each(it.history, it.reasoning, it.replies_before, it.input.sent_before, it.input.chain, it.input.messages);
  each(it.prompt, it.key, it.as_sent, it.answered);
  each(it.briefing.preamble, it.briefing.note, it.briefing.told, it.briefing.message_note, it.briefing.revised_notes);
  each(it.verdicts, it.turns, it.preambles, it.reply);
  each.unless_empty(it.passages);
}
void fields(Is<SharedText> auto& it, auto& each) { each(it.conversation, it.turns, it.preambles); }
void fields(Is<StoredResponse::Item> auto& it, auto& each) { each(it.key, it.before, it.text); }
void fields(Is<StoredResponse> auto& it, auto& each) { each(it.conversation, it.key, it.last, it.items); }
void fields(Is<Pin> auto& it, auto& each) { each(it.conversation, it.preambles); }
void fields(Is<Tombstone> auto& it, auto& each) { each(it.conversation, it.settled); }
void fields(Is<Share> auto& it, auto& each) { each(it.conversation, it.person, it.snapshot); }
void fields(Is<Mark> auto& it, auto& each) { each(it.position, it.retention); }
void fields(Is<Rewarm> auto& it, auto& each) {
  each(it.conversation, it.lost.identity, it.lost.owner.conversation, it.lost.owner.person, it.lost.tokens,
       it.lost.marks);
}

template <class T>
concept Number = std::is_integral_v<T> || std::same_as<T, Hash>;
template <class T>
concept FlatList = std::same_as<T, std::string> || std::same_as<T, Tokens>;

struct FieldWriter {
  void operator()(const auto&... values) { (put(values), ...); }
  // For a list that ends its entry, and is left out where it is empty.
  void unless_empty(const auto& list) {
    if (!list.empty()) put(list);
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::same_as<T, bool> || std::is_enum_v<T>) {
      out.put(static_cast<uint8_t>(value));
    } else if constexpr (std::same_as<T, PersonId>) {
      out.put(value.stored());
    } else if constexpr (Number<T>) {
      out.put(value);
    } else if constexpr (FlatList<T>) {
      out.put_list(value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (std::ranges::range<T>) {
      out.put(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    } else {
      fields(value, *this);
    }
  }

  ByteWriter out;
};

struct FieldReader {
  void operator()(auto&... values) { (get(values), ...); }
  void unless_empty(auto& list) {
    if (!in.at_end()) get(list);
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::same_as<T, bool> || std::is_enum_v<T>) {
      value = static_cast<T>(in.get<uint8_t>());
    } else if constexpr (std::same_as<T, PersonId>) {
      value = PersonId::from_stored(in.get<Hash>());
    } else if constexpr (Number<T>) {
      value = in.get<T>();
    } else if constexpr (FlatList<T>) {
      value = in.get_list<T>();
    } else if constexpr (requires { value.has_value(); }) {
      if (in.get<uint8_t>() != 0) get(value.emplace());
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) get(value[in.get<typename T::key_type>()]);
    } else if constexpr (std::ranges::range<T>) {
      for (auto count = in.get<uint32_t>(); count > 0 && in.ok(); --count) get(value.emplace_back());
    } else {
      fields(value, *this);
    }
  }

  ByteReader in;
};

bool is_sound(const Entry& entry) {
  if (const auto* rewarm = std::get_if<Rewarm>(&entry)) {
    return std::ranges::all_of(rewarm->lost.marks, [&](const Mark& mark) {
      return mark.position <= rewarm->lost.tokens.size() && mark.retention <= Retention::shared;
    });
  }
  const auto* exchange = std::get_if<Exchange>(&entry);
  if (exchange == nullptr || !exchange->reply) return true;
  const auto [begin, end] = exchange->reply->sampled_at;
  return begin <= end && end <= exchange->reply->turn.tokens.size();
}

}  // namespace

Hash conversation_of(const Entry& entry) {
  return std::visit([](const auto& held) { return held.conversation; }, entry);
}

std::span<const StoredTurn> turns_of(const Entry& entry) {
  if (const auto* exchange = std::get_if<Exchange>(&entry)) return exchange->turns;
  if (const auto* shared = std::get_if<SharedText>(&entry)) return shared->turns;
  return {};
}

std::span<const StoredPreamble> preambles_of(const Entry& entry) {
  if (const auto* exchange = std::get_if<Exchange>(&entry)) return exchange->preambles;
  if (const auto* shared = std::get_if<SharedText>(&entry)) return shared->preambles;
  if (const auto* pin = std::get_if<Pin>(&entry)) return pin->preambles;
  return {};
}

Hash id_of(const Entry& entry) {
  if (const auto* tombstone = std::get_if<Tombstone>(&entry))
    return Hasher().add("deleted").add(tombstone->conversation).digest();
  const auto* exchange = std::get_if<Exchange>(&entry);
  return exchange != nullptr ? exchange->id : hash_bytes(encode_entry(entry));
}

Bytes encode_entry(const Entry& entry) {
  FieldWriter writer;
  writer.out.raw(std::as_bytes(std::span(kEntryMark))).put(static_cast<uint8_t>(entry.index()));
  std::visit(writer, entry);
  return writer.out.bytes();
}

bool is_entry(ByteSpan bytes) {
  const ByteSpan mark = std::as_bytes(std::span(kEntryMark));
  return bytes.size() > mark.size() && std::ranges::equal(bytes.first(mark.size()), mark);
}

std::optional<Entry> decode_entry(ByteSpan bytes) {
  if (!is_entry(bytes)) return std::nullopt;
  FieldReader reader{ByteReader(bytes.subspan(kEntryMark.size()))};
  std::array<Entry, std::variant_size_v<Entry>> kinds = {Exchange(),  SharedText(), StoredResponse(), Pin(),
                                                         Tombstone(), Share(),      Rewarm()};
  const auto kind = reader.in.get<uint8_t>();
  if (kind >= kinds.size()) return std::nullopt;
  std::visit(reader, kinds[kind]);
  return reader.in.ok() && is_sound(kinds[kind]) ? std::optional(std::move(kinds[kind])) : std::nullopt;
}

}  // namespace hearth::chat
