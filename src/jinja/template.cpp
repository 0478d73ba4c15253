#include "jinja/template.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <regex>
#include <vector>

// Defined in shim/lib.rs.
extern "C" {
struct MinijinjaText {
  const char* data;
  size_t size;
};
struct MinijinjaSink {
  void* target;
  bool (*append)(void*, MinijinjaText);
};
struct MinijinjaMember {
  MinijinjaText key;
  const MinijinjaValue* value;
};
enum class MinijinjaOutcome : uint8_t { done, failed, out_of_fuel };
MinijinjaTemplate* minijinja_compile(MinijinjaText source, MinijinjaSink names, MinijinjaSink errors);
void minijinja_free_template(MinijinjaTemplate* handle);
MinijinjaOutcome minijinja_render(const MinijinjaTemplate* handle, const MinijinjaValue* variables, uint64_t fuel,
                                  MinijinjaSink out, MinijinjaSink errors);
MinijinjaValue* minijinja_none();
MinijinjaValue* minijinja_bool(bool value);
MinijinjaValue* minijinja_signed(int64_t value);
MinijinjaValue* minijinja_unsigned(uint64_t value);
MinijinjaValue* minijinja_real(double value);
MinijinjaValue* minijinja_digits(MinijinjaText digits);
MinijinjaValue* minijinja_text(MinijinjaText text);
MinijinjaValue* minijinja_function(void (*apply)(int64_t, MinijinjaText, MinijinjaSink), int64_t argument);
MinijinjaValue* minijinja_list(const MinijinjaValue* const* items, size_t count);
MinijinjaValue* minijinja_map(const MinijinjaMember* members, size_t count);
MinijinjaValue* minijinja_copy(const MinijinjaValue* value);
void minijinja_free_value(MinijinjaValue* value);
}

namespace hearth::jinja {
namespace {

// One unit of fuel pays for one step, or for 64 bytes that the template makes or prints. So the least is 64 MB and some
// tens of milliseconds. Some templates look back over the history for each message, which the share per byte allows
// for.
constexpr uint64_t kLeastFuel = 1'000'000;
constexpr uint64_t kFuelPerByte = 32;
constexpr uint64_t kMostFuel = 16'000'000;
// The longest published template has under 30 kB.
constexpr size_t kLongestSource = size_t{256} << 10;

MinijinjaText borrowed(std::string_view text) { return {text.data(), text.size()}; }

// No exception may pass through Rust's frames.
MinijinjaSink sink_for(std::string& text) {
  return {&text, [](void* target, MinijinjaText more) {
            try {
              static_cast<std::string*>(target)->append(more.data, more.size);
              return true;
            } catch (const std::bad_alloc&) {
              return false;
            }
          }};
}

void format_time(int64_t now, MinijinjaText format, MinijinjaSink out) {
  std::array<char, 256> pattern{};
  std::array<char, 1024> text{};
  std::copy_n(format.data, std::min(format.size, pattern.size() - 1), pattern.data());
  const std::time_t time = now;
  std::tm parts{};
  gmtime_r(&time, &parts);
  out.append(out.target, {text.data(), std::strftime(text.data(), text.size(), pattern.data(), &parts)});
}

// jinja2 reads every kind of line ending as a line feed. transformers adds a block, {% generation %}, that marks the
// replies for training and prints them as they are.
std::string as_transformers_reads(std::string_view source) {
  static const std::regex line_ending("\r\n?");
  static const std::regex tag(R"((\{%[-+]?\s{0,16}(?:end)?)generation(\s{0,16}[-+]?%\}))");
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  return std::regex_replace(std::regex_replace(std::string(source), line_ending, "\n"), tag, "$1with$2");
}

}  // namespace

Value Value::none() { return Value(minijinja_none()); }
Value Value::boolean(bool value) { return Value(minijinja_bool(value)); }
Value Value::integer(int64_t value) { return Value(minijinja_signed(value)); }
Value Value::natural(uint64_t value) { return Value(minijinja_unsigned(value)); }
Value Value::digits(std::string_view digits) { return Value(minijinja_digits(borrowed(digits))); }
Value Value::real(double value) { return Value(minijinja_real(value)); }
Value Value::text(std::string_view text) { return Value(minijinja_text(borrowed(text))); }
Value Value::clock(UnixTime now) { return Value(minijinja_function(format_time, now)); }

Value Value::list(std::span<const Value> items) {
  std::vector<const MinijinjaValue*> handles(items.size());
  std::ranges::transform(items, handles.begin(), &Value::handle_);
  return Value(minijinja_list(handles.data(), handles.size()));
}

Value Value::map(std::span<const Member> members) {
  std::vector<MinijinjaMember> handles;
  handles.reserve(members.size());
  for (const auto& [key, value] : members) handles.push_back({borrowed(key), value.handle_});
  return Value(minijinja_map(handles.data(), handles.size()));
}

Value::Value(const Value& other) : handle_(minijinja_copy(other.handle_)) {}

Value::~Value() {
  if (handle_ != nullptr) minijinja_free_value(handle_);
}

Template::Template(MinijinjaTemplate* handle, std::string variables)
    : handle_(handle, minijinja_free_template), variables_(std::move(variables)) {}

Result<Template> Template::compile(std::string_view source) {
  if (source.size() > kLongestSource)
    return fail("it is longer than the {} bytes that a template may have", kLongestSource);
  Error error;
  std::string variables = "\n";
  MinijinjaTemplate* handle =
      minijinja_compile(borrowed(as_transformers_reads(source)), sink_for(variables), sink_for(error.message));
  if (handle == nullptr) return tl::unexpected(std::move(error));
  return Template(handle, std::move(variables));
}

bool Template::reads(std::string_view variable) const {
  return variables_.find(fmt::format("\n{}\n", variable)) != std::string::npos;
}

// The shim reserves a stack in proportion to the fuel, so the first try has only the least, which is nearly always
// enough.
Result<std::string> Template::render(const Value& variables, size_t input_bytes) const {
  const uint64_t most = std::min(kLeastFuel + kFuelPerByte * input_bytes, kMostFuel);
  for (uint64_t fuel = kLeastFuel;; fuel = std::min(4 * fuel, most)) {
    std::string text;
    text.reserve(input_bytes);
    Error error;
    const MinijinjaOutcome outcome =
        minijinja_render(handle_.get(), variables.handle_, fuel, sink_for(text), sink_for(error.message));
    if (outcome == MinijinjaOutcome::done) return text;
    if (outcome == MinijinjaOutcome::failed || fuel == most) return tl::unexpected(std::move(error));
  }
}

}  // namespace hearth::jinja
