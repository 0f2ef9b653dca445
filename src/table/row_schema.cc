#include "table/row_schema.h"

#include <algorithm>
#include <numeric>

#include "base/settings.h"

namespace tael {
namespace {

constexpr int64_t kMostFields = 1 << 20;

RowSchema::Slot slot_of(const Graph& graph, const Input& input) {
  const TensorType& type = graph.type(input.value);
  const auto refuse = [&](std::string_view reason) {
    fail(ErrorCode::Unsupported, "the input '{}' is {}, and {}; {}", input.name,
         graph.describe(type), reason,
         is_command_line() ? "'tael run' takes whole tensors" : "pass an array for each input");
  };
  RowSchema::Slot slot{.dtype = type.dtype};
  bool has_batch = false;
  for (const Dim& dim : type.dims) {
    const bool is_batch = dim == Dim::symbol(kBatchSymbol);
    if (!is_batch && !dim.is_constant()) refuse("a table's rows cannot vary in length");
    slot.stacks |= is_batch && slot.row_shape.rank() == 0;
    has_batch |= is_batch;
    slot.row_shape.push_back(is_batch ? 1 : dim.constant());
  }
  if (!has_batch && type.rank() > 1 && slot.row_shape[0] != 1)
    refuse("a table needs a batch axis that is dynamic, or fixed at 1");
  if (byte_size(DType::U8, slot.row_shape) > kMostFields) refuse("that is too wide for a table");
  return slot;
}

}  // namespace

RowSchema::RowSchema(const Graph& graph) {
  std::vector<int32_t> positions;
  for (int32_t input = 0; input < std::ssize(graph.inputs); ++input)
    add_input(graph, input, positions);
  if (fields_.empty()) fail(ErrorCode::Unsupported, "the model takes no input");
  add_learned_values(graph);
  order_by(positions);

  for (int32_t i = 0; i < std::ssize(fields_); ++i) {
    by_name_.emplace(fields_[i].name, i);
    const auto [entry, is_new] = by_key_.emplace(name_key(fields_[i].name), i);
    if (!is_new) entry->second.reset();
    const auto [twin, is_alone] = by_underscored_.emplace(underscored(fields_[i].name), i);
    if (!is_alone) twin->second.reset();
  }
}

RowSchema RowSchema::of_texts(std::span<const std::string> names) {
  std::vector<Column> columns;
  for (const std::string& name : names) columns.push_back({.name = name});
  Graph graph;
  graph.add_input("row", {DType::String, {Dim::symbol(kBatchSymbol), std::ssize(names)}}, columns);
  return RowSchema(graph);
}

void RowSchema::add_learned_values(const Graph& graph) {
  std::vector<LearnedValues> learned = find_learned_values(graph);
  for (size_t i = 0; i < learned.size(); ++i) {
    Field& field = fields_[i];
    auto& [names, hashes, numbers] = learned[i];
    if (field.categories) continue;
    if (names) field.categories = std::make_shared<Categories>(*names);
    if (hashes) field.hashed = std::make_shared<HashedCategories>(std::move(*hashes));
    if (numbers) field.encoded = std::make_shared<EncodedNumbers>(std::move(*numbers));
  }
}

void RowSchema::add_input(const Graph& graph, int32_t input, std::vector<int32_t>& positions) {
  const Input& given = graph.inputs[input];
  const Slot& slot = slots_.emplace_back(slot_of(graph, given));
  const int64_t width = slot.row_shape.elements();
  check_model(given.columns.empty() || given.columns.size() == width,
              "the input '{}' has {} elements in a row, but {} columns", given.name, width,
              given.columns.size());
  const Column unnamed;
  for (int64_t element = 0; element < width; ++element) {
    const Column& column = given.columns.empty() ? unnamed : given.columns[element];
    Field& field = fields_.emplace_back(Field{column.name, true, input, element, slot.dtype});
    if (column.name.empty()) {
      field.name = width == 1 ? given.name : fmt::format("{}_{}", given.name, element);
      field.needs_name = width == 1 && graph.inputs.size() > 1 && column.position < 0;
    }
    if (!column.categories.empty()) field.categories = std::make_shared<Categories>(column);
    positions.push_back(column.position >= 0 ? column.position : std::ssize(positions));
  }
}

void RowSchema::order_by(const std::vector<int32_t>& positions) {
  std::vector<size_t> order(fields_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return positions[i]; });
  std::vector<Field> ordered;
  ordered.reserve(order.size());
  for (const size_t i : order) ordered.push_back(std::move(fields_[i]));
  fields_ = std::move(ordered);
}

std::string underscored(std::string_view name) {
  std::string changed(name);
  std::ranges::replace(changed, ' ', '_');
  return changed;
}

int64_t RowSchema::row_bytes() const {
  int64_t bytes = 0;
  for (const Slot& slot : slots_) bytes += byte_size(slot.dtype, slot.row_shape);
  return bytes;
}

std::optional<int32_t> RowSchema::find(std::string_view name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) return exact->second;
  if (const auto twin = by_underscored_.find(underscored(name)); twin != by_underscored_.end())
    return twin->second;
  const auto loose = by_key_.find(name_key(name));
  return loose == by_key_.end() ? std::nullopt : loose->second;
}

}  // namespace tael
