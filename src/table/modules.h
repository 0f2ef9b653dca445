#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/arrow_data.h"

// What tables ask of the libraries that are loaded on demand: see base/module.h. Each throws
// InvalidArgument for damaged bytes, and does not name the file.

namespace tael {

class ArrowModule {
 public:
  static constexpr std::string_view kModuleName = "arrow";
  virtual ~ArrowModule() = default;

  // Each takes Parquet, or Arrow's IPC format as a file or as a stream.
  virtual std::unique_ptr<BatchSource> open_file(const std::string& path) const = 0;
  virtual std::unique_ptr<BatchSource> open_bytes(std::string bytes) const = 0;

  // `write` gets the bytes of a Parquet file, in large pieces.
  virtual std::unique_ptr<BatchSink> make_parquet_sink(
      std::function<void(std::string_view)> write) const = 0;
};

// Unpacks one compressed stream, which may be several joined end to end.
class Decompressor {
 public:
  virtual ~Decompressor() = default;

  // Unpacks some of `packed` into `room`, and moves the start of each past what it has used. With
  // nothing left in `packed`, it gives what it still holds.
  virtual void unpack(std::string_view& packed, std::span<char>& room) = 0;
  // Whether the stream may end here.
  virtual bool is_whole() const = 0;
};

class ZstdModule {
 public:
  static constexpr std::string_view kModuleName = "zstd";
  virtual ~ZstdModule() = default;

  virtual std::unique_ptr<Decompressor> make_decompressor() const = 0;
};

// The words of a text that are not all ASCII. Each ideograph counts as one.
struct WordCensus {
  int64_t words = 0;
  int64_t spelled = 0;  // Those whose letters all belong to some one language.
  int64_t signs = 0;    // Beside words or alone, such as £ and ©.

  double share() const {
    return words == 0 ? 1 : static_cast<double>(spelled) / static_cast<double>(words);
  }
};

class CharsetsModule {
 public:
  static constexpr std::string_view kModuleName = "charsets";
  virtual ~CharsetsModule() = default;

  // The encoding that uchardet takes the bytes to be in, or nothing.
  virtual std::string detect(std::string_view bytes) const = 0;
  // The languages are those that can be written in this encoding.
  virtual WordCensus count_words(std::string_view text, const std::string& encoding) const = 0;
};

// The cells of a workbook's sheet that hold something. Rows and columns count from 0.
struct Sheet {
  enum class Kind : uint8_t {
    Text,     // Also TRUE, FALSE, and an error such as #DIV/0!.
    Number,   // The others are numbers too, that are formatted so.
    Time,     // A date, a time of day or both, in days from `Workbook::first_day`.
    Elapsed,  // In days.
  };
  struct Cell {
    int32_t row = 0;
    int16_t column = 0;
    Kind kind = Kind::Text;
    uint8_t least_digits = 0;  // For a number that its format pads with zeros.
    union {
      double number = 0;
      const std::string* text;
    };
  };
  struct Merge {
    int32_t column = 0;
    int32_t first_row = 0;
    int32_t last_row = 0;
  };

  std::string name;
  bool is_hidden = false;
  std::deque<Cell> cells;
  std::vector<Merge> merges;  // Each by its first column.
  std::string problem;        // Why its cells cannot be trusted, if they cannot.
};

struct Workbook {
  std::vector<Sheet> sheets;
  std::deque<std::string> texts;
  int64_t first_day = 0;  // The day that it numbers 0, in days from 1970.
};

class XlsxModule {
 public:
  static constexpr std::string_view kModuleName = "xlsx";
  virtual ~XlsxModule() = default;

  // Lists all the sheets, and reads the cells of those that `is_wanted`.
  virtual std::unique_ptr<Workbook> read(
      std::string_view bytes, const std::function<bool(const Sheet&)>& is_wanted) const = 0;
};

}  // namespace tael
