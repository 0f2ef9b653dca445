#include <algorithm>
#include <utility>

#include "import/document/document.h"
#include "import/document/scalars.h"
#include "json/reader.h"

namespace tael {

// Makes entries that point into the caller's text, and one entry of a whole list of numbers.
class Document::JsonParser {
 public:
  JsonParser(std::string_view text, Document& document)
      : text_(text), document_(document), entries_(document.entries_) {}

  void parse() { json_.read(text_, kMaxDepth, *this); }

  size_t open(bool is_object) {
    add(is_object ? Kind::Object : Kind::Numbers, {});
    numbers_ = is_object ? kNoList : entries_.size() - 1;
    return entries_.size() - 1;
  }

  void close(size_t index, size_t count) {
    entries_[index].size = count;
    entries_[index].end = entries_.size();
    numbers_ = kNoList;
  }

  void key(std::string_view name) { key_ = keep(name); }
  void element(size_t /*list*/, size_t /*index*/) {}
  void string(std::string_view text) { add(Kind::String, keep(text)); }

  void word(std::string_view token) {
    token = text_.substr(std::min(json_.offset(), text_.size()), token.size());
    if (token == "null") return add(Kind::Null, {});
    if (token.empty() || !starts_number(token.front()))
      refuse(fmt::format("expected a value, but found {}", excerpt(token)));
    if (numbers_ == kNoList) return add(Kind::Number, token);
    std::string_view& all = entries_[numbers_].bytes;
    all = {all.empty() ? token.data() : all.data(), token.data() + token.size()};
  }

  [[noreturn]] void refuse(std::string_view why) const {
    if (json_.offset() == JsonReader::kNowhere)
      fail(ErrorCode::InvalidModel, "the JSON is truncated or damaged: {}", why);
    const std::string_view before = text_.substr(0, json_.offset());
    fail(ErrorCode::InvalidModel, "the JSON is truncated or damaged near line {}, column {}: {}",
         std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'), why);
  }

 private:
  using Kind = DocumentEntry::Kind;
  static constexpr size_t kNoList = -1;

  static bool starts_number(char c) {
    return (c >= '0' && c <= '9') || c == '-' || c == 'N' || c == 'I' || c == 't' || c == 'f';
  }

  // A view of the latest string that outlives the reader.
  std::string_view keep(std::string_view unescaped) {
    const std::string_view in_file = text_.substr(json_.offset() + 1, unescaped.size());
    return in_file == unescaped ? in_file : document_.unescaped_.emplace_back(unescaped);
  }

  void add(Kind kind, std::string_view bytes) {
    if (const size_t list = std::exchange(numbers_, kNoList); list != kNoList) {
      // The list holds more than numbers after all, so each of them needs an entry.
      entries_[list].kind = Kind::List;
      for (const std::string_view number : split_on(std::exchange(entries_[list].bytes, {}), ","))
        add(Kind::Number, trim_space(number));
    }
    entries_.push_back(
        {.kind = kind, .end = entries_.size() + 1, .key = std::exchange(key_, {}), .bytes = bytes});
  }

  std::string_view text_;
  JsonReader json_;
  Document& document_;
  std::vector<DocumentEntry>& entries_;
  std::string_view key_;      // Of the next value.
  size_t numbers_ = kNoList;  // The entry of the open list, while it has held only numbers.
};

Document Document::from_json(std::string_view text) {
  Document document;
  JsonParser(text, document).parse();
  return document;
}

}  // namespace tael
