#include "table/csv_splitter.h"

#include <algorithm>
#include <array>
#include <bit>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/error.h"
#include "base/strings.h"
#include "table/text_blocks.h"

namespace tael {
namespace {

constexpr size_t kWindow = 64;
constexpr size_t kNowhere = std::string_view::npos;

// A bit for each of kWindow bytes: whether it is the delimiter, a quote or a line end.
uint64_t special_bits(const char* bytes, char delimiter) {
  uint64_t bits = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
  for (size_t at = 0; at < kWindow; at += 16) {
    const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + at));
    const auto is = [&](char c) { return _mm_cmpeq_epi8(part, _mm_set1_epi8(c)); };
    bits |= static_cast<uint64_t>(_mm_movemask_epi8(is(delimiter) | is('"') | is('\n') | is('\r')))
            << at;
  }
#else
  for (size_t at = 0; at < kWindow; ++at) {
    const char c = bytes[at];
    bits |= static_cast<uint64_t>(c == delimiter || c == '"' || c == '\n' || c == '\r') << at;
  }
#endif
  return bits;
}

bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool pads(char c, char delimiter) { return c != delimiter && (c == ' ' || c == '\t'); }

// The quote that closes the one at `open`.
size_t closing_quote(std::string_view text, size_t open) {
  size_t at = text.find('"', open + 1);
  while (at != kNowhere && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

bool starts_cell(std::string_view text, size_t at, char delimiter) {
  while (at > 0 && pads(text[at - 1], delimiter)) --at;
  return at == 0 || text[at - 1] == delimiter || is_line_end(text[at - 1]);
}

}  // namespace

void CsvSplitter::start(std::string_view text, int64_t first_line) {
  text_ = text;
  offset_ = 0;
  next_line_ = first_line;
}

uint64_t CsvSplitter::special_bytes(size_t at) const {
  if (at + kWindow <= text_.size()) return special_bits(text_.data() + at, delimiter_);
  std::array<char, kWindow> padded;
  padded.fill('\n');  // The end of the text ends a record too.
  text_.substr(at).copy(padded.data(), kWindow);
  return special_bits(padded.data(), delimiter_);
}

bool CsvSplitter::next() {
  if (offset_ >= text_.size()) return false;
  record_line_ = next_line_;
  cell_count_ = 0;
  quoted_cells_.clear();
  unescaped_.clear();
  fault_ = Fault::None;

  size_t cell_start = offset_;
  for (size_t window = offset_;;) {
    if (cells_.size() <= cell_count_ + kWindow) cells_.resize(2 * cell_count_ + 2 * kWindow);
    std::string_view* cell = &cells_[cell_count_];
    size_t stop = kNowhere;  // At a quote or a line end.
    for (uint64_t bits = special_bytes(window); bits != 0; bits &= bits - 1) {
      const size_t at = window + std::countr_zero(bits);
      if (at == text_.size() || text_[at] != delimiter_) {
        stop = at;
        break;
      }
      *cell++ = {text_.data() + cell_start, at - cell_start};
      cell_start = at + 1;
    }
    cell_count_ = cell - cells_.data();

    if (stop == kNowhere) {
      window += kWindow;
    } else if (stop == text_.size() || text_[stop] != '"') {
      cells_[cell_count_++] = text_.substr(cell_start, stop - cell_start);
      end_record(stop);
      return true;
    } else if (!is_padding(cell_start, stop)) {
      window = stop + 1;
    } else {
      const size_t end = read_quoted(stop);
      if (end == text_.size() || text_[end] != delimiter_) {
        end_record(end);
        return true;
      }
      window = cell_start = end + 1;
    }
  }
}

bool CsvSplitter::is_padding(size_t from, size_t to) const {
  return std::ranges::all_of(text_.substr(from, to - from),
                             [&](char c) { return pads(c, delimiter_); });
}

// Adds the cell, and returns where it ends.
size_t CsvSplitter::read_quoted(size_t open) {
  const size_t close = std::min(closing_quote(text_, open), text_.size());
  std::string_view cell = text_.substr(open + 1, close - open - 1);
  next_line_ += count_line_ends(cell);
  if (cell.find('"') != kNowhere) {
    if (unescaped_.empty()) unescaped_.reserve(text_.size());
    const size_t start = unescaped_.size();
    for (size_t at = 0; at < cell.size(); at += cell[at] == '"' ? 2 : 1) unescaped_ += cell[at];
    cell = std::string_view(unescaped_).substr(start);
  }

  size_t end = close;
  while (end < text_.size() && text_[end] != delimiter_ && !is_line_end(text_[end])) ++end;
  if (close == text_.size() || (fault_ == Fault::None && !is_padding(close + 1, end))) {
    fault_ = close == text_.size() ? Fault::UnclosedQuote : Fault::TextAfterQuote;
    faulty_cell_ = cell_count_;
  }
  quoted_cells_.push_back(cell_count_);
  cells_[cell_count_++] = cell;
  return end;
}

void CsvSplitter::end_record(size_t line_end) {
  const size_t length = text_.substr(line_end).starts_with("\r\n") ? 2 : 1;
  offset_ = std::min(line_end + length, text_.size());
  ++next_line_;
}

// After a stray quote, there is no telling how many rows a cell has swallowed.
void CsvSplitter::refuse_fault() const {
  if (fault_ == Fault::None) return;
  fail(ErrorCode::InvalidArgument,
       "line {}, column {}: {}. Within a quoted cell, a quote is written twice", record_line_,
       faulty_cell_ + 1,
       fault_ == Fault::UnclosedQuote
           ? "a quote opens here and never closes"
           : "a quoted cell starts here, and text follows its closing quote");
}

bool CsvSplitter::was_quoted(size_t cell) const {
  return std::ranges::binary_search(quoted_cells_, cell);
}

size_t whole_csv_length(std::string_view text, char delimiter) {
  if (text.ends_with('\r')) text.remove_suffix(1);  // An LF may follow.
  size_t whole = 0;
  for (size_t from = 0;;) {
    size_t open = text.find('"', from);
    while (open != kNowhere && !starts_cell(text, open, delimiter)) open = text.find('"', open + 1);
    size_t end = std::min(open, text.size());
    while (end > from && !is_line_end(text[end - 1])) --end;
    if (end > from) whole = end;

    const size_t close = open == kNowhere ? kNowhere : closing_quote(text, open);
    if (close == kNowhere) return whole;
    from = close + 1;
  }
}

bool are_blank(std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return trim(cell).empty(); });
}

}  // namespace tael
