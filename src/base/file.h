#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/buffer.h"

namespace tael {

// Throws NotFound or Io as "cannot <action> <path>: <errno's text>".
[[noreturn]] void fail_from_errno(std::string_view action, std::string_view path);

// A read-only mapping, which processes share. What cannot be mapped, such as a pipe, is read.
// A mapped file must be replaced by renaming, never rewritten in place.
Buffer map_file(const std::string& path);

// A private copy of the file, which later changes to the file do not reach.
Buffer read_file(const std::string& path);

// A file that appears whole or not at all. Until commit(), a failure, a signal or a crash leaves
// `path` as it was. A path that is not a regular file, such as a pipe, is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // Unbuffered: pass large pieces.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  // Syncs the bytes and gives them their name.
  void commit();

 private:
  std::string path_;
  std::string temporary_;  // Empty where `path_` is written directly.
  int descriptor_ = -1;
  bool unnamed_ = false;  // The bytes have no name yet, so the kernel frees them if we die.
};

}  // namespace tael
