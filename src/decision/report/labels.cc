#include "decision/report/labels.h"

#include "table/row_reader.h"

namespace tael::decision {
namespace {

bool means_bad(std::string_view label, std::string_view bad) {
  const auto number_in = [](std::string_view text) {
    const std::optional<double> number = parse_number(text, DecimalMark::PointOnly);
    return number ? number : parse_number(text, DecimalMark::Comma);
  };
  const std::optional<double> number = number_in(label);
  if (!bad.empty()) return label == bad || (number && number == number_in(bad));
  if (number == 0 || number == 1) return number == 1;
  fail(ErrorCode::InvalidArgument, "the label {} is not 0 or 1; --positive names the bad one",
       in_quotes(label));
}

}  // namespace

Labels::Labels(const std::string& path, TableOptions options, std::string_view bad) {
  // The table reader fills a model's columns, so the label poses as the only one.
  Graph graph;
  graph.add_input("label", {DType::String, {Dim::symbol(kBatchSymbol), 1}},
                  {{.name = std::exchange(options.label, {})}});
  const RowSchema schema(graph);
  const std::unique_ptr<Table> table = open_table(path, schema, options);
  RowReader reader(*table, schema);
  bool any_is_bad = false;
  for (Block block; table->read(block);) {
    for (reader.start(block); reader.read(1);) {
      if (!reader.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader.problem());
      const RowInfo& row = reader.rows()[0];
      const std::string_view label =
          trim(reader.batch().tensors()[0].values<std::string_view>()[0]);
      if (label.empty() || (label != bad && means_missing(label))) continue;
      at_place(fmt::format("line {}", row.line), [&] {
        if (row.id.empty()) fail(ErrorCode::InvalidArgument, "this label has no id");
        const bool is_bad = means_bad(label, bad);
        any_is_bad |= is_bad;
        if (is_bad_.emplace(row.id, is_bad).first->second == is_bad) return;
        fail(ErrorCode::InvalidArgument, "the id {} has another label above", in_quotes(row.id));
      });
    }
  }
  if (!bad.empty() && !any_is_bad)
    fail(ErrorCode::InvalidArgument, "no row has the label {}", in_quotes(bad));
}

std::optional<bool> Labels::is_bad(std::string_view id) const {
  const auto found = is_bad_.find(id);
  return found == is_bad_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tael::decision
