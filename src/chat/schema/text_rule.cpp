#include "chat/schema/text_rule.h"

#include <algorithm>
#include <map>

namespace hearth::chat {

TextRule::TextRule(Automaton automaton, uint32_t least, uint32_t most)
    : automaton_(std::move(automaton)), least_(least), most_(most) {
  const size_t count = automaton_.states.size();
  shortest_.assign(count * (least + size_t{1}), kUnbounded);
  std::vector<std::vector<uint32_t>> sources(count);
  std::vector<uint32_t> reached;
  for (uint32_t state = 0; state < count; ++state) {
    for (const Automaton::Edge& edge : automaton_.states[state].edges) sources[edge.to].push_back(state);
    if (automaton_.states[state].accepts) shortest_[reached.emplace_back(state)] = 0;
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const uint32_t source : sources[reached[i]]) {
      if (shortest_[source] == kUnbounded) shortest_[reached.emplace_back(source)] = shortest_[reached[i]] + 1;
    }
  }
  for (size_t at = count; at < shortest_.size(); ++at) {
    for (const Automaton::Edge& edge : automaton_.states[at % count].edges) {
      const uint32_t after = shortest_[(at / count - 1) * count + edge.to];
      if (after != kUnbounded) shortest_[at] = std::min(shortest_[at], after + 1);
    }
  }
}

bool TextRule::takes_anything() const {
  const auto& edges = automaton_.states[0].edges;
  return least_ == 0 && most_ == kUnbounded && automaton_.states.size() == 1 && edges.size() == 1 &&
         edges[0].on == CharRange{0, kLastCharacter};
}

bool TextRule::accepts(std::u32string_view text) const {
  std::optional<Cursor> at = Cursor{};
  for (size_t i = 0; at && i < text.size(); ++i) at = next(*at, {text[i], text[i]});
  return at && accepts(*at);
}

std::optional<TextRule::Cursor> TextRule::next(Cursor at, CharRange range) const {
  const auto& edges = automaton_.states[at.state].edges;
  auto edge = std::ranges::lower_bound(edges, range.first, {}, [](const Automaton::Edge& one) { return one.on.last; });
  for (; edge != edges.end() && edge->on.first <= range.last; ++edge) {
    if (const Cursor after{edge->to, at.length + 1}; can_finish(after)) return after;
  }
  return std::nullopt;
}

bool TextRule::can_finish(Cursor at) const {
  const uint64_t more = shortest_[(least_ - std::min(least_, at.length)) * automaton_.states.size() + at.state];
  return more != kUnbounded && at.length + more <= most_;
}

std::string_view format_pattern(std::string_view format) {
  static const auto patterns = [] {
    const std::string leap_year = R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00))";
    const std::string date = R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))"
                             R"(|(0[13578]|1[02])-31)|)" +
                             leap_year + "-02-29)";
    const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
    const std::string time = minute + R"(:[0-5]\d(\.\d{1,6})?(Z|[+-])" + minute + ")";
    const std::string clock_span = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
    const std::string label = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
    const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
    const std::string uri_part = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2}))";
    const std::string group = "[0-9A-Fa-f]{1,4}";
    const auto groups = [&](int most) {
      return most == 0 ? "" : "(" + group + "(:" + group + "){0," + std::to_string(most - 1) + "})?";
    };
    std::string ipv6 = group + "(:" + group + "){7}";
    for (int before = 0; before <= 7; ++before)
      ipv6.append("|").append(groups(before)).append("::").append(groups(7 - before));

    std::map<std::string_view, std::string> all = {
        {"date", date},
        {"time", time},
        {"date-time", date + "T" + time},
        {"duration", R"(P(\d{1,4}W|(\d{1,4}Y(\d{1,4}M(\d{1,6}D)?)?|\d{1,4}M(\d{1,6}D)?|\d{1,6}D)()" + clock_span +
                         ")?|" + clock_span + ")"},
        {"email", R"([\w%+'-]+(\.[\w%+'-]+)*@()" + label + R"(\.)+[A-Za-z]{2,24})"},
        {"hostname", R"((?!.*[^.]{64}))" + label + R"((\.)" + label + "){0,3}"},
        {"ipv4", octet + R"((\.)" + octet + "){3}"},
        {"ipv6", ipv6},
        {"uri", R"([a-z][a-z0-9+.-]{0,31}:(//([A-Za-z0-9.-]+(:\d{1,4})?)?(?=[/?#]|$)|(?!//)))" + uri_part + "*(#" +
                    uri_part + "*)?"},
        {"uuid", "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"}};
    for (auto& [name, pattern] : all) pattern.insert(0, "^(").append(")$");
    return all;
  }();
  const auto found = patterns.find(format);
  return found == patterns.end() ? std::string_view() : found->second;
}

}  // namespace hearth::chat
