#include "table/text_decoder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "table/encoding_guess.h"

namespace tael {
namespace {

constexpr size_t kChunkBytes = 1 << 17;

// Where the line with the first byte beyond ASCII starts, or the size if there is no such byte.
size_t ascii_lines_length(std::string_view bytes) {
  const size_t ascii = ascii_length(bytes);
  return ascii == bytes.size() ? ascii : bytes.find_last_of("\r\n", ascii) + 1;
}

}  // namespace

TextDecoder::TextDecoder(ByteStream& bytes, const TableOptions& options,
                         std::vector<std::string> names)
    : bytes_(bytes), flag_(options.flag("encoding")), names_(std::move(names)) {
  const std::string_view known =
      options.encoding.empty() ? evident_encoding(bytes.peek(4096)) : options.encoding;
  if (!known.empty()) use(known);
}

std::string_view TextDecoder::guess() const {
  return guessed_ && encoding_ != kUtf8 ? std::string_view(encoding_) : "";
}

void TextDecoder::use(std::string_view encoding) {
  encoding_ = encoding;
  transcoder_.emplace(encoding);
}

bool TextDecoder::append_to(std::string& text) {
  if (ended_ && raw_.empty()) return false;
  if (!ended_) ended_ = bytes_.append_to(raw_, kChunkBytes) < kChunkBytes;
  const size_t before = text.size();
  if (!transcoder_) {
    pass_ascii_lines(text);
    // Judge only once a whole chunk from the line in doubt is at hand.
    if (text.size() == before && !raw_.empty()) settle();
  }
  if (transcoder_) convert(text);

  if (std::exchange(at_start_, false) &&
      std::string_view(text).substr(before).starts_with(kByteOrderMark))
    text.erase(before, kByteOrderMark.size());
  return true;
}

void TextDecoder::pass_ascii_lines(std::string& text) {
  const size_t length = ascii_lines_length(raw_);
  text.append(raw_, 0, length);
  raw_.erase(0, length);
}

void TextDecoder::settle() {
  const EncodingGuess guess = guess_encoding(raw_, ended_, names_);
  if (!guess.doubt.empty()) {
    fail(ErrorCode::InvalidArgument,
         "the file is not in UTF-8, and its encoding is unclear: {}. Name the encoding, as in {} "
         "windows-1252",
         guess.doubt, flag_);
  }
  guessed_ = true;
  use(guess.encoding);
}

void TextDecoder::convert(std::string& text) {
  raw_.erase(0, transcoder_->append(raw_, text));
  if (ended_ ? raw_.empty() : !Transcoder::is_invalid(raw_.size())) return;
  fail(ErrorCode::InvalidArgument,
       "the byte 0x{:02X} is not valid here in {}{}. If the file is in another encoding, name it "
       "with {}; otherwise it is damaged, cut short, or joined from files in two encodings",
       static_cast<unsigned char>(raw_[0]), encoding_,
       guessed_ ? ", which the lines above are in" : "", flag_);
}

}  // namespace tael
