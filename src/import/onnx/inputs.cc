#include "import/onnx/inputs.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>

#include "import/onnx/tensors.h"
#include "ops/lookup.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

constexpr size_t kMaxSymbols = 256;

bool is_anonymous(const std::string& name) { return name.empty() || name == "?" || name == "None"; }

bool says_batch(const AxisDef& axis) {
  std::string name = axis.name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return !axis.extent && name.find("batch") != std::string::npos;
}

// The axis that counts an input's rows: its first, unless another one says so, as in a recurrent
// layer's [layers, batch, width].
std::optional<size_t> batch_axis(const PortDef& input) {
  if (!input.axes || input.axes->empty()) return std::nullopt;
  const auto named = std::ranges::find_if(*input.axes, says_batch);
  if (named != input.axes->end()) return named - input.axes->begin();
  return input.axes->front().extent ? std::nullopt : std::optional<size_t>(0);
}

std::vector<std::string> batch_names(const GraphDef& source) {
  std::vector<std::string> names;
  for (const PortDef& input : source.inputs) {
    const std::optional<size_t> axis = batch_axis(input);
    if (!axis) continue;
    const std::string& name = (*input.axes)[*axis].name;
    if (!is_anonymous(name) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  std::ranges::stable_partition(names,
                                [](const std::string& name) { return says_batch({{}, name}); });
  return names;
}

Dim resolve(const std::string& name, const AxisReading& reading, Graph& graph) {
  const auto alias = reading.aliases.find(name);
  if (alias == reading.aliases.end()) return graph.symbol(name);
  if (const auto* other = std::get_if<std::string>(&alias->second))
    return resolve(*other, reading, graph);
  return std::get<int64_t>(alias->second);
}

Dims read_axes(const PortDef& input, const std::vector<std::string>& batches,
               const AxisReading& reading, Graph& graph) {
  Dims dims;
  for (const AxisDef& axis : *input.axes) {
    const bool anonymous = is_anonymous(axis.name);
    const bool is_batch = axis.extent ? dims.empty() && reading.freed_batch
                          : anonymous ? dims.size() == batch_axis(input)
                                      : std::ranges::count(batches, axis.name) > 0;
    if (is_batch) {
      dims.push_back(Dim::symbol(kBatchSymbol));
    } else if (axis.extent) {
      dims.emplace_back(*axis.extent);
    } else {
      const std::string name =
          anonymous ? fmt::format("{}_{}", input.name, dims.size()) : axis.name;
      dims.push_back(resolve(name, reading, graph));
    }
  }
  return dims;
}

// Empty if anything but a look-up reads the value.
std::optional<Column> encoded_column(const Graph& graph, ValueId value) {
  std::set<ValueId> views{value};
  std::set<std::string_view> categories;
  Column column{.unknown = UnknownCategory::Missing};
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return views.contains(id); })) continue;
    if (node.op == kReshape.name) {
      views.insert(node.outputs[0]);
      continue;
    }
    if (node.op != kLookup.name) return std::nullopt;
    const auto keys = graph.constant(node.inputs[1])->values<std::string_view>();
    categories.insert(keys.begin(), keys.end());
    if (node.get<int64_t>("required") != 0) column.unknown = UnknownCategory::Error;
  }
  column.categories.assign(categories.begin(), categories.end());
  return categories.empty() ? std::nullopt : std::optional(column);
}

// A Reshape equates whole tensors: `32 * batch * (length - 12)` comes to `length - 12`.
Dim for_each_element(const Dim& difference) {
  const Dim each_row = difference.divided_by(Dim::symbol(kBatchSymbol)).value_or(difference);
  int64_t common = 0;
  for (const Dim::Term& term : each_row.terms()) common = std::gcd(common, term.coefficient);
  return each_row.divided_by(common).value_or(each_row);
}

}  // namespace

Names add_inputs(const GraphDef& source, const AxisReading& reading, Builder& builder) {
  std::vector<std::string> batches = batch_names(source);
  if (!reading.one_batch) batches.resize(1);

  Graph& graph = builder.graph();
  Names names;
  for (const PortDef& input : source.inputs) {
    at_place(fmt::format("input '{}'", input.name), [&] {
      if (!input.dtype) fail(ErrorCode::Unsupported, "only tensors are supported as inputs");
      if (!input.axes)
        fail(ErrorCode::Unsupported, "its number of axes is not declared: export it with a shape");
      const TensorType type{*input.dtype, read_axes(input, batches, reading, graph)};
      check_model(graph.symbols.size() <= kMaxSymbols, "the model has too many dynamic axes");
      const ValueId value = graph.add_input(input.name, type);
      builder.check_size(value);
      check_model(names.emplace(input.name, widen({builder, value})).second, "it is listed twice");
    });
  }
  return names;
}

void list_categories(Graph& graph) {
  for (Input& input : graph.inputs) {
    const TensorType& type = graph.type(input.value);
    if (type.dtype != DType::String || type.rank() == 0 ||
        product(part(type.dims, 1, type.rank())) != 1)
      continue;
    if (std::optional<Column> column = encoded_column(graph, input.value)) {
      column->name = input.name;
      input.columns = {std::move(*column)};
    }
  }
}

std::optional<int64_t> fixed_batch(const GraphDef& source) {
  std::set<std::optional<int64_t>> extents;
  for (const PortDef& input : source.inputs) {
    if (!input.axes || input.axes->empty() || batch_axis(input)) return std::nullopt;
    extents.insert(input.axes->front().extent);
  }
  // A lone vector is more likely one row's features than one feature's rows.
  const bool has_rows = std::ranges::any_of(
      source.inputs, [](const PortDef& input) { return input.axes->size() > 1; });
  if (extents.size() != 1 || *extents.begin() == 0) return std::nullopt;
  return has_rows || *extents.begin() == 1 ? *extents.begin() : std::nullopt;
}

bool has_several_batch_names(const GraphDef& source) { return batch_names(source).size() > 1; }

bool learn_aliases(const Graph& graph, AxisReading& reading) {
  const auto is_required = [&](const Dim& dim) {
    return std::ranges::any_of(graph.requirements,
                               [&](const Requirement& known) { return known.non_negative == dim; });
  };
  const size_t before = reading.aliases.size();
  for (const Requirement& requirement : graph.requirements) {
    const Dim& zero = requirement.non_negative;
    if (!is_required(0 - zero)) continue;
    for (int symbol = kBatchSymbol + 1; symbol < graph.symbols.size(); ++symbol) {
      if (!zero.mentions(symbol)) continue;
      const Dim equal = Dim::symbol(symbol) - for_each_element(zero);
      if (equal.is_constant() && equal.constant() >= 0)
        reading.aliases.emplace(graph.symbols[symbol], equal.constant());
      for (int earlier = 0; earlier < symbol; ++earlier) {
        if (equal == Dim::symbol(earlier))
          reading.aliases.emplace(graph.symbols[symbol], graph.symbols[earlier]);
      }
    }
  }
  return reading.aliases.size() > before;
}

}  // namespace tael::onnx
