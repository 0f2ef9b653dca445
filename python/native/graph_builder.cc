// What tael/_fitted builds a graph with. Python decides which operators a fitted object needs, and
// they are checked and added here as any importer's are. Every value is a matrix with a row for
// each row of a call, or a constant.

#include <map>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/hybrid/graph_copy.h"
#include "loader/loader.h"
#include "native/arrays.h"
#include "native/bindings.h"
#include "ops/forest.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::python {
namespace {

using Values = std::vector<ValueId>;

// A name, a position, the categories, whether they are numbers, and whether others are allowed.
using ColumnTuple = std::tuple<std::string, int32_t, std::vector<std::string>, bool, bool>;

Dims rows_of(int64_t width) { return {Dim::symbol(kBatchSymbol), width}; }

DType dtype_named(std::string_view name) {
  for (const DType dtype : {DType::F32, DType::F64, DType::I64, DType::String}) {
    if (dtype_name(dtype) == name) return dtype;
  }
  fail(ErrorCode::Internal, "no value can be built of the type {}", name);
}

ScalarOp scalar_op_named(std::string_view name) {
  auto op = ScalarOp::Select;
  while (info(op).name != name) op = static_cast<ScalarOp>(static_cast<int>(op) + 1);
  return op;
}

template <class T>
std::span<const T> elements_of(nb::handle object) {
  const ArrayView array = require_array(object);
  if (!array.is_dense) fail(ErrorCode::Internal, "expected a dense array");
  return TensorView{array.dtype, array.shape, array.data}.values<T>();
}

// The forest that alone reads the graph's one input, if its leaves are plain numbers.
const Node* leading_forest(const Graph& graph) {
  const auto reads_input = [&](const Node& node) {
    return std::ranges::count(node.inputs, graph.inputs[0].value) > 0;
  };
  if (graph.inputs.size() != 1 || std::ranges::count_if(graph.nodes, reads_input) != 1)
    return nullptr;
  const Node& node = *std::ranges::find_if(graph.nodes, reads_input);
  return node.op == kForest.name && forest_of(node).linear_terms.empty() ? &node : nullptr;
}

// For each feature of the leading forest: a list of its thresholds, with NaN for a test of
// categories. Empty if there is no such forest.
std::optional<std::vector<std::vector<double>>> list_thresholds(const Graph& graph) {
  const Node* node = leading_forest(graph);
  if (node == nullptr) return std::nullopt;
  const Forest& forest = forest_of(*node);
  std::vector<std::vector<double>> thresholds(forest.feature_count);
  for (const TreeNode& split : forest.nodes) {
    if (split.kind != NodeKind::Leaf)
      thresholds[split.feature].push_back(split.kind == NodeKind::Members ? NAN : split.threshold);
  }
  return thresholds;
}

// The same forest, for an input that has only these ascending features.
std::shared_ptr<const Forest> narrowed(Forest forest, const std::vector<int32_t>& features) {
  forest.feature_count = checked_feature_count(std::ssize(features));
  for (TreeNode& node : forest.nodes) {
    if (node.kind != NodeKind::Leaf)
      node.feature = std::ranges::lower_bound(features, node.feature) - features.begin();
  }
  return std::make_shared<const Forest>(std::move(forest));
}

// Takes a tael._fitted.trees.Tree.
void append_python_tree(Forest& forest, nb::handle tree) {
  const auto left = elements_of<int64_t>(tree.attr("left"));
  const auto right = elements_of<int64_t>(tree.attr("right"));
  const auto features = elements_of<int64_t>(tree.attr("features"));
  const auto thresholds = elements_of<double>(tree.attr("thresholds"));
  const auto missing_left = elements_of<bool>(tree.attr("missing_left"));
  const auto values = elements_of<double>(tree.attr("values"));
  const auto covers = elements_of<double>(tree.attr("covers"));
  const auto members = nb::cast<std::map<int32_t, std::vector<double>>>(tree.attr("members"));
  const size_t width = forest.leaf_width;
  for (const size_t size : {right.size(), features.size(), thresholds.size(), missing_left.size(),
                            covers.size(), values.size() / width})
    check_model(size == left.size(), "the lists of a tree differ in length");

  append_tree(forest, nb::cast<int32_t>(tree.attr("output")), left.size(), [&](int32_t i) {
    TreeNode node{.kind = NodeKind::Threshold, .threshold = thresholds[i]};
    if (left[i] < 0) {
      node = make_leaf(forest, {.number = i}, values.subspan(i * width, width));
    } else {
      if (members.contains(i)) node = make_members_split(forest, members.at(i));
      node.missing_goes_left = missing_left[i];
      node.feature = static_cast<int32_t>(features[i]);
      node.left = static_cast<int32_t>(left[i]);
      node.right = static_cast<int32_t>(right[i]);
    }
    node.cover = covers[i];
    return node;
  });
}

// A model that only sums these trees, to be a part of another.
Graph graph_of_trees(const nb::list& trees, int32_t features, const std::string& dtype,
                     std::vector<double> initial, int32_t leaf_width) {
  Forest forest{.feature_count = checked_feature_count(features),
                .leaf_width = checked_output_count(leaf_width),
                .sum_type = DType::F64,
                .initial = std::move(initial)};
  for (const nb::handle tree : trees) append_python_tree(forest, tree);
  Graph graph;
  const ValueId x = graph.add_input("features", {dtype_named(dtype), rows_of(features)});
  graph.outputs.push_back({"score", add_ensemble(graph, x, std::move(forest))});
  return graph;
}

std::vector<std::vector<ColumnTuple>> list_columns(const Graph& graph) {
  std::vector<std::vector<ColumnTuple>> inputs;
  for (const Input& input : graph.inputs) {
    std::vector<ColumnTuple>& columns = inputs.emplace_back();
    for (const Column& column : input.columns) {
      columns.emplace_back(column.name, column.position, column.categories,
                           column.numeric_categories, column.unknown != UnknownCategory::Error);
    }
  }
  return inputs;
}

Graph with_column_names(Graph graph, const std::vector<std::string>& names) {
  graph.inputs.at(0).columns = feature_columns(std::ssize(names), names, "");
  return graph;
}

class GraphBuilder {
 public:
  ValueId input(const std::string& name, const std::string& dtype,
                const std::vector<ColumnTuple>& given) {
    std::vector<Column> columns;
    for (const auto& [column, position, categories, are_numbers, takes_others] : given) {
      columns.push_back({column, position, categories, are_numbers,
                         takes_others ? UnknownCategory::Missing : UnknownCategory::Error});
    }
    return graph_.add_input(name, {dtype_named(dtype), rows_of(std::ssize(given))}, columns);
  }

  ValueId numbers(nb::handle array) {
    const ArrayView view = require_array(array);
    if (!view.is_dense || view.dtype == DType::String)
      fail(ErrorCode::Internal, "expected a dense array of numbers");
    return graph_.add_constant(Tensor::copy_of({view.dtype, view.shape, view.data}));
  }

  ValueId texts(const std::vector<std::string>& texts) {
    return graph_.add_constant(Tensor::of_strings({std::ssize(texts)}, texts));
  }

  ValueId map(const std::string& op, const Values& inputs) {
    return add_map(graph_, inputs, [&](std::span<const Expr> args) {
      return Expr::apply(scalar_op_named(op), args);
    });
  }

  ValueId cast(ValueId x, const std::string& dtype) {
    return add_cast(graph_, x, dtype_named(dtype));
  }
  ValueId slice(ValueId x, int64_t start, int64_t count) {
    return add_slice(graph_, x, 1, start, count);
  }
  ValueId reshape(ValueId x, int64_t width) { return add_reshape(graph_, x, rows_of(width)); }
  ValueId expand(ValueId x, int64_t width) { return add_expand(graph_, x, rows_of(width)); }
  int64_t width(ValueId x) const { return graph_.type(x).dims.back().constant(); }

  ValueId node(const std::string& op, const Values& inputs,
               const std::map<std::string, std::variant<int64_t, std::string>>& attributes) {
    Node node{op, inputs};
    for (const auto& [name, value] : attributes)
      std::visit([&node, &name = name](const auto& each) { node.set(name, each); }, value);
    return add_node(graph_, std::move(node))[0];
  }

  // Copies another model in, and gives its outputs by name. With `features`, the one input has only
  // those columns of its leading forest.
  std::map<std::string, ValueId> part(const Graph& part, const Values& inputs,
                                      const std::optional<std::vector<int32_t>>& features) {
    hybrid::GraphCopy copy(part, graph_);
    for (size_t i = 0; i < part.inputs.size(); ++i) copy.bind(part.inputs[i].value, inputs.at(i));
    const Node* leading = features ? leading_forest(part) : nullptr;
    for (const Node& original : part.nodes) {
      Node node = original;
      if (&original == leading) node.set("forest", narrowed(forest_of(original), *features));
      copy.copy_node(std::move(node));
    }
    std::map<std::string, ValueId> outputs;
    for (const Output& output : part.outputs) outputs[output.name] = copy[output.value];
    return outputs;
  }

  // Names the nodes that were added since the last call.
  void name_new_nodes(const std::string& name) {
    name_nodes(graph_, std::exchange(named_nodes_, graph_.nodes.size()), name);
  }

  void output(const std::string& name, ValueId value, const std::vector<std::string>& labels) {
    const OutputRole role = name == "score"    ? OutputRole::Score
                            : name == "margin" ? OutputRole::Margin
                                               : OutputRole::Other;
    graph_.outputs.push_back({name, value, role, !graph_.outputs.empty(), labels});
  }

  Graph finish(const std::string& format) {
    graph_.format = format;
    finish_import(graph_);
    return std::move(graph_);
  }

 private:
  Graph graph_;
  size_t named_nodes_ = 0;
};

}  // namespace

void bind_graph_builder(nb::module_& module) {
  module.def("graph_of_trees", graph_of_trees);
  module.def("list_thresholds", list_thresholds);
  module.def("list_columns", list_columns);
  module.def("with_column_names", with_column_names);
  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def(nb::init<>())
      .def("input", &GraphBuilder::input)
      .def("numbers", &GraphBuilder::numbers)
      .def("texts", &GraphBuilder::texts)
      .def("map", &GraphBuilder::map)
      .def("cast", &GraphBuilder::cast)
      .def("slice", &GraphBuilder::slice)
      .def("reshape", &GraphBuilder::reshape)
      .def("expand", &GraphBuilder::expand)
      .def("width", &GraphBuilder::width)
      .def("node", &GraphBuilder::node)
      .def("part", &GraphBuilder::part, nb::arg(), nb::arg(), nb::arg().none())
      .def("name_new_nodes", &GraphBuilder::name_new_nodes)
      .def("output", &GraphBuilder::output)
      .def("finish", &GraphBuilder::finish);
}

}  // namespace tael::python
