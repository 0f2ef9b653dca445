#include "table/row_batch.h"

#include "table/plain_number.h"

namespace tael {

void RowBatch::clear() {
  rows_ = 0;
  cells_.clear();
}

std::optional<BadCell> RowBatch::add_row(std::span<const std::string_view> cells,
                                         DecimalMark mark) {
  unknown_fields_.clear();
  inputs_.reserve(rows_ + 1);
  for (int32_t field = 0; field < std::ssize(cells); ++field) {
    const InputTensors::Place& place = inputs_.place_of(field);
    if (store_plain_number(cells[field], mark, place.plain_type, place.at(rows_))) [[likely]]
      continue;
    CellReader::Verdict verdict =
        cells_.read(schema_.fields()[field], cells[field], mark, place.at(rows_));
    if (!verdict.problem.empty()) return BadCell{field, std::move(verdict.problem)};
    if (verdict.is_unknown) unknown_fields_.push_back(field);
  }
  ++rows_;
  return std::nullopt;
}

}  // namespace tael
