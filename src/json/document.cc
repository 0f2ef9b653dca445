#include "json/document.h"

#include "base/error.h"
#include "json/reader.h"

namespace tael {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t kLargeText = size_t{1} << 20;
constexpr size_t kLargestText = size_t{1} << 29;  // So that JsonValue can count its values.

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_number(std::string_view token) {
  size_t at = token.starts_with('-') ? 1 : 0;
  const auto accept = [&](char a, char b) {
    return at < token.size() && (token[at] == a || token[at] == b) && ++at > 0;
  };
  const auto digits = [&] {
    const size_t start = at;
    while (at < token.size() && is_digit(token[at])) ++at;
    return at > start;
  };
  if (!accept('0', '0') && !digits()) {
    const std::string_view word = token.substr(at);
    return word == "NaN" || word == "Infinity" || word == "Inf";
  }
  if (accept('.', '.') && !digits()) return false;
  if (accept('e', 'E')) {
    accept('+', '-');
    if (!digits()) return false;
  }
  return at == token.size();
}

}  // namespace

// Lays the values out in the order of the text, each container before its contents.
class JsonDocument::Reader {
 public:
  const JsonValue& read(std::string_view text) {
    if (text.size() >= kLargestText)
      fail(ErrorCode::InvalidArgument, "JSON of 512 MiB or more is not read: use binary tensors");
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    values_.clear();
    json_.read(text, kMaxDepth, *this);
    return values_.front();
  }

  bool is_large() const { return json_.capacity() > kLargeText; }

  size_t open(bool is_object) {
    values_.emplace_back(is_object ? Kind::Object : Kind::Array, std::string_view());
    return values_.size() - 1;
  }

  void close(size_t index, size_t count) {
    values_[index].size_ = count;
    values_[index].extent_ = values_.size() - index;
  }

  void key(std::string_view name) { string(name); }
  void element(size_t /*array*/, size_t /*index*/) {}
  void string(std::string_view text) { values_.emplace_back(Kind::String, text); }

  void word(std::string_view token) {
    if (is_number(token))
      values_.emplace_back(Kind::Number, token);
    else if (token == "true" || token == "false")
      values_.emplace_back(Kind::Bool, token);
    else if (token == "null")
      values_.emplace_back(Kind::Null, token);
    else
      refuse("expected a value");
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    if (json_.offset() == JsonReader::kNowhere)
      fail(ErrorCode::InvalidArgument, "the JSON is not valid: {}", reason);
    fail(ErrorCode::InvalidArgument, "the JSON is not valid, at or just after byte {}: {}",
         json_.offset(), reason);
  }

 private:
  JsonReader json_;
  std::vector<JsonValue> values_;
};

JsonDocument::JsonDocument() : reader_(std::make_unique<Reader>()) {}
JsonDocument::~JsonDocument() = default;

const JsonValue& JsonDocument::parse(std::string_view text) { return reader_->read(text); }

void JsonDocument::shrink() {
  if (reader_->is_large()) reader_ = std::make_unique<Reader>();
}

}  // namespace tael
