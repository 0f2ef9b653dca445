#include <algorithm>

#include "base/arithmetic.h"
#include "table/convert.h"
#include "table/formats.h"
#include "table/npy.h"

namespace tael {
namespace {

constexpr size_t kLongestHeader = 1 << 17;
constexpr int64_t kMostRowBytes = 16 << 20;

class NpyParser : public BatchParser {
 public:
  NpyParser(const NpyHeader& array, const Table& table)
      : array_(array), width_(table.header().width), columns_(table.columns()) {}

  void start(const Block& block) override {
    array_.shape[0] = block.bytes.size() / (width_ * array_.item_size);
    values_ = decode_npy(array_, Buffer::copy_of(std::as_bytes(std::span(block.bytes))));
    first_line_ = block.first_line;
    row_ = 0;
  }

  void next(std::span<RowInfo> rows, ParsedBatch& batch, Remarks& /*remarks*/) override {
    const TensorView values = values_.view();
    const auto size = static_cast<int64_t>(element_size(values.dtype));
    const auto* first = static_cast<const std::byte*>(values.data) + row_ * width_ * size;
    batch.fields.rows = std::min(std::ssize(rows), array_.shape[0] - row_);
    batch.fields.columns.clear();
    if (batch.fields.rows == 0) return;
    for (const int32_t column : columns_.sources)
      batch.fields.columns.push_back({values.dtype, first + column * size, width_ * size});
    for (RowInfo& row : rows.first(batch.fields.rows)) {
      if (columns_.id) copy_cell(values, *columns_.id, row.id);
      if (columns_.label) copy_cell(values, *columns_.label, row.label);
      row.line = first_line_ + row_++;
    }
  }

 private:
  void copy_cell(const TensorView& values, int32_t column, std::string& text) const {
    text.clear();
    if (values.dtype == DType::String)
      text = values.values<std::string_view>()[row_ * width_ + column];
    else
      append_number(values, row_ * width_ + column, text);
  }

  NpyHeader array_;  // With the shape of the current block.
  int64_t width_;
  const ColumnMap& columns_;
  Tensor values_;
  int64_t first_line_ = 1;
  int64_t row_ = 0;
};

// The first axis counts rows, and the others are flattened.
class NpyTable : public Table {
 public:
  NpyTable(std::unique_ptr<ByteStream> bytes, const RowSchema& schema, const TableOptions& options)
      : Table(schema, options),
        bytes_(std::move(bytes)),
        array_(parse_npy_header(bytes_->peek(kLongestHeader))) {
    Shape& shape = array_.shape;
    if (shape.rank() == 0) shape = {1};
    if (shape.rank() == 1 && shape[0] == schema.fields().size()) shape = {1, shape[0]};
    row_bytes_ = static_cast<int64_t>(array_.item_size);
    for (size_t axis = 1; axis < shape.rank(); ++axis)
      row_bytes_ = checked_multiply(row_bytes_, shape[axis]);
    checked_add(checked_multiply(row_bytes_, shape[0]), array_.data_offset);
    if (row_bytes_ == 0 || row_bytes_ > kMostRowBytes)
      fail(ErrorCode::InvalidArgument, "an array of shape {} is no table", format_shape(shape));
    if (array_.fortran_order && !bytes_->can_seek()) {
      fail(ErrorCode::Unsupported,
           "an array in Fortran order is read only from a plain file; or save "
           "numpy.ascontiguousarray(array)");
    }
    header_.width = row_bytes_ / array_.item_size;
    options_.by_position = true;
    columns_ = map_columns(header_, schema, options_);
    std::string header;
    bytes_->append_to(header, array_.data_offset);
  }

  bool read_block(Block& block) override {
    const int64_t all_rows = array_.shape[0];
    const int64_t rows = std::min(ceil_div(kBlockBytes, row_bytes_), all_rows - next_row_);
    block.bytes.clear();
    if (rows == 0) {
      if (bytes_->peek(1).empty()) return false;
      fail(ErrorCode::InvalidArgument, "more data follows the array's {}",
           counted(all_rows, "row"));
    }
    if (array_.fortran_order) {
      for (int64_t column = 0; column < header_.width; ++column) {
        bytes_->seek(array_.data_offset + (column * all_rows + next_row_) * array_.item_size);
        bytes_->append_to(block.bytes, rows * array_.item_size);
      }
    } else {
      bytes_->append_to(block.bytes, rows * row_bytes_);
    }
    if (block.bytes.size() != rows * row_bytes_) {
      fail(ErrorCode::InvalidArgument, "the file is cut short: it should hold {}",
           counted(all_rows, "row"));
    }
    block.first_line = next_row_ + 1;
    next_row_ += rows;
    block.is_last = next_row_ == all_rows;
    return true;
  }

  double share_read() const override {
    return static_cast<double>(next_row_) / std::max<int64_t>(array_.shape[0], 1);
  }
  std::vector<std::string> notes() const override { return {}; }
  std::string_view unit() const override { return "row"; }

  std::unique_ptr<RecordParser> make_parser() const override {
    fail(ErrorCode::InvalidArgument,
         "an NPY array can feed only a model, as its columns have no names; use CSV, JSON Lines or "
         "Parquet");
  }
  std::unique_ptr<BatchParser> make_batch_parser() const override {
    return std::make_unique<NpyParser>(array_, *this);
  }
  bool may_hold_money(const Block& /*block*/) const override { return false; }

 private:
  std::unique_ptr<ByteStream> bytes_;
  NpyHeader array_;
  int64_t row_bytes_ = 0;
  int64_t next_row_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_npy_table(std::unique_ptr<ByteStream> bytes, const RowSchema& schema,
                                      const TableOptions& options) {
  return std::make_unique<NpyTable>(std::move(bytes), schema, options);
}

}  // namespace tael
