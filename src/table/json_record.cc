#include "table/json_record.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "json/reader.h"

namespace tael {
namespace {

constexpr int kDeepest = 32;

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

  void flatten(std::string_view record, const Visit& visit) {
    visit_ = &visit;
    path_.clear();
    prefixes_.clear();
    json_.read(record, kDeepest, *this);
  }

  size_t open(bool /*is_object*/) {
    if (!prefixes_.empty()) {
      (*visit_)({.path = path_, .is_container = true});
      path_ += '.';
    }
    return prefixes_.emplace_back(path_.size());
  }

  void close(size_t /*prefix*/, size_t /*count*/) { prefixes_.pop_back(); }
  void key(std::string_view name) { path_.replace(prefixes_.back(), path_.npos, name); }
  void element(size_t prefix, size_t index) {
    path_.replace(prefix, path_.npos, std::to_string(index));
  }
  void string(std::string_view text) { (*visit_)({.path = path_, .text = text}); }
  void word(std::string_view token) {
    string(token == "null" || token == "NaN" ? std::string_view() : token);
  }

  [[noreturn]] static void refuse(std::string_view reason) {
    fail(ErrorCode::InvalidArgument, "this is not valid JSON: {}", reason);
  }

 private:
  JsonReader json_;
  const Visit* visit_ = nullptr;
  std::string path_;
  std::vector<size_t> prefixes_;  // The length of the path of each open container.
};

JsonFlattener::JsonFlattener() : walker_(std::make_unique<Walker>()) {}
JsonFlattener::~JsonFlattener() = default;

void JsonFlattener::flatten(std::string_view record, FunctionRef<void(const JsonCell&)> visit) {
  walker_->flatten(record, visit);
}

}  // namespace tael
