#include "json/document.h"

#include <algorithm>

#include <simdjson.h>

#include "base/error.h"

namespace tael {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t kLargeText = size_t{1} << 20;
constexpr size_t kLargestText = size_t{1} << 29;  // So that JsonValue can count its values.

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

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

// simdjson finds the structure and reads the strings. Its own reading of scalars rejects NaN, so
// they are taken as raw tokens.
class JsonDocument::Reader {
 public:
  const JsonValue& read(std::string_view text) {
    if (text.size() >= kLargestText)
      fail(ErrorCode::InvalidArgument, "JSON of 512 MiB or more is not read: use binary tensors");
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    size_ = text.size();
    padded_.resize(std::max(padded_.size(), size_ + simdjson::SIMDJSON_PADDING));
    // With a bracket left open, simdjson reads on into the padding, where an earlier text may lie.
    std::fill_n(std::ranges::copy(text, padded_.begin()).out, simdjson::SIMDJSON_PADDING, ' ');
    values_.clear();
    place_ = nullptr;

    simdjson::ondemand::document document;
    check(parser_.iterate(padded_.data(), size_, padded_.size()).get(document));
    simdjson::ondemand::value root;
    const simdjson::error_code error = document.get_value().get(root);
    if (error == simdjson::SCALAR_DOCUMENT_AS_VALUE) reject("expected an object");
    check(error);
    // This version of simdjson checks for the root's closing bracket only when asked by kind.
    const char last = text[text.find_last_not_of(" \t\r\n")];
    const char first = text[text.find_first_not_of(" \t\r\n")];
    if (last != (first == '{' ? '}' : ']')) reject("it is cut short, or something follows it");
    add(root, 1);
    if (document.current_location().get(place_) == simdjson::SUCCESS)
      reject("something follows its end");
    return values_.front();
  }

  bool is_large() const { return padded_.size() > kLargeText; }

 private:
  void add(simdjson::ondemand::value value, int depth) {
    std::string_view token = value.raw_json_token();
    place_ = token.data();
    const char first = token.empty() ? ' ' : token.front();
    if (first == '{' || first == '[') {
      if (depth > kMaxDepth) reject(fmt::format("it is nested more than {} deep", kMaxDepth));
      const size_t index = values_.size();
      values_.emplace_back(first == '{' ? Kind::Object : Kind::Array, std::string_view());
      const size_t size = first == '{' ? add_members(value, depth) : add_elements(value, depth);
      values_[index].size_ = size;
      values_[index].extent_ = values_.size() - index;
      return;
    }
    if (first == '"') {
      check(value.get_string().get(token));
      values_.emplace_back(Kind::String, token);
      return;
    }
    while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
    if (is_number(token))
      values_.emplace_back(Kind::Number, token);
    else if (token == "true" || token == "false")
      values_.emplace_back(Kind::Bool, token);
    else if (token == "null")
      values_.emplace_back(Kind::Null, token);
    else
      reject("expected a value");
  }

  size_t add_elements(simdjson::ondemand::value value, int depth) {
    simdjson::ondemand::array array;
    check(value.get_array().get(array));
    size_t count = 0;
    for (auto element : array) {
      check(element.error());
      add(element.value_unsafe(), depth + 1);
      ++count;
    }
    return count;
  }

  size_t add_members(simdjson::ondemand::value value, int depth) {
    simdjson::ondemand::object object;
    check(value.get_object().get(object));
    size_t count = 0;
    for (auto member : object) {
      std::string_view key;
      check(member.unescaped_key().get(key));
      values_.emplace_back(Kind::String, key);
      add(member.value_unsafe().value(), depth + 1);
      ++count;
    }
    return count;
  }

  void check(simdjson::error_code error) const {
    if (error == simdjson::TAPE_ERROR) reject("a comma, colon, key or bracket is missing or extra");
    if (error != simdjson::SUCCESS) reject(simdjson::error_message(error));
  }

  [[noreturn]] void reject(std::string_view reason) const {
    if (place_ == nullptr) fail(ErrorCode::InvalidArgument, "the JSON is not valid: {}", reason);
    fail(ErrorCode::InvalidArgument, "the JSON is not valid, at or just after byte {}: {}",
         place_ - padded_.data(), reason);
  }

  simdjson::ondemand::parser parser_;
  std::vector<char> padded_;
  size_t size_ = 0;
  const char* place_ = nullptr;  // The latest value.
  std::vector<JsonValue> values_;
};

JsonDocument::JsonDocument() : reader_(std::make_unique<Reader>()) {}
JsonDocument::~JsonDocument() = default;

const JsonValue& JsonDocument::parse(std::string_view text) { return reader_->read(text); }

void JsonDocument::shrink() {
  if (reader_->is_large()) reader_ = std::make_unique<Reader>();
}

}  // namespace tael
