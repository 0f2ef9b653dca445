#include "table/text_blocks.h"

#include <algorithm>

#include "base/strings.h"
#include "base/utf8.h"

namespace tael {
namespace {

constexpr size_t kMostRecordBytes = 16 << 20;

std::vector<std::string> names_beyond_ascii(const RowSchema& schema, const TableOptions& options) {
  constexpr size_t kEnough = 256;
  std::vector<std::string> names;
  const auto consider = [&](const std::string& name) {
    if (names.size() < kEnough && ascii_length(name) < name.size()) names.push_back(name);
  };
  consider(options.id);
  consider(options.label);
  for (const Field& field : schema.fields()) consider(field.name);
  for (const Field& field : schema.fields()) {
    if (field.categories) std::ranges::for_each(field.categories->names(), consider);
  }
  return names;
}

}  // namespace

int64_t count_line_ends(std::string_view text) {
  const auto ends_line = [](char c, char next) {
    return (c == '\n') | ((c == '\r') & (next != '\n'));
  };
  constexpr size_t kRun = 128;  // A loop of fixed length is vectorised.
  int64_t count = 0;
  size_t at = 0;
  for (; at + kRun < text.size(); at += kRun) {
    uint8_t in_run = 0;
    for (size_t i = 0; i < kRun; ++i) in_run += ends_line(text[at + i], text[at + i + 1]);
    count += in_run;
  }
  for (; at < text.size(); ++at)
    count += ends_line(text[at], at + 1 < text.size() ? text[at + 1] : '\0');
  return count;
}

TextBlocks::TextBlocks(std::unique_ptr<ByteStream> bytes, const TableOptions& options,
                       const RowSchema& schema)
    : bytes_(std::move(bytes)),
      decoder_(*bytes_, options, names_beyond_ascii(schema, options)),
      encoding_flag_(options.flag("encoding")) {}

void TextBlocks::fill(size_t length) {
  try {
    while (!ended_ && pending_.size() <= length) ended_ = !decoder_.append_to(pending_);
  } catch (const Error& error) {
    fail(error.code(), "line {}: {}", line_ + count_line_ends(pending_), error.what());
  }
}

std::string_view TextBlocks::head() {
  fill(kBlockBytes);
  while (!ended_ && pending_.size() < kMostRecordBytes && count_line_ends(pending_) < 8)
    fill(2 * pending_.size());
  return pending_;
}

void TextBlocks::skip(size_t length) {
  line_ += count_line_ends(std::string_view(pending_).substr(0, length));
  pending_.erase(0, length);
}

bool TextBlocks::read(Block& block, FunctionRef<size_t(std::string_view)> whole_length,
                      std::string_view unending) {
  size_t length = 0;
  for (size_t window = kBlockBytes; length == 0; window *= 2) {
    if (window > kMostRecordBytes) {
      fail(ErrorCode::InvalidArgument, "line {}: the row goes on for more than {}; {}", line_,
           format_bytes(kMostRecordBytes), unending);
    }
    fill(window);
    if (pending_.empty()) return false;
    length = pending_.size() <= window ? pending_.size()
                                       : whole_length(std::string_view(pending_).substr(0, window));
  }
  block.bytes.assign(pending_, 0, length);
  block.first_line = line_;
  block.is_last = ended_ && length == pending_.size();
  skip(length);
  return true;
}

std::vector<std::string> TextBlocks::notes() const {
  if (decoder_.guess().empty()) return {};
  return {fmt::format("read as {}; {} names another encoding", decoder_.guess(), encoding_flag_)};
}

}  // namespace tael
