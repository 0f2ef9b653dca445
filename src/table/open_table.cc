#include <algorithm>
#include <array>
#include <filesystem>

#include "base/module.h"
#include "table/formats.h"
#include "table/lent_tables.h"
#include "table/modules.h"
#include "table/npy.h"
#include "table/workbook.h"

namespace tael {
namespace {

using namespace std::string_view_literals;

constexpr size_t kStartBytes = 4096;
constexpr size_t kMostBytesHeld = size_t{1} << 30;

struct ForeignFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::array<ForeignFormat, 7> kForeignFormats = {{
    {"\xD0\xCF\x11\xE0", "an Excel workbook in the old format, or one with a password",
     "save it as a plain .xlsx or as CSV"},
    {"PARE", "an encrypted Parquet file", "export it without encryption"},
    {"FEA1", "in the first version of Feather", "save it again with a newer library"},
    {"SQLite format 3\0"sv, "an SQLite database", "export the table as CSV"},
    {"%PDF-", "a PDF document", "export the table as CSV"},
    {"BZh91AY", "in bzip2", "pipe it in: bzcat FILE | tael ... -"},
    {"\xFD\x37zXZ", "in xz", "pipe it in: xzcat FILE | tael ... -"},
}};

// Text has no such byte, so a header that only begins as a binary format does, as PARENT, is text.
bool is_control(unsigned char byte) { return byte < '\t'; }

bool is_parquet_or_arrow(std::string_view start) {
  return (start.starts_with("PAR1") || start.starts_with("ARROW1") ||
          start.starts_with("\xFF\xFF\xFF\xFF")) &&
         std::ranges::any_of(start, is_control);
}

// For a format that is read from its end, and so cannot stream from a pipe or out of gzip.
std::string read_all(ByteStream& bytes) {
  std::string all;
  while (bytes.append_to(all, 1 << 20) > 0) {
    if (all.size() <= kMostBytesHeld) continue;
    fail(
        ErrorCode::InvalidArgument,
        "a workbook, and Parquet or Arrow that is piped or compressed whole, is held in memory and "
        "may have {} at most; give a plain file of Parquet or CSV",
        format_bytes(kMostBytesHeld));
  }
  return all;
}

void refuse_foreign(std::string_view start, const TableOptions& options) {
  const bool has_control_byte = std::ranges::any_of(start, is_control);
  for (const auto& [magic, name, remedy] : kForeignFormats) {
    if (start.starts_with(magic) && (magic.size() > 4 || has_control_byte))
      fail(ErrorCode::Unsupported, "the file is {}; {}", name, remedy);
  }
  if (options.encoding.empty() && evident_encoding(start).empty() &&
      std::ranges::count_if(start, is_control) > 1 + start.size() / 64) {
    fail(ErrorCode::Unsupported,
         "the file is not text; a table is CSV, JSON Lines, Parquet, Arrow, an Excel workbook or "
         "NPY");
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

TableFile open_table_file(const std::string& path, const RowSchema& schema, TableOptions& options) {
  if (std::unique_ptr<BatchSource> lent = open_lent_table(path)) return {std::move(lent)};
  if (std::error_code left_to_open;
      path != "-" && std::filesystem::is_directory(path, left_to_open))
    return {open_parquet_folder(path)};
  auto bytes = std::make_unique<ByteStream>(path);
  const std::string_view start = bytes->peek(kStartBytes);
  if (is_workbook(start)) {
    // The sheet's own numbers have a point, so a text such as 1,234 must not settle another mark.
    options.decimal = options.decimal.value_or(DecimalMark::PointOnly);
    options.delimiter = ',';
    options.encoding = kUtf8;
    SheetOptions sheet{options.sheet, options.flag("sheet"), *options.decimal};
    for (const Field& field : schema.fields()) sheet.columns.push_back(field.name);
    return {nullptr, ByteStream::of(sheet_as_csv(read_all(*bytes), sheet))};
  }
  if (!options.sheet.empty())
    fail(ErrorCode::InvalidArgument, "{} is for an Excel workbook", options.flag("sheet"));
  if (!is_parquet_or_arrow(start)) return {nullptr, std::move(bytes)};
  const ArrowModule& arrow = load_module<ArrowModule>();
  return {path != "-" && bytes->can_seek() ? arrow.open_file(path)
                                           : arrow.open_bytes(read_all(*bytes))};
}

std::unique_ptr<Table> open_table(const std::string& path, const RowSchema& schema,
                                  const TableOptions& given) {
  TableOptions options = given;
  auto [batches, bytes] = open_table_file(path, schema, options);
  if (batches) return open_arrow_table(std::move(batches), schema, options);
  if (is_npy(bytes->peek(kStartBytes))) return open_npy_table(std::move(bytes), schema, options);
  std::unique_ptr<TextBlocks> text = open_text(std::move(bytes), schema, options);
  if (!options.delimiter && is_json(text->head()))
    return open_json_table(std::move(text), schema, options);
  return open_csv_table(std::move(text), schema, options);
}

}  // namespace tael
