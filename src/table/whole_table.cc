#include "table/whole_table.h"

#include "table/row_reader.h"

namespace tael {
namespace {

// The elements of one input, row after row.
struct Pile {
  std::vector<std::byte> bytes;
  std::vector<std::string> texts;

  void add(const TensorView& row) {
    if (row.dtype == DType::String) {
      for (const std::string_view text : row.values<std::string_view>()) texts.emplace_back(text);
      return;
    }
    const auto* first = static_cast<const std::byte*>(row.data);
    bytes.insert(bytes.end(), first, first + byte_size(row.dtype, row.shape));
  }

  Tensor stacked(const RowSchema::Slot& slot, int64_t rows) const {
    Shape shape{rows};
    for (size_t axis = slot.stacks ? 1 : 0; axis < slot.row_shape.rank(); ++axis)
      shape.push_back(slot.row_shape[axis]);
    return slot.dtype == DType::String ? Tensor::of_strings(shape, texts)
                                       : Tensor(slot.dtype, shape, Buffer::copy_of(bytes));
  }
};

}  // namespace

std::vector<Tensor> read_whole_table(const std::string& path, const RowSchema& schema,
                                     const TableOptions& options) {
  const std::unique_ptr<Table> table = open_table(path, schema, options);
  RowReader reader(*table, schema);
  std::vector<Pile> piles(schema.slots().size());
  int64_t rows = 0;
  for (Block block; table->read(block);) {
    for (reader.start(block); reader.read(1); ++rows) {
      if (!reader.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader.problem());
      const std::span<const TensorView> row = reader.tensors();
      for (size_t i = 0; i < piles.size(); ++i) piles[i].add(row[i]);
    }
  }
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < piles.size(); ++i)
    inputs.push_back(piles[i].stacked(schema.slots()[i], rows));
  return inputs;
}

}  // namespace tael
