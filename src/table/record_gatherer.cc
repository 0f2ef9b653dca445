#include <algorithm>
#include <functional>
#include <memory_resource>

#include "table/csv_writer.h"
#include "table/formats.h"

namespace tael {
namespace {

// Few enough for the cells, and the text that they view, to stay in the cache.
constexpr size_t kMostCellsGathered = 4096;

class RecordGatherer : public BatchParser {
 public:
  explicit RecordGatherer(const Table& table)
      : table_(table),
        sources_(table.columns().sources),
        parser_(table.make_parser()),
        most_rows_(std::max<size_t>(1, kMostCellsGathered / sources_.size())),
        cells_(most_rows_ * sources_.size()) {}

  void start(const Block& block) override {
    text_ = block.bytes;
    parser_->start(block);
  }

  void next(std::span<RowInfo> rows, ParsedBatch& batch, Remarks& remarks) override {
    copies_.release();
    batch.fields.columns.resize(sources_.size());
    const auto row_stride = static_cast<int64_t>(sources_.size() * sizeof(std::string_view));
    for (size_t i = 0; i < sources_.size(); ++i)
      batch.fields.columns[i] = {DType::String, reinterpret_cast<std::byte*>(&cells_[i]),
                                 row_stride};

    int64_t& count = batch.fields.rows;
    while (count < std::min(rows.size(), most_rows_) && parser_->next(record_)) {
      if (record_.is_empty_row) {
        remarks.add(Remarks::Kind::EmptyRow, 0, record_.line,
                    [] { return "skipped an empty row"; });
        continue;
      }
      describe(rows[count]);
      const std::span cells = std::span(cells_).subspan(count * sources_.size(), sources_.size());
      if (record_.problem.empty()) {
        for (size_t i = 0; i < cells.size(); ++i) cells[i] = kept(record_.cells[sources_[i]]);
        remark_on(rows[count], remarks);
      } else {
        std::ranges::fill(cells, std::string_view());
        batch.problems[count] = record_.problem;
      }
      ++count;
    }
  }

 private:
  // A cell that was unescaped lies in the parser, and lasts only as long as its record.
  std::string_view kept(std::string_view cell) {
    const std::less<> is_before;
    if (!is_before(cell.data(), text_.data()) && is_before(cell.data(), text_.end())) [[likely]]
      return cell;
    if (cell.data() == nullptr) return cell;
    auto* copy = static_cast<char*>(copies_.allocate(cell.size() + 1, 1));
    return {copy, cell.copy(copy, cell.size())};
  }

  void describe(RowInfo& row) const {
    const auto cell_in = [&](int32_t column) {
      return column < std::ssize(record_.cells) ? record_.cells[column] : "";
    };
    row.line = record_.line;
    if (const auto column = table_.columns().id) row.id = without_formula_guard(cell_in(*column));
    if (const auto column = table_.columns().label) row.label = cell_in(*column);
  }

  void remark_on(const RowInfo& row, Remarks& remarks) const {
    if (const std::optional<int32_t> column = record_.absent_column) {
      remarks.add(Remarks::Kind::AbsentKey, *column, row.line, [&] {
        return fmt::format("the key {} is absent, and counts as missing",
                           in_quotes(table_.header().names[*column]));
      });
    }
    if (equal_ignoring_case(row.id, "total") || equal_ignoring_case(row.id, "grand total")) {
      remarks.add(Remarks::Kind::TotalRow, 0, row.line,
                  [&] { return in_quotes(row.id) + " is taken as the id of an ordinary row"; });
    }
  }

  const Table& table_;
  std::span<const int32_t> sources_;
  std::unique_ptr<RecordParser> parser_;
  size_t most_rows_;
  std::string_view text_;
  Record record_;
  std::vector<std::string_view> cells_;  // Row after row, in the order of the fields.
  std::pmr::monotonic_buffer_resource copies_{size_t{1} << 16};
};

}  // namespace

std::unique_ptr<BatchParser> make_record_gatherer(const Table& table) {
  return std::make_unique<RecordGatherer>(table);
}

}  // namespace tael
