#include <algorithm>
#include <cstring>
#include <deque>

#include "table/arrow_leaves.h"
#include "table/formats.h"

namespace tael {
namespace {

using ArrowKind = ArrowValues::Kind;

constexpr int64_t kCellsInBlock = 1 << 19;
constexpr int64_t kMostRowsInBlock = 8192;

// The columns of the header that are read, and where a batch has each.
struct ArrowPlan {
  struct Used {
    int32_t column = 0;       // Of the header.
    size_t batch_column = 0;  // Which holds that leaf.
    bool takes_number = false;
  };

  std::vector<ArrowLeaf> leaves;  // One for each column of the header.
  std::vector<Used> used;         // The fields first, in order.
  std::optional<size_t> id;       // These two are among the used.
  std::optional<size_t> label;
};

// The used leaves of one block.
class BlockLeaves {
 public:
  BlockLeaves(const ArrowPlan& plan, const Block& block)
      : plan_(plan), has_commas_(block.style.mark == DecimalMark::Comma) {
    columns_.reserve(block.batch->columns.size());
    for (const ArrowColumn& column : block.batch->columns)
      columns_.emplace_back(*column.type, column.values.get());
    for (const ArrowPlan::Used& used : plan.used)
      leaves_.emplace_back(plan.leaves[used.column], columns_[used.batch_column]);
  }

  const LeafValues& operator[](size_t used) const { return leaves_[used]; }

  // A view of the batch or of `scratch`. The row counts from the start of the batch's arrays.
  std::string_view cell(size_t used, int64_t row, std::string& scratch,
                        std::string& problem) const {
    const int64_t index = leaves_[used].index_of(row, problem);
    return index == LeafValues::kNull ? std::string_view()
                                      : spell(used, leaves_[used].values(), index, scratch);
  }

  // A number gets the decimal mark that the table's texts were said to have.
  std::string_view spell(size_t used, const ArrowValues& values, int64_t index,
                         std::string& scratch) const {
    const std::string_view text = values.text(index, scratch);
    if (has_commas_ && plan_.used[used].takes_number && text.data() == scratch.data())
      std::ranges::replace(scratch, '.', ',');
    return text;
  }

 private:
  const ArrowPlan& plan_;
  bool has_commas_;
  std::vector<ArrowValues> columns_;
  std::vector<LeafValues> leaves_;
};

class ArrowRecordParser : public RecordParser {
 public:
  explicit ArrowRecordParser(const ArrowPlan& plan) : plan_(plan), cells_(plan.leaves.size()) {}

  void start(const Block& block) override {
    block_ = &block;
    leaves_.emplace(plan_, block);
    scratch_.resize(plan_.used.size());
    row_ = 0;
  }

  bool next(Record& record) override {
    if (row_ == block_->batch->rows) return false;
    record.problem.clear();
    for (size_t i = 0; i < plan_.used.size(); ++i) {
      cells_[plan_.used[i].column] =
          leaves_->cell(i, block_->batch->first + row_, scratch_[i], record.problem);
    }
    record.cells = cells_;
    record.line = block_->first_line + row_++;
    return true;
  }

 private:
  const ArrowPlan& plan_;
  const Block* block_ = nullptr;
  std::optional<BlockLeaves> leaves_;
  int64_t row_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<std::string> scratch_;
};

// Gives a plain column of numbers where it lies, and spells only what a field needs as text.
class ArrowBatchParser : public BatchParser {
 public:
  ArrowBatchParser(const ArrowPlan& plan, const RowSchema& schema)
      : plan_(plan), fields_(schema.fields()), memory_(fields_.size()) {}

  void start(const Block& block) override {
    block_ = &block;
    leaves_.emplace(plan_, block);
    first_ = block.batch->first;
    count_ = 0;
  }

  void next(std::span<RowInfo> rows, ParsedBatch& batch, Remarks& /*remarks*/) override {
    first_ += count_;
    const int64_t done = first_ - block_->batch->first;
    count_ = std::min(std::ssize(rows), block_->batch->rows - done);
    if (count_ == 0) return;
    problems_ = &batch.problems;
    spelled_used_ = 0;
    batch.fields.columns.resize(fields_.size());
    for (size_t field = 0; field < fields_.size(); ++field)
      batch.fields.columns[field] = view_of(field);
    for (int64_t row = 0; row < count_; ++row) {
      rows[row].line = block_->first_line + done + row;
      if (plan_.id) copy_cell(*plan_.id, row, rows[row].id);
      if (plan_.label) copy_cell(*plan_.label, row, rows[row].label);
    }
    batch.fields.rows = count_;
  }

 private:
  // What one field's column has beyond the batch's own arrays.
  struct Memory {
    std::vector<int64_t> elements;  // Wide enough for any number.
    std::vector<uint8_t> missing;
    std::vector<std::string_view> texts;
  };

  void copy_cell(size_t used, int64_t row, std::string& text) const {
    std::string unused;
    const std::string_view cell = leaves_->cell(used, first_ + row, text, unused);
    if (cell.data() != text.data()) text = cell;
  }

  int64_t index_of(size_t field, int64_t row) {
    const int64_t index = (*leaves_)[field].index_of(first_ + row, problem_);
    if (!problem_.empty()) problems_->try_emplace(row, std::exchange(problem_, {}));
    return index;
  }

  std::string_view spell(size_t field, const ArrowValues& values, int64_t index) {
    if (spelled_used_ == spelled_.size()) spelled_.emplace_back();
    std::string& scratch = spelled_[spelled_used_];
    const std::string_view text = leaves_->spell(field, values, index, scratch);
    spelled_used_ += text.data() == scratch.data();
    return text;
  }

  ColumnView view_of(size_t field) {
    const Field& about = fields_[field];
    const ArrowValues& values = (*leaves_)[field].values();
    // A category goes by its name, though that be a number.
    const bool takes_numbers = !about.categories && about.dtype != DType::String;
    if (takes_numbers && values.kind() == ArrowKind::Number) return numbers_of(field);
    if (takes_numbers && values.kind() == ArrowKind::Bool)
      return gather<bool>(field, [&](int64_t index) { return values.truth(index); });
    if (takes_numbers && values.kind() == ArrowKind::Decimal && is_float(about.dtype))
      return gather<double>(field, [&](int64_t index) { return values.decimal(index); });

    std::vector<std::string_view>& texts = memory_[field].texts;
    texts.clear();
    // A dictionary saves work only where it is shorter than the rows that are read.
    if (values.kind() == ArrowKind::Dictionary && values.children()[0].size() <= count_) {
      const ArrowValues& dictionary = values.children()[0];
      for (int64_t code = 0; code < dictionary.size(); ++code)
        texts.push_back(spell(field, dictionary, code));
      ColumnView codes = gather<int32_t>(
          field, [&](int64_t index) { return static_cast<int32_t>(values.integer(index)); }, -1);
      codes.dictionary = texts;
      return codes;
    }
    for (int64_t row = 0; row < count_; ++row) {
      const int64_t index = index_of(field, row);
      texts.push_back(index == LeafValues::kNull ? std::string_view()
                                                 : spell(field, values, index));
    }
    return {DType::String, reinterpret_cast<std::byte*>(texts.data()), sizeof(std::string_view)};
  }

  ColumnView numbers_of(size_t field) {
    const LeafValues& leaf = (*leaves_)[field];
    const ArrowValues& values = leaf.values();
    const auto size = static_cast<int64_t>(element_size(values.dtype()));
    if (!leaf.is_direct()) {
      ColumnView view = gather<int64_t>(field, [&](int64_t index) {
        int64_t bits = 0;
        std::memcpy(&bits, values.element(index), size);
        return bits;
      });
      view.dtype = values.dtype();
      return view;
    }
    ColumnView view{values.dtype(), values.element(first_), size};
    if (!values.may_have_nulls()) return view;
    std::vector<uint8_t>& missing = memory_[field].missing;
    missing.resize(count_);
    values.list_nulls(first_, missing);
    view.missing = missing.data();
    return view;
  }

  template <class T, class Read>
  ColumnView gather(size_t field, Read read, T for_null = {}) {
    Memory& memory = memory_[field];
    memory.elements.resize(count_);
    memory.missing.resize(count_);
    auto* data = reinterpret_cast<std::byte*>(memory.elements.data());
    for (int64_t row = 0; row < count_; ++row) {
      const int64_t index = index_of(field, row);
      const T value = index == LeafValues::kNull ? for_null : read(index);
      memory.missing[row] = index == LeafValues::kNull;
      std::memcpy(data + row * sizeof value, &value, sizeof value);
    }
    return {.dtype = dtype_of<T>(),
            .data = data,
            .row_stride = sizeof(T),
            .missing = memory.missing.data()};
  }

  const ArrowPlan& plan_;
  const std::vector<Field>& fields_;
  const Block* block_ = nullptr;
  std::optional<BlockLeaves> leaves_;
  int64_t first_ = 0;  // The rows being given, within the batch's arrays.
  int64_t count_ = 0;

  std::vector<Memory> memory_;
  std::deque<std::string> spelled_;  // A deque never moves them.
  size_t spelled_used_ = 0;
  std::string problem_;
  std::map<int64_t, std::string>* problems_ = nullptr;
};

Header header_of(std::span<const ArrowLeaf> leaves) {
  Header header{static_cast<int32_t>(leaves.size())};
  for (const ArrowLeaf& leaf : leaves) {
    // pandas and Dask save an index that has no name so. It is passed over in counting positions.
    if (leaf.name.starts_with("__index_level_") || leaf.name == "__null_dask_index__")
      header.blank.push_back(static_cast<int32_t>(header.names.size()));
    header.names.push_back(leaf.name);
  }
  return header;
}

class ArrowTable : public Table {
 public:
  ArrowTable(std::unique_ptr<BatchSource> source, const RowSchema& schema,
             const TableOptions& options)
      : Table(schema, options),
        source_(std::move(source)),
        next_line_(source_->first_row_number()) {
    plan_.leaves = find_leaves(source_->columns(), schema);
    header_ = header_of(plan_.leaves);
    columns_ = map_columns(header_, schema, options_);
    for (size_t i = 0; i < schema.fields().size(); ++i) {
      const Field& field = schema.fields()[i];
      use(columns_.sources[i], field.takes_number(), field.categories || field.hashed);
    }
    if (columns_.id) plan_.id = use(*columns_.id);
    if (columns_.label) plan_.label = use(*columns_.label);
  }

  void need(int32_t column) override { use(column); }

  double share_read() const override {
    const double share = source_->share_read();
    if (share < 0 || rows_taken_ == 0) return share;
    return share * static_cast<double>(rows_taken_ - held_.rows) / static_cast<double>(rows_taken_);
  }

  std::vector<std::string> notes() const override {
    return columns_.note.empty() ? std::vector<std::string>() : std::vector{columns_.note};
  }

  std::unique_ptr<RecordParser> make_parser() const override {
    return std::make_unique<ArrowRecordParser>(plan_);
  }
  std::unique_ptr<BatchParser> make_batch_parser() const override {
    return std::make_unique<ArrowBatchParser>(plan_, schema_);
  }
  std::string_view unit() const override { return "row"; }

  DType id_type() const override {
    if (!columns_.id) return DType::String;
    const ArrowValues type(*source_->columns()[plan_.leaves[*columns_.id].column], nullptr);
    if (type.kind() != ArrowKind::Number || !is_integer(type.dtype())) return DType::String;
    return type.dtype() == DType::U64 ? DType::U64 : DType::I64;
  }

 private:
  size_t use(int32_t column, bool takes_number = false, bool has_categories = false) {
    const int32_t index = plan_.leaves[column].column;
    const auto [place, is_new] = batch_columns_.try_emplace(index, request_.columns.size());
    if (is_new) request_.columns.push_back({index, has_categories});
    plan_.used.push_back({column, place->second, takes_number});
    return plan_.used.size() - 1;
  }

  bool read_block(Block& block) override {
    if (request_.rows == 0) {
      request_.rows =
          std::clamp<int64_t>(kCellsInBlock / std::ssize(plan_.used), 64, kMostRowsInBlock);
      request_.threads = options_.threads;
      source_->start(request_);
    }
    while (held_.rows == 0) {
      held_ = {};
      if (!source_->read(held_)) return false;
      rows_taken_ += held_.rows;
    }
    const int64_t rows = std::min(held_.rows, request_.rows);
    block.batch = std::make_shared<const ArrowBatch>(ArrowBatch{held_.first, rows, held_.columns});
    held_.first += rows;
    held_.rows -= rows;
    block.first_line = std::exchange(next_line_, next_line_ + rows);
    block.is_last = held_.rows == 0 && source_->share_read() == 1;
    block.style = options_.decimal.value_or(DecimalMark::PointOnly);
    return true;
  }

  bool may_hold_money(const Block& block) const override {
    return std::ranges::any_of(plan_.used, [&](const ArrowPlan::Used& used) {
      const ArrowKind kind =
          ArrowValues(*block.batch->columns[used.batch_column].type, nullptr).kind();
      return used.takes_number && (kind == ArrowKind::Text || kind == ArrowKind::Dictionary);
    });
  }

  std::unique_ptr<BatchSource> source_;
  ArrowPlan plan_;
  BatchRequest request_;
  std::map<int32_t, size_t> batch_columns_;  // By the source's column.

  ArrowBatch held_;  // What is left of the last batch that the source gave.
  int64_t rows_taken_ = 0;
  int64_t next_line_;
};

}  // namespace

Header find_arrow_header(const BatchSource& source, const RowSchema& schema) {
  return header_of(find_leaves(source.columns(), schema));
}

std::unique_ptr<Table> open_arrow_table(std::unique_ptr<BatchSource> source,
                                        const RowSchema& schema, const TableOptions& options) {
  return std::make_unique<ArrowTable>(std::move(source), schema, options);
}

}  // namespace tael
