#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/function_ref.h"

namespace tael {

// The length of the object or array that `text` starts with, by its brackets alone; npos if it does
// not close.
size_t json_record_length(std::string_view text);

// Calls visit(record) for the whole records that `text` starts with, and returns their length.
// Spaces and commas may stand between them.
size_t for_each_json_record(std::string_view text, FunctionRef<void(std::string_view)> visit);

struct JsonCell {
  std::string_view path;  // "amount", "card.country", "history.0".
  // A string's characters, or any other scalar's token. For null and NaN, a default view.
  std::string_view text;
  bool is_container = false;  // Its members follow it.
};

// Reads one object or array as a flat list of values.
class JsonFlattener {
 public:
  JsonFlattener();
  ~JsonFlattener();

  // A value's text lasts until the next call, and its path until `visit` returns. Throws
  // InvalidArgument if the record is not JSON.
  void flatten(std::string_view record, FunctionRef<void(const JsonCell&)> visit);

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

}  // namespace tael
