#include <algorithm>
#include <utility>

#include <simdjson.h>

#include "import/document/document.h"
#include "import/document/scalars.h"

namespace tael {

namespace ondemand = simdjson::ondemand;

// Uses simdjson's On-Demand interface, as its DOM rejects NaN and rounds every number to a double.
class Document::JsonParser {
 public:
  JsonParser(std::string_view text, Document& document)
      : text_(text), padded_(text), document_(document), entries_(document.entries_) {}

  void parse() {
    ondemand::parser parser;
    ondemand::document json;
    if (const auto error = parser.iterate(padded_).get(json)) fail_whole(error);
    ondemand::value root;
    if (const auto error = json.get_value().get(root)) fail_whole(error);
    const std::string_view whole = trim_space(text_);
    if (whole.back() != (whole.front() == '{' ? '}' : ']'))
      fail_whole(simdjson::INCOMPLETE_ARRAY_OR_OBJECT);
    add(root, {}, 0);
    const char* rest = nullptr;
    if (json.current_location().get(rest) == simdjson::SUCCESS) {
      reached_ = rest - padded_.data();
      fail_here("more follows the end of the document");
    }
  }

 private:
  using Kind = DocumentEntry::Kind;

  static bool starts_number(char c) {
    return (c >= '0' && c <= '9') || c == '-' || c == 'N' || c == 'I' || c == 't' || c == 'f';
  }

  [[noreturn]] static void fail_whole(simdjson::error_code error) {
    switch (error) {
      case simdjson::UTF8_ERROR:
        fail(ErrorCode::InvalidModel, "the JSON is not UTF-8: it is damaged, or was re-encoded");
      case simdjson::UNCLOSED_STRING:
      case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
        fail(ErrorCode::InvalidModel, "the JSON ends too soon: the file is truncated or damaged");
      default:
        fail(ErrorCode::InvalidModel, "the JSON is damaged: {}", simdjson::error_message(error));
    }
  }

  [[noreturn]] void fail_here(std::string_view why) const {
    const std::string_view before = text_.substr(0, reached_);
    fail(ErrorCode::InvalidModel, "the JSON is truncated or damaged near line {}, column {}: {}",
         std::ranges::count(before, '\n') + 1, before.size() - before.rfind('\n'), why);
  }

  template <class T, class Result>
  T take(Result&& result) const {
    T value;
    if (std::forward<Result>(result).get(value) != simdjson::SUCCESS)
      fail_here("a comma, colon, quote, bracket or escape is missing or out of place");
    return value;
  }

  // The value's first token, as a view of the caller's text.
  std::string_view token_of(ondemand::value& value) {
    const std::string_view token = trim_space(value.raw_json_token());
    reached_ = std::min<size_t>(token.data() - padded_.data(), text_.size());
    if (token.empty() || reached_ == text_.size()) fail_here("it ends too soon");
    return text_.substr(reached_, token.size());
  }

  // A view of `unescaped` that outlives the parser. Its text in the file begins at `start`.
  std::string_view keep(std::string_view unescaped, size_t start) {
    const std::string_view in_file = text_.substr(start, unescaped.size());
    return in_file == unescaped ? in_file : document_.unescaped_.emplace_back(unescaped);
  }

  void add_scalar(Kind kind, std::string_view key, std::string_view bytes) {
    entries_.push_back({.kind = kind, .end = entries_.size() + 1, .key = key, .bytes = bytes});
  }

  void add(ondemand::value& value, std::string_view key, int depth) {
    const std::string_view token = token_of(value);
    if (token.front() == '"') {
      add_scalar(Kind::String, key, keep(take<std::string_view>(value.get_string()), reached_ + 1));
    } else if (starts_number(token.front())) {
      add_scalar(Kind::Number, key, token);
    } else if (token == "null") {
      add_scalar(Kind::Null, key, {});
    } else if (token == "{" || token == "[") {
      if (depth == kMaxDepth) fail_here(fmt::format("it nests more than {} deep", kMaxDepth));
      const size_t index = entries_.size();
      entries_.emplace_back();
      DocumentEntry entry = token == "{" ? add_members(value, depth) : add_items(value, depth);
      entry.key = key;
      entry.end = entries_.size();
      entries_[index] = entry;
    } else {
      fail_here(fmt::format("expected a value, but found {}", excerpt(token)));
    }
  }

  DocumentEntry add_members(ondemand::value& value, int depth) {
    DocumentEntry entry{.kind = Kind::Object};
    for (auto member : take<ondemand::object>(value.get_object())) {
      auto field = take<ondemand::field>(std::move(member));
      const size_t start = field.key().raw() - padded_.data();
      add(field.value(), keep(take<std::string_view>(field.unescaped_key()), start), depth + 1);
      ++entry.size;
    }
    return entry;
  }

  DocumentEntry add_items(ondemand::value& value, int depth) {
    DocumentEntry entry{.kind = Kind::Numbers};
    for (auto result : take<ondemand::array>(value.get_array())) {
      auto item = take<ondemand::value>(std::move(result));
      const std::string_view token = token_of(item);
      if (entry.kind == Kind::Numbers && starts_number(token.front())) {
        entry.bytes = {entry.size == 0 ? token.data() : entry.bytes.data(),
                       token.data() + token.size()};
      } else {
        for (const std::string_view number : split_on(std::exchange(entry.bytes, {}), ","))
          add_scalar(Kind::Number, {}, trim_space(number));
        entry.kind = Kind::List;
        add(item, {}, depth + 1);
      }
      ++entry.size;
    }
    return entry;
  }

  std::string_view text_;
  simdjson::padded_string padded_;
  Document& document_;
  std::vector<DocumentEntry>& entries_;
  size_t reached_ = 0;  // Where the last value began.
};

Document Document::from_json(std::string_view text) {
  Document document;
  JsonParser(text, document).parse();
  return document;
}

}  // namespace tael
