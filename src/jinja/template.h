// Jinja templates, rendered by minijinja as `transformers` renders them. Templates and values are immutable, and safe
// from any thread.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/clock.h"
#include "base/result.h"

struct MinijinjaTemplate;
struct MinijinjaValue;

namespace hearth::jinja {

// What a template's variable holds. Copies share their contents.
class Value {
 public:
  using Member = std::pair<std::string_view, Value>;

  static Value none();
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value natural(uint64_t value);
  // An integer in decimal, for one that is beyond 64 bits.
  static Value digits(std::string_view digits);
  static Value real(double value);
  static Value text(std::string_view text);
  static Value list(std::span<const Value> items);
  // It keeps their order. Of two members with one key, the later counts.
  static Value map(std::span<const Member> members);
  // The function `strftime_now`, for which it is always `now`, in UTC.
  static Value clock(UnixTime now);

  Value(const Value& other);
  Value(Value&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Value& operator=(Value other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Value();

 private:
  friend class Template;
  explicit Value(MinijinjaValue* handle) : handle_(handle) {}

  MinijinjaValue* handle_;
};

// A template comes from a downloaded file, so it can reach nothing but its variables, and its depth, steps, memory and
// output are bounded. A failure's message begins with the line.
class Template {
 public:
  static Result<Template> compile(std::string_view source);

  // Whether a variable of this name can change what it prints.
  bool reads(std::string_view variable) const;
  // The bounds grow with `input_bytes`, which is about the size of the variables.
  Result<std::string> render(const Value& variables, size_t input_bytes) const;

 private:
  Template(MinijinjaTemplate* handle, std::string variables);

  std::shared_ptr<MinijinjaTemplate> handle_;
  std::string variables_;  // each between two line breaks
};

}  // namespace hearth::jinja
