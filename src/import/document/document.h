#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// Tree libraries save their models as JSON or as its binary twin, UBJSON. This folder parses either
// into one form, so that an importer is written once for both, and every complaint about a file can
// say where in it the fault lies.

namespace tael {

// A value of a document, as its parser leaves it. Numbers stay as they are in the file until they
// are read, so that they round once, to the type that the reader wants.
struct DocumentEntry {
  enum class Kind : uint8_t {
    Null,
    String,
    Number,   // True and false are the numbers 1 and 0.
    Numbers,  // A list of numbers alone. Most of a model is these, so it takes one entry.
    List,
    Object,
  };

  Kind kind = Kind::Null;
  char marker = 0;  // The UBJSON type of binary numbers, or 0 for text with commas between.
  size_t size = 0;  // Items or members.
  size_t end = 0;   // Its items or members follow it, up to this entry.
  std::string_view key;
  std::string_view bytes;
};

class Element;

// JSON or UBJSON that has been parsed. The bytes that it was made from must outlive it.
class Document {
 public:
  static constexpr int kMaxDepth = 200;

  // Takes NaN and Infinity as numbers.
  static Document from_json(std::string_view text);
  static Document from_ubjson(std::string_view bytes);

  // Valid until the document moves.
  Element root() const;

 private:
  friend class Element;
  class JsonParser;
  class UbjsonParser;

  std::vector<DocumentEntry> entries_;
  std::deque<std::string> unescaped_;  // Strings that differ from their bytes in the file.
};

// A place in a document. Whatever finds there something other than it expects throws InvalidModel
// with the path, such as "learner.objective.name".
class Element {
 public:
  bool is_null() const { return entry().kind == Kind::Null; }
  bool is_string() const { return entry().kind == Kind::String; }
  bool is_object() const { return entry().kind == Kind::Object; }
  bool is_list() const { return entry().kind == Kind::List || entry().kind == Kind::Numbers; }
  // Whether it is a list with at least one item, and only numbers, true and false.
  bool is_list_of_numbers() const { return entry().kind == Kind::Numbers && size() > 0; }

  size_t size() const { return entry().size; }
  std::string_view key() const { return entry().key; }

  Element operator[](std::string_view member) const;
  // Empty if the member is absent or null, or this is no object.
  std::optional<Element> find(std::string_view member) const;
  std::vector<Element> members() const;

  // The items of a list that holds more than numbers.
  std::vector<Element> items() const;
  // The items of a member, or none if it is absent or null.
  std::vector<Element> items_of(std::string_view member) const;

  std::string_view string() const;
  // A string, or a number as it is written.
  std::string text() const;
  std::vector<std::string> texts() const;

  // For the types of parse_scalar. A string that holds a number will do.
  template <class T>
  T number() const;
  template <class T>
  std::vector<T> numbers() const;
  // Throws unless there are `count`.
  template <class T>
  std::vector<T> numbers(size_t count) const {
    check(!is_list() || size() == count, "expected {} numbers, but found {}", count, size());
    return numbers<T>();
  }

  std::string path() const;

  // Throws InvalidModel, with the path, unless `holds`.
  template <class... Args>
  void check(bool holds, fmt::format_string<Args...> format, Args&&... args) const {
    if (!holds) reject(fmt::vformat(format, fmt::make_format_args(args...)));
  }
  [[noreturn]] void reject(std::string_view why, ErrorCode code = ErrorCode::InvalidModel) const;

  // Runs `work`, and puts the path before the message of any Error that it throws.
  template <class Work>
  decltype(auto) blame(Work&& work) const {
    try {
      return work();
    } catch (const Error& error) {
      reject(error.what(), error.code());
    }
  }

 private:
  friend class Document;
  using Kind = DocumentEntry::Kind;

  Element(const Document& document, size_t index) : document_(&document), index_(index) {}
  const DocumentEntry& entry() const { return document_->entries_[index_]; }
  std::vector<Element> children() const;
  void expect(bool holds, std::string_view what) const;

  const Document* document_;
  size_t index_;
};

}  // namespace tael
