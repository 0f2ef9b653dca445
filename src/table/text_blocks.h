#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "table/table.h"
#include "table/text_decoder.h"

namespace tael {

// LF, CRLF and a lone CR each end a line.
int64_t count_line_ends(std::string_view text);

// Cuts a text into blocks of whole records, and counts its lines.
class TextBlocks {
 public:
  TextBlocks(std::unique_ptr<ByteStream> bytes, const TableOptions& options,
             const RowSchema& schema);

  // The text that has not been taken: a block or more of it, and several lines.
  std::string_view head();
  bool head_is_all() const { return ended_; }
  void skip(size_t length);

  // `whole_length` gives the length of the whole records that a text starts with. What is left at
  // the end counts as a record. `unending` says what may be wrong if a record never ends.
  bool read(Block& block, FunctionRef<size_t(std::string_view)> whole_length,
            std::string_view unending);

  double share_read() const { return bytes_->share_read(); }
  // How the text was decoded, where the user should know.
  std::vector<std::string> notes() const;

 private:
  void fill(size_t length);

  std::unique_ptr<ByteStream> bytes_;
  TextDecoder decoder_;
  std::string encoding_flag_;
  std::string pending_;
  int64_t line_ = 1;  // Of the start of pending_.
  bool ended_ = false;
};

}  // namespace tael
