#include "jobs/sample_rows.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "table/convert.h"

namespace tael {
namespace {

// What the model does with one element of an input.
struct Domain {
  std::vector<double> thresholds;
  std::vector<double> members;
  std::vector<std::string> names;
  int64_t table_rows = 0;
};

// Finds the domains for a call of one row, by following each element that a forest or a look-up
// reads back to the input that it came from.
class DomainFinder {
 public:
  DomainFinder(const Graph& graph, Symbols symbols)
      : graph_(graph), symbols_(symbols.begin(), symbols.end()), producers_(graph.values.size()) {
    symbols_[kBatchSymbol] = 1;
    for (const Input& input : graph.inputs) {
      std::vector<Domain>& row = domains_.emplace_back(shape_of(input.value).elements());
      for (size_t i = 0; i < std::min(input.columns.size(), row.size()); ++i)
        row[i].names = input.columns[i].categories;
    }
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) producers_[output] = &node;
      if (node.op == kForest.name || node.op == kForestLeaves.name) note_forest(node);
      if (node.op == kGather.name) note_look_up(node);
    }
  }

  const std::vector<Domain>& row_of(size_t input) const { return domains_[input]; }

 private:
  Shape shape_of(ValueId value) const { return evaluate(graph_.type(value).dims, symbols_); }

  void note_forest(const Node& node) {
    const Forest& forest = forest_of(node);
    std::vector<Domain*> features(forest.feature_count);
    for (size_t i = 0; i < features.size(); ++i) features[i] = origin(node.inputs[0], i);
    for (const TreeNode& split : forest.nodes) {
      Domain* domain = split.kind == NodeKind::Leaf ? nullptr : features[split.feature];
      if (domain == nullptr) continue;
      if (split.kind == NodeKind::Members) {
        const auto first = forest.members.begin() + split.first;
        domain->members.insert(domain->members.end(), first, first + split.count);
      } else if (std::abs(split.threshold) < 1e30) {
        domain->thresholds.push_back(split.threshold);
      }
    }
  }

  void note_look_up(const Node& node) {
    const int64_t rows = shape_of(node.inputs[0])[node.get<int64_t>("axis")];
    for (int64_t i = 0, count = shape_of(node.inputs[1]).elements(); i < count; ++i) {
      if (Domain* domain = origin(node.inputs[1], i))
        domain->table_rows = domain->table_rows == 0 ? rows : std::min(domain->table_rows, rows);
    }
  }

  // Null where the element is not simply an input's.
  Domain* origin(ValueId value, int64_t element) {
    while (const Node* node = producers_[value]) {
      if (!step_back(*node, value, element)) return nullptr;
    }
    const auto input = std::ranges::find(graph_.inputs, value, &Input::value);
    return input == graph_.inputs.end() ? nullptr
                                        : &domains_[input - graph_.inputs.begin()][element];
  }

  // Moves from an element of the node's output to the one of its inputs that it is made from.
  bool step_back(const Node& node, ValueId& value, int64_t& element) const {
    const Shape shape = shape_of(value);
    if (node.op == kReshape.name || node.op == kMap.name) {
      const auto source = std::ranges::find_if(node.inputs, [&](ValueId input) {
        return graph_.constant(input) == nullptr && shape_of(input).elements() == shape.elements();
      });
      if (source != node.inputs.end()) value = *source;
      return source != node.inputs.end();
    }
    if (const std::optional<StridedView> view = strided_view(graph_, node)) {
      int64_t rest = std::exchange(element, view->offset.evaluate(symbols_));
      for (size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis])
        element += rest % shape[axis] * view->strides[axis].evaluate(symbols_);
      value = node.inputs[0];
      return true;
    }
    if (node.op == kConcat.name) {
      const int axis = node.get<int64_t>("axis");
      const AxisSplit whole = split_at(shape, axis);
      const int64_t outer = element / (whole.extent * whole.inner);
      int64_t within = element % (whole.extent * whole.inner);
      for (const ValueId part : node.inputs) {
        const int64_t size = shape_of(part)[axis] * whole.inner;
        value = part;
        element = outer * size + within;
        if (within < size) return true;
        within -= size;
      }
    }
    if (node.op == kGather.name && graph_.constant(node.inputs[1]) != nullptr) {
      const TensorView indices = graph_.constant(node.inputs[1])->view();
      const AxisSplit table = split_at(shape_of(node.inputs[0]), node.get<int64_t>("axis"));
      const int64_t count = indices.shape.elements();
      auto index = static_cast<int64_t>(number_at(indices, element / table.inner % count));
      if (index < 0) index += table.extent;
      value = node.inputs[0];
      element = (element / table.inner / count * table.extent + index) * table.inner +
                element % table.inner;
      return index >= 0 && index < table.extent;
    }
    return false;
  }

  const Graph& graph_;
  std::vector<int64_t> symbols_;
  std::vector<const Node*> producers_;
  std::vector<std::vector<Domain>> domains_;
};

class Sampler {
 public:
  explicit Sampler(double table_share) : table_share_(table_share) {}

  double number(const Domain& domain, DType dtype) {
    if (!domain.names.empty()) return below(domain.names.size());
    if (!domain.members.empty()) return domain.members[below(domain.members.size())];
    if (domain.table_rows > 0) return below(std::ceil(domain.table_rows * table_share_));
    const bool is_real = is_float(dtype) || is_half(dtype);
    if (domain.thresholds.empty()) return is_real ? normal_(random_) : 1;
    const double threshold = domain.thresholds[below(domain.thresholds.size())];
    const double nearby = threshold + normal_(random_) * (0.01 * std::abs(threshold) + 1e-6);
    return is_real ? nearby : std::floor(threshold) + below(2);
  }

  std::string text(const Domain& domain) {
    return domain.names.empty() ? "" : domain.names[below(domain.names.size())];
  }

 private:
  int64_t below(int64_t limit) { return random_() % limit; }

  double table_share_;
  std::mt19937_64 random_{1};
  std::normal_distribution<double> normal_;
};

}  // namespace

std::vector<int64_t> sample_symbols(const Graph& graph, int64_t rows, int64_t length) {
  std::vector<int64_t> symbols(graph.symbols.size());
  const auto try_length = [&](int64_t candidate) {
    std::ranges::fill(symbols, candidate);
    symbols[kBatchSymbol] = rows;
    return std::ranges::all_of(graph.requirements, [&](const Requirement& requirement) {
      return requirement.non_negative.evaluate(symbols) >= 0;
    });
  };
  for (int64_t distance = 0; distance <= 4096; ++distance) {
    if (try_length(length + distance) || (distance < length && try_length(length - distance)))
      return symbols;
  }
  try_length(length);  // A call will say which requirement is not met.
  return symbols;
}

std::vector<Tensor> sample_inputs(const Graph& graph, Symbols symbols, double table_share) {
  const DomainFinder domains(graph, symbols);
  Sampler sampler(table_share);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorType& type = graph.type(graph.inputs[i].value);
    const Shape shape = evaluate(type.dims, symbols);
    const std::vector<Domain>& row = domains.row_of(i);
    if (type.dtype == DType::String) {
      std::vector<std::string> texts(shape.elements());
      for (size_t k = 0; k < texts.size(); ++k) texts[k] = sampler.text(row[k % row.size()]);
      tensors.push_back(Tensor::of_strings(shape, texts));
      continue;
    }
    std::byte* element = tensors.emplace_back(type.dtype, shape).buffer().data();
    const size_t size = element_size(type.dtype);
    for (int64_t k = 0, count = shape.elements(); k < count; ++k, element += size)
      store_number(sampler.number(row[k % row.size()], type.dtype), type.dtype, element);
  }
  return tensors;
}

}  // namespace tael
