#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/byte_stream.h"
#include "table/encoding.h"
#include "table/options.h"

namespace tael {

// Gives a stream as UTF-8, without a byte-order mark. An encoding that is neither given nor evident
// is settled at the first byte beyond ASCII, however late that comes.
class TextDecoder {
 public:
  // `names` are those beyond ASCII that the text is likely to hold.
  TextDecoder(ByteStream& bytes, const TableOptions& options, std::vector<std::string> names);

  // Appends some more text, and returns false once there is none. Before it throws, it appends what
  // comes before the line at fault.
  bool append_to(std::string& text);

  // The encoding, if it was guessed and is not UTF-8.
  std::string_view guess() const;

 private:
  void use(std::string_view encoding);
  void pass_ascii_lines(std::string& text);
  void settle();
  void convert(std::string& text);

  ByteStream& bytes_;
  std::string flag_;
  std::vector<std::string> names_;

  std::string raw_;  // Read, and not yet converted.
  bool at_start_ = true;
  bool ended_ = false;
  std::string encoding_;
  bool guessed_ = false;
  std::optional<Transcoder> transcoder_;
};

}  // namespace tael
