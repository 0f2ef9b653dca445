#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael {

// A value within a JsonDocument. The accessors throw InvalidArgument for a value of another kind,
// and call it `what`.
class JsonValue {
 public:
  enum class Kind : uint8_t { Null, Bool, Number, String, Array, Object };

  // Steps over the elements of an array or the values of an object's members.
  class Iterator {
   public:
    Iterator(const JsonValue* value, bool keyed) : value_(value), keyed_(keyed) {}
    const JsonValue& operator*() const { return value_[keyed_ ? 1 : 0]; }
    void operator++() { value_ = &**this + (**this).extent_; }
    bool operator==(const Iterator&) const = default;

   private:
    const JsonValue* value_;
    bool keyed_;
  };

  // An array or an object reaches its contents by its own address, so only the document moves one.
  JsonValue(const JsonValue&) = delete;
  JsonValue(JsonValue&&) = default;
  JsonValue(Kind kind, std::string_view text)
      : text_(text.data()), size_(text.size()), extent_(1), kind_(static_cast<uint32_t>(kind)) {}

  Kind kind() const { return static_cast<Kind>(kind_); }
  bool is(Kind other) const { return kind() == other; }
  // "an array", "a string".
  std::string_view kind_name() const;

  // A string's characters, or the way that any other scalar was written.
  std::string_view text() const { return {text_, size_}; }

  const JsonValue& as_array(std::string_view what) const { return expect(Kind::Array, what); }
  const JsonValue& as_object(std::string_view what) const { return expect(Kind::Object, what); }
  std::string_view as_string(std::string_view what) const {
    return expect(Kind::String, what).text();
  }
  bool as_bool(std::string_view what) const { return expect(Kind::Bool, what).text() == "true"; }
  int64_t as_integer(std::string_view what) const;

  // Empty unless this is a number that T can hold. A float type rounds it; an integer type takes
  // 3.0 but not 3.5.
  template <class T>
  std::optional<T> to_number() const;

  // Of an array or an object.
  size_t size() const { return size_; }
  Iterator begin() const { return {this + 1, is(Kind::Object)}; }
  Iterator end() const { return {this + extent_, is(Kind::Object)}; }

  // Of the value of an object's member.
  std::string_view key() const { return this[-1].text(); }

  // An object's member. One that is null counts as absent.
  const JsonValue* find(std::string_view key) const;
  const JsonValue& require(std::string_view key, std::string_view owner) const;

 private:
  friend class JsonDocument;

  const JsonValue& expect(Kind wanted, std::string_view what) const;

  const char* text_;
  uint32_t size_;
  uint32_t
      extent_ : 29;  // It and its contents, which follow it in the document, counted in values.
  uint32_t kind_ : 3;
};

// Parses JSON in which a number may also be a bare NaN or Infinity. Once it has seen a text as
// large, it allocates nothing. One thread at a time.
class JsonDocument {
 public:
  static constexpr int kMaxDepth = 100;

  JsonDocument();
  ~JsonDocument();

  // The result lasts until the next call. Throws InvalidArgument, with the place.
  const JsonValue& parse(std::string_view text);

  // Gives back the memory that a large text took.
  void shrink();

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace tael
