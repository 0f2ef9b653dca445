#include "server/http/named_rows.h"

#include <algorithm>

#include "table/row_batch.h"

namespace tael::server::http {
namespace {

using Kind = JsonValue::Kind;

// Collects the cells of one row.
class RowReader {
 public:
  explicit RowReader(const RowSchema& schema) : schema_(schema) {}

  std::span<const std::string_view> read(const JsonValue& row) {
    cells_.assign(schema_.fields().size(), {});
    given_.assign(cells_.size(), false);
    for (const JsonValue& member : row.as_object("it")) {
      if (const std::optional<int32_t> field = schema_.find(member.key())) set(*field, member);
    }
    if (const auto absent = std::find(given_.begin(), given_.end(), false);
        absent != given_.end()) {
      fail(ErrorCode::InvalidArgument, "it lacks '{}'; give null for a missing value",
           schema_.fields()[absent - given_.begin()].name);
    }
    return cells_;
  }

 private:
  void set(int32_t field, const JsonValue& value) {
    const std::string& name = schema_.fields()[field].name;
    if (given_[field]) fail(ErrorCode::InvalidArgument, "it gives '{}' twice", name);
    if (value.is(Kind::Array) || value.is(Kind::Object))
      fail(ErrorCode::InvalidArgument, "'{}' must be one value, not {}", name, value.kind_name());
    given_[field] = true;
    const bool missing = value.is(Kind::Null) || (value.is(Kind::Number) && value.text() == "NaN");
    if (!missing) cells_[field] = value.text();
  }

  const RowSchema& schema_;
  std::vector<std::string_view> cells_;
  std::vector<bool> given_;
};

}  // namespace

JsonValues elements_of(const JsonValue& array) {
  JsonValues elements;
  elements.reserve(array.size());
  for (const JsonValue& element : array) elements.push_back(&element);
  return elements;
}

void read_named_rows(const JsonValues& rows, InferCall& call) {
  if (rows.empty()) fail(ErrorCode::InvalidArgument, "the request has no rows");
  const RowSchema& schema = call.model().row_schema();
  if (rows.size() > 1 && !std::ranges::all_of(schema.slots(), &RowSchema::Slot::stacks))
    fail(ErrorCode::InvalidArgument, "the model '{}' takes one row at a time", call.model().name());
  RowReader reader(schema);
  RowBatch batch(schema);
  try {
    for (const JsonValue* row : rows) {
      if (const auto bad = batch.add_row(reader.read(*row), DecimalMark::PointOnly))
        fail(ErrorCode::InvalidArgument, "'{}': {}", schema.fields()[bad->field].name, bad->reason);
    }
  } catch (const Error& error) {
    fail(error.code(), "row {} (counting from 0): {}", batch.rows(), error.what());
  }
  const std::span<const TensorView> tensors = batch.tensors();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = call.model().signature().inputs[i].name;
    call.add_input(name, tensors[i].dtype, tensors[i].shape).data =
        call.memory.copy(tensors[i]).data;
  }
}

}  // namespace tael::server::http
