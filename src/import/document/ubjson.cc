#include "import/document/document.h"
#include "import/document/ubjson_number.h"

namespace tael {

class Document::UbjsonParser {
 public:
  UbjsonParser(std::string_view bytes, Document& document)
      : bytes_(bytes), entries_(document.entries_) {}

  void parse() {
    add(take(1).front(), {}, 0);
    check(position_ == bytes_.size(), "more follows the end of the document");
  }

 private:
  using Kind = DocumentEntry::Kind;

  void check(bool holds, std::string_view why) const {
    check_model(holds, "the UBJSON is truncated or damaged near byte {}: {}", position_, why);
  }

  std::string_view take(size_t count) {
    check(count <= bytes_.size() - position_, "it ends too soon");
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  bool skip(char marker) {
    const bool found = position_ < bytes_.size() && bytes_[position_] == marker;
    position_ += found ? 1 : 0;
    return found;
  }

  // A count of things that each take at least a byte of what remains.
  size_t take_count() {
    const char marker = take(1).front();
    check(ubjson_width(marker) > 0 && !ubjson_is_float(marker), "expected a length");
    const auto count = ubjson_number<uint64_t>(marker, take(ubjson_width(marker)));
    check(count <= bytes_.size() - position_, "a length reaches past the end of the file");
    return count;
  }

  void add(char marker, std::string_view key, int depth) {
    const size_t index = entries_.size();
    entries_.emplace_back();
    DocumentEntry entry = read(marker, depth);
    entry.key = key;
    entry.end = entries_.size();
    entries_[index] = entry;
  }

  DocumentEntry read(char marker, int depth) {
    switch (marker) {
      case 'Z': return {};
      case 'T': return {.kind = Kind::Number, .bytes = "true"};
      case 'F': return {.kind = Kind::Number, .bytes = "false"};
      case 'C': return {.kind = Kind::String, .bytes = take(1)};
      case 'S': return {.kind = Kind::String, .bytes = take(take_count())};
      case '[': return read_container(Kind::List, depth);
      case '{': return read_container(Kind::Object, depth);
      default:
        check(ubjson_width(marker) > 0, "expected a value");
        return {.kind = Kind::Number, .marker = marker, .bytes = take(ubjson_width(marker))};
    }
  }

  DocumentEntry read_container(Kind kind, int depth) {
    check(depth < kMaxDepth, "it nests too deeply");
    const bool typed = skip('$');
    const char type = typed ? take(1).front() : '\0';
    const bool counted = skip('#');
    const size_t count = counted ? take_count() : 0;
    if (typed) {
      check(counted && kind == Kind::List && ubjson_width(type) > 0, "expected a list of numbers");
      return {.kind = Kind::Numbers,
              .marker = type,
              .size = count,
              .bytes = take(count * ubjson_width(type))};
    }
    DocumentEntry entry{.kind = kind};
    for (; counted ? entry.size < count : !skip(kind == Kind::List ? ']' : '}'); ++entry.size) {
      const std::string_view key = kind == Kind::Object ? take(take_count()) : "";
      add(take(1).front(), key, depth + 1);
    }
    return entry;
  }

  std::string_view bytes_;
  std::vector<DocumentEntry>& entries_;
  size_t position_ = 0;
};

Document Document::from_ubjson(std::string_view bytes) {
  Document document;
  UbjsonParser(bytes, document).parse();
  return document;
}

}  // namespace tael
