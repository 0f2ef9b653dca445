#include "table/table.h"

#include <algorithm>
#include <array>

#include "table/formats.h"
#include "table/npy.h"

namespace tael {
namespace {

using namespace std::string_view_literals;

constexpr size_t kStartBytes = 4096;

struct ForeignFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::array<ForeignFormat, 9> kForeignFormats = {{
    {"PK\x03\x04", "an Excel workbook or a zip archive", "save or unpack it as CSV"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook", "save it as CSV"},
    {"PAR1\x15", "a Parquet file", "export it as CSV"},
    {"ARROW1\0"sv, "an Arrow file", "export it as CSV"},
    {"SQLite format 3\0"sv, "an SQLite database", "export the table as CSV"},
    {"%PDF-", "a PDF document", "export the table as CSV"},
    {"BZh91AY", "in bzip2", "pipe it in: bzcat FILE | tael ... -"},
    {"\xFD\x37zXZ", "in xz", "pipe it in: xzcat FILE | tael ... -"},
    {"\x28\xB5\x2F\xFD", "in zstd", "pipe it in: zstdcat FILE | tael ... -"},
}};

void refuse_foreign(std::string_view start, const TableOptions& options) {
  for (const auto& [magic, name, remedy] : kForeignFormats) {
    if (start.starts_with(magic)) fail(ErrorCode::Unsupported, "the file is {}; {}", name, remedy);
  }
  const auto is_control = [](unsigned char byte) { return byte < '\t'; };
  if (options.encoding.empty() && evident_encoding(start).empty() &&
      std::ranges::count_if(start, is_control) > 1 + start.size() / 64) {
    fail(ErrorCode::Unsupported, "the file is not text; a table is CSV, JSON Lines or NPY");
  }
}

// "1 4:0.5 7:2".
bool is_libsvm(std::string_view line) {
  return line.find(':') != line.npos && is_number(line.substr(0, line.find(' '))) &&
         line.find_first_not_of("0123456789+-.eE: ") == line.npos;
}

// Text that would be taken for CSV, and get a message that misses the point.
void refuse_look_alikes(std::string_view head) {
  const auto first_line = [&] { return head.substr(0, head.find_first_of("\r\n")); };
  if (is_libsvm(first_line()))
    fail(ErrorCode::Unsupported, "the file is in LibSVM's sparse format; export it as CSV");
  const std::string_view opening = first_line();
  while (head.starts_with("//") || head.starts_with("```") || head.starts_with('#'))
    head.remove_prefix(std::min(head.find_first_not_of("\r\n", first_line().size()), head.size()));
  if (is_json(head)) {
    fail(ErrorCode::InvalidArgument, "line 1: {} is not JSON, as the rows below it are; remove it",
         in_quotes(opening));
  }
}

}  // namespace

std::unique_ptr<TextBlocks> open_text(std::unique_ptr<ByteStream> bytes, const RowSchema& schema,
                                      const TableOptions& options) {
  refuse_foreign(bytes->peek(kStartBytes), options);
  auto text = std::make_unique<TextBlocks>(std::move(bytes), options, schema);
  const std::string_view head = text->head();
  if (head.find_first_not_of(" \t\r\n") == head.npos)
    fail(ErrorCode::InvalidArgument, "the file is empty");
  if (!options.delimiter && !is_json(head)) refuse_look_alikes(head);
  return text;
}

std::unique_ptr<Table> open_table(const std::string& path, const RowSchema& schema,
                                  const TableOptions& options) {
  auto bytes = std::make_unique<ByteStream>(path);
  if (is_npy(bytes->peek(kStartBytes))) return open_npy_table(std::move(bytes), schema, options);
  std::unique_ptr<TextBlocks> text = open_text(std::move(bytes), schema, options);
  if (!options.delimiter && is_json(text->head()))
    return open_json_table(std::move(text), schema, options);
  return open_csv_table(std::move(text), schema, options);
}

}  // namespace tael
