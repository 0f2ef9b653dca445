#include "ops/category.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ops/carry_axis.h"
#include "ops/city_hash.h"

namespace tael {
namespace {

constexpr uint64_t kMultiplier = 0x4906ba494954cb65;
constexpr uint64_t kMultiplierInverse = 0x9770bfd341806e6d;
static_assert(kMultiplier * kMultiplierInverse == 1);

std::vector<TensorType> infer_hash(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const TensorType& x = graph.type(node.inputs[0]);
  check_model(x.dtype == DType::String, "HashCategory takes strings, not {}", graph.describe(x));
  return {{DType::I64, x.dims}};
}

void evaluate_hash(const Node& /*node*/, const OpCall& call) {
  std::ranges::transform(call.inputs[0].values<std::string_view>(),
                         call.outputs[0].values<int64_t>().begin(), category_hash);
}

// Calls visit(columns, keys, width) with the sizes of each table.
template <class Visit>
void for_each_table(const Node& node, Visit visit) {
  const auto& sizes = node.get<std::vector<int64_t>>("tables");
  check_model(sizes.size() % 3 == 0, "a table needs three sizes");
  for (size_t i = 0; i < sizes.size(); i += 3) visit(sizes[i], sizes[i + 1], sizes[i + 2]);
}

// The first `count`, which are taken off the span.
template <class T>
std::span<const T> take(std::span<const T>& rest, int64_t count) {
  check_model(count >= 0 && count <= std::ssize(rest), "a table is out of range");
  const auto first = rest.first(count);
  rest = rest.subspan(count);
  return first;
}

template <class T>
std::span<const T> constant_values(const Graph& graph, ValueId id) {
  const Tensor* tensor = graph.constant(id);
  check_model(tensor != nullptr && tensor->dtype() == dtype_of<T>(),
              "a table must be a constant of {}", dtype_name(dtype_of<T>()));
  return tensor->values<T>();
}

std::vector<TensorType> infer_combination(Graph& graph, const Node& node) {
  expect_inputs(node, 3);
  const TensorType& x = graph.type(node.inputs[0]);
  check_model(x.dtype == DType::I64 && x.rank() == 2,
              "CombinationLookup takes a matrix of int64, not {}", graph.describe(x));
  std::span<const int64_t> columns = node.get<std::vector<int64_t>>("columns");
  for (const int64_t column : columns)
    check_model(column >= 0 && column < x.dims[1].constant(), "a table's column is out of range");

  auto keys = constant_values<int64_t>(graph, node.inputs[1]);
  auto values = constant_values<float>(graph, node.inputs[2]);
  int64_t total_width = 0;
  for_each_table(node, [&](int64_t column_count, int64_t key_count, int64_t width) {
    take(columns, column_count);
    check_model(std::ranges::is_sorted(take(keys, key_count)), "a table's keys are not in order");
    take(values, checked_multiply(key_count + 1, width));
    total_width += width;
  });
  return {{DType::F32, {x.dims[0], total_width}}};
}

int64_t key_of(std::span<const int64_t> row, std::span<const int64_t> columns) {
  uint64_t key = 0;
  for (const int64_t column : columns)
    key = kMultiplier * (key + kMultiplier * static_cast<uint64_t>(row[column]));
  return static_cast<int64_t>(key);
}

void evaluate_combination(const Node& node, const OpCall& call) {
  const Shape& shape = call.inputs[0].shape;
  const auto x = call.inputs[0].values<int64_t>();
  std::span<const int64_t> all_columns = node.get<std::vector<int64_t>>("columns");
  auto all_keys = call.inputs[1].values<int64_t>();
  auto all_values = call.inputs[2].values<float>();
  float* output = call.outputs[0].values<float>().data();
  for_each_table(node, [&](int64_t column_count, int64_t key_count, int64_t width) {
    const auto columns = take(all_columns, column_count);
    const auto keys = take(all_keys, key_count);
    const auto values = take(all_values, (key_count + 1) * width);
    for (int64_t row = 0; row < shape[0]; ++row) {
      const int64_t key = key_of(x.subspan(row * shape[1], shape[1]), columns);
      const auto found = std::ranges::lower_bound(keys, key);
      const int64_t place = found != keys.end() && *found == key ? found - keys.begin() : key_count;
      std::ranges::copy(values.subspan(place * width, width),
                        output + row * call.outputs[0].shape[1]);
    }
    output += width;
  });
}

}  // namespace

const OpDef kHashCategory{"HashCategory", infer_hash, evaluate_hash, carry_broadcast_axis};
const OpDef kCombinationLookup{"CombinationLookup", infer_combination, evaluate_combination,
                               carry_leading_axes};

ValueId add_hash_category(Graph& graph, ValueId x) {
  return add_node(graph, {"HashCategory", {x}})[0];
}

int32_t category_hash(std::string_view text) { return static_cast<int32_t>(city_hash_v1(text)); }

std::vector<std::pair<int64_t, std::vector<int32_t>>> single_column_hashes(const Graph& graph,
                                                                           const Node& node) {
  std::vector<std::pair<int64_t, std::vector<int32_t>>> found;
  std::span<const int64_t> all_columns = node.get<std::vector<int64_t>>("columns");
  auto all_keys = constant_values<int64_t>(graph, node.inputs[1]);
  for_each_table(node, [&](int64_t column_count, int64_t key_count, int64_t /*width*/) {
    const auto columns = take(all_columns, column_count);
    const auto keys = take(all_keys, key_count);
    if (column_count != 1) return;
    std::vector<int32_t>& hashes = found.emplace_back(columns[0], std::vector<int32_t>()).second;
    for (const int64_t key : keys) {
      const auto hash = static_cast<int64_t>(key * kMultiplierInverse * kMultiplierInverse);
      if (std::in_range<int32_t>(hash)) hashes.push_back(static_cast<int32_t>(hash));
    }
  });
  return found;
}

ValueId add_combination_lookup(Graph& graph, ValueId x, std::span<const CombinationTable> tables) {
  CombinationTable all;
  std::vector<int64_t> sizes;
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (const CombinationTable& table : tables) {
    append(all.columns, table.columns);
    append(all.keys, table.keys);
    append(all.values, table.values);
    sizes.insert(sizes.end(), {std::ssize(table.columns), std::ssize(table.keys), table.width});
  }
  const ValueId keys = graph.add_constant(Tensor::of({std::ssize(all.keys)}, all.keys));
  const ValueId values = graph.add_constant(Tensor::of({std::ssize(all.values)}, all.values));
  return add_node(graph, {"CombinationLookup",
                          {x, keys, values},
                          {{"tables", std::move(sizes)}, {"columns", std::move(all.columns)}}})[0];
}

}  // namespace tael
