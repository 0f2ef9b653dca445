#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace tael {

// Writes one UBJSON object. A library's binary format is read by rewriting it as the document that
// the library would write today, so that one importer gives both their meaning.
//
// Each function adds a member of the object that is open or, ignoring the key, an item of the list.
class UbjsonWriter {
 public:
  // A damaged file can refer to one part of itself many times over. So the writer throws
  // InvalidModel once it has written far more than the `source_bytes` that it is made from.
  explicit UbjsonWriter(size_t source_bytes) : most_bytes_(16 * source_bytes + (1 << 20)) {}

  void object(std::string_view key, FunctionRef<void()> members);
  void list(std::string_view key, FunctionRef<void()> items);
  void text(std::string_view key, std::string_view value);
  // These two are for int32_t, int64_t, float and double.
  template <class T>
  void number(std::string_view key, T value);
  template <class T>
  void numbers(std::string_view key, const std::vector<T>& values);

  std::string finish() && { return std::move(bytes_) + '}'; }

 private:
  void start(std::string_view key, char marker);
  void container(std::string_view key, bool is_list, FunctionRef<void()> content);
  void append_length(size_t length);
  template <class T>
  void append(T value);

  std::string bytes_ = "{";
  size_t most_bytes_;
  bool in_list_ = false;
};

}  // namespace tael
