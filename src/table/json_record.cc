#include "table/json_record.h"

#include <string>

#include <simdjson.h>

#include "base/error.h"

namespace tael {
namespace {

constexpr int kDeepest = 32;

void check(simdjson::error_code error) {
  if (error == simdjson::SUCCESS) return;
  const bool is_vague = error == simdjson::TAPE_ERROR || error == simdjson::INCORRECT_TYPE;
  fail(ErrorCode::InvalidArgument, "this is not valid JSON: {}",
       is_vague ? "a comma, colon, quote or bracket is missing or out of place"
                : simdjson::error_message(error));
}

}  // namespace

size_t json_record_length(std::string_view text) {
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; at += text[at] == '\\' ? 2 : 1) {
        if (text[at] == '\n') return at + 1;  // The parser will refuse it.
      }
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return at + 1;
    }
  }
  return text.npos;
}

class JsonFlattener::Walker {
 public:
  using Visit = FunctionRef<void(const JsonCell&)>;

  void flatten(std::string_view record, Visit visit) {
    padded_.assign(record).append(simdjson::SIMDJSON_PADDING, ' ');
    path_.clear();
    simdjson::ondemand::document document;
    check(parser_.iterate(padded_.data(), record.size(), padded_.size()).get(document));
    simdjson::ondemand::value root;
    check(document.get_value().get(root));
    walk_members(root, record[0] == '{', 0, visit);
  }

 private:
  void walk_members(simdjson::ondemand::value& container, bool is_object, int depth, Visit visit) {
    if (depth == kDeepest) fail(ErrorCode::Unsupported, "values nest more than {} deep", kDeepest);
    if (depth > 0) path_ += '.';
    const size_t prefix = path_.size();
    if (is_object) {
      simdjson::ondemand::object object;
      check(container.get_object().get(object));
      for (auto member : object) {
        std::string_view key;
        check(member.unescaped_key().get(key));
        path_.replace(prefix, path_.npos, key);
        walk(member.value(), depth, visit);
      }
      return;
    }
    simdjson::ondemand::array array;
    check(container.get_array().get(array));
    int64_t index = 0;
    for (auto element : array) {
      path_.replace(prefix, path_.npos, std::to_string(index++));
      walk(element, depth, visit);
    }
  }

  void walk(simdjson::simdjson_result<simdjson::ondemand::value> found, int depth, Visit visit) {
    simdjson::ondemand::value value;
    check(std::move(found).get(value));
    std::string_view text = value.raw_json_token();
    const char first = text.empty() ? ',' : text[0];
    if (first == '{' || first == '[') {
      visit({.path = path_, .is_container = true});
      return walk_members(value, first == '{', depth + 1, visit);
    }
    if (first == '"') {
      check(value.get_string().get(text));
    } else {
      if (std::string_view(",:]}").find(first) != text.npos) check(simdjson::TAPE_ERROR);
      text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
      if (text == "null" || text == "NaN") text = {};
    }
    visit({.path = path_, .text = text});
  }

  simdjson::ondemand::parser parser_;
  std::string padded_;
  std::string path_;
};

JsonFlattener::JsonFlattener() : walker_(std::make_unique<Walker>()) {}
JsonFlattener::~JsonFlattener() = default;

void JsonFlattener::flatten(std::string_view record, FunctionRef<void(const JsonCell&)> visit) {
  walker_->flatten(record, visit);
}

}  // namespace tael
