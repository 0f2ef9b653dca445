#include "decision/report/labels.h"

#include <utf8proc.h>

#include "base/utf8.h"
#include "table/row_reader.h"

namespace tael::decision {

void read_keyed_table(const std::string& path, const TableOptions& options,
                      std::span<const std::string> texts, std::span<const std::string> numbers,
                      FunctionRef<void(const KeyedRow& row, std::string_view place)> visit) {
  // The table reader fills a model's columns, so these pose as those.
  Graph graph;
  const auto add_input = [&](const char* name, DType type, std::span<const std::string> names) {
    std::vector<Column> columns;
    for (const std::string& each : names) columns.push_back({.name = each});
    if (!names.empty())
      graph.add_input(name, {type, {Dim::symbol(kBatchSymbol), std::ssize(names)}}, columns);
  };
  add_input("texts", DType::String, texts);
  add_input("numbers", DType::F64, numbers);
  const RowSchema schema(graph);
  const std::unique_ptr<Table> table = open_table(path, schema, options);
  RowReader reader(*table, schema);
  for (Block block; table->read(block);) {
    for (reader.start(block); reader.read(1);) {
      if (!reader.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader.problem());
      const std::span<const TensorView> values = reader.tensors();
      KeyedRow row{trim(reader.rows()[0].id)};
      if (!texts.empty()) row.texts = values.front().values<std::string_view>();
      if (!numbers.empty()) row.numbers = values.back().values<double>();
      const std::string place = fmt::format("{} {}", table->unit(), reader.rows()[0].line);
      at_place(place, [&] { visit(row, place); });
    }
  }
}

std::string_view plain_id(std::string_view id) {
  const size_t digits = id.find_first_not_of("0123456789");
  return digits != 0 && digits != id.npos && id.substr(digits) == ".0" ? id.substr(0, digits) : id;
}

std::string spelling_key(std::string_view text) {
  std::string key;
  for (const char32_t character : to_utf32(tidy(text)))
    append_utf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)), key);
  while (!key.empty() && (key.back() == '.' || static_cast<uint8_t>(key.back()) <= ' '))
    key.pop_back();
  return key;
}

std::optional<bool> read_label(std::string_view label, std::string_view bad) {
  label = trim(label);
  if (label.empty() || (label != bad && means_missing(label))) return std::nullopt;
  const auto number_in = [](std::string_view text) {
    const std::optional<double> number = parse_number(text, DecimalMark::PointOnly);
    return number ? number : parse_number(text, DecimalMark::Comma);
  };
  const std::optional<double> number = number_in(label);
  if (!bad.empty()) {
    return label == bad || spelling_key(label) == spelling_key(bad) ||
           (number && number == number_in(bad));
  }
  if (number == 0 || number == 1) return number == 1;
  fail(ErrorCode::InvalidArgument, "the label {} is not 0 or 1; {} names the bad one",
       in_quotes(label), setting_name("--positive"));
}

Labels::Labels(const std::string& path, TableOptions options, std::string_view bad) {
  const std::string column = std::exchange(options.label, {});
  bool any_is_bad = false;
  read_keyed_table(path, options, {&column, 1}, {}, [&](const KeyedRow& row, std::string_view) {
    const std::optional<bool> is_bad = read_label(row.texts[0], bad);
    if (!is_bad) return;
    if (row.id.empty()) fail(ErrorCode::InvalidArgument, "this label has no id");
    any_is_bad |= *is_bad;
    if (is_bad_.emplace(plain_id(row.id), *is_bad).first->second != *is_bad)
      fail(ErrorCode::InvalidArgument, "the id {} has another label above", in_quotes(row.id));
  });
  if (!bad.empty() && !any_is_bad)
    fail(ErrorCode::InvalidArgument, "no row has the label {}", in_quotes(bad));
}

std::optional<bool> Labels::is_bad(std::string_view id) const {
  const auto found = is_bad_.find(plain_id(id));
  return found == is_bad_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tael::decision
