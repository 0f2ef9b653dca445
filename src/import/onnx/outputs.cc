#include "import/onnx/outputs.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/strings.h"
#include "import/document/scalars.h"
#include "import/onnx/tensors.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "table/convert.h"

namespace tael::onnx {
namespace {

bool has_output(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.outputs, name, &Output::name) > 0;
}

void offer(Operand value, std::string name, OutputRole role) {
  Graph& graph = value.graph();
  while (has_output(graph, name) || std::ranges::count(graph.inputs, name, &Input::name) > 0)
    name += "_";
  graph.outputs.push_back({.name = name, .value = value.id(), .role = role, .on_request = true});
}

// What a final link function took, in the score's shape.
std::optional<Operand> margin_of(Operand score) {
  const std::map<ValueId, ValueId>& margins = score.builder().meanings().margins;
  auto found = margins.find(score.id());
  if (const std::optional<Node> node = score.made_by(kReshape); node && found == margins.end())
    found = margins.find(node->inputs[0]);
  if (found == margins.end()) return std::nullopt;
  return reshape(Operand(score.builder(), found->second), score.dims());
}

Operand without_reshapes(Operand x) {
  while (const std::optional<Node> node = x.made_by(kReshape)) x = {x.builder(), node->inputs[0]};
  return x;
}

bool is_computed_from(Operand result, Operand source) {
  const ValueId wanted = without_reshapes(source).id();
  std::set<ValueId> needed{result.id()};
  for (const Node& node : std::views::reverse(result.graph().nodes)) {
    if (std::ranges::any_of(node.outputs, [&](ValueId id) { return needed.contains(id); }))
      needed.insert(node.inputs.begin(), node.inputs.end());
  }
  return needed.contains(wanted);
}

const NodeDef* node_that_gives(const GraphDef& source, const std::string& name) {
  const auto found = std::ranges::find_if(source.nodes, [&](const NodeDef& node) {
    return std::ranges::count(node.outputs, name) > 0;
  });
  return found == source.nodes.end() ? nullptr : &*found;
}

// The classes of the model, if it is a classifier. Where ONNX-ML has no operator for one, skl2onnx
// picks the label from a constant list by the ArgMax of the probabilities.
std::vector<std::string> find_classes(const GraphDef& source, const Names& names,
                                      Builder& builder) {
  for (const NodeDef& node : std::views::reverse(source.nodes)) {
    if (node.type != "ArrayFeatureExtractor" || node.inputs.size() != 2) continue;
    const NodeDef* chooser = node_that_gives(source, node.inputs[1]);
    const std::optional<Tensor> list = names.at(node.inputs[0]).constant();
    if (chooser == nullptr || chooser->type != "ArgMax" || !list) continue;
    std::vector<std::string> classes;
    for (int64_t i = 0; i < list->shape().elements(); ++i) {
      classes.push_back(list->dtype() == DType::String
                            ? std::string(list->values<std::string_view>()[i])
                            : fmt::format("{}", static_cast<double>(number_at(list->view(), i))));
    }
    return classes;
  }
  return builder.meanings().classes;
}

// The matrix whose columns these are, one by one, as skl2onnx gives them under zipmap="columns".
std::optional<Operand> whole_of_columns(const GraphDef& source, const Names& names,
                                        std::span<const std::string> columns) {
  std::set<std::string> wholes;
  for (const std::string& column : columns) {
    const NodeDef* node = node_that_gives(source, column);
    if (node != nullptr && node->type == "Reshape") node = node_that_gives(source, node->inputs[0]);
    if (node == nullptr || node->type != "Slice") return std::nullopt;
    wholes.insert(node->inputs[0]);
  }
  const Operand whole = names.at(*wholes.begin());
  const bool fits = wholes.size() == 1 && whole.rank() == 2 && whole.dim(1) == std::ssize(columns);
  return fits ? std::optional(whole) : std::nullopt;
}

constexpr std::string_view kProbabilityNames =
    "probability probabilities outputprobability proba prob probs";

// ML.NET writes "Score.output", and TensorFlow "score:0".
bool is_one_of(const std::string& name, std::string_view words) {
  return std::ranges::count(split_on(words, " "),
                            name_key(name.substr(0, name.find_first_of(".:")))) > 0;
}

// The one of these names that says that it is a probability or, failing that, a score.
std::optional<size_t> named_as_score(std::span<const std::string> names) {
  for (const std::string_view words : {kProbabilityNames, std::string_view("score scores")}) {
    const auto fits = [&](const std::string& name) { return is_one_of(name, words); };
    if (std::ranges::count_if(names, fits) == 1)
      return std::ranges::find_if(names, fits) - names.begin();
  }
  return std::nullopt;
}

// Which of several outputs of floats is the score: the one named so, or else the only one that is
// no input passed through, no state or sequence beside plain rows, and no step towards another.
std::optional<size_t> choose_score(const Operands& outputs, std::span<const std::string> names) {
  if (outputs.size() == 1) return 0;
  if (const std::optional<size_t> named = named_as_score(names)) return named;
  const auto is_step_towards = [](Operand step, Operand result) {
    if (step.id() == result.id() || !is_computed_from(result, step)) return false;
    const std::optional<Operand> margin = margin_of(result);
    if (margin && without_reshapes(*margin).id() == without_reshapes(step).id()) return true;
    return result.rank() > 0 && step.rank() > 1 && step.dim(-1) != 1 &&
           (result.rank() == 1 || step.dim(-1) != result.dim(-1));
  };
  std::vector<size_t> left;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand output = outputs[i];
    const bool is_input = output.builder().producer(without_reshapes(output).id()) == nullptr;
    const auto outranks = [&](Operand other) {
      return (output.rank() > 2 && other.rank() <= 2) || is_step_towards(output, other);
    };
    if (!is_input && std::ranges::none_of(outputs, outranks)) left.push_back(i);
  }
  return left.size() == 1 ? std::optional(left[0]) : std::nullopt;
}

// The second column, if the matrix is [1 - p, p] for a sigmoid p.
std::optional<Operand> joined_probability(Operand scores) {
  const std::optional<Node> node = scores.made_by(kConcat);
  if (!node || node->inputs.size() != 2) return std::nullopt;
  const Operand first(scores.builder(), node->inputs[0]);
  const Operand second(scores.builder(), node->inputs[1]);
  return margin_of(second) && is_computed_from(first, second) ? std::optional(second)
                                                              : std::nullopt;
}

// Gives `scores` its role. `output` is its place among the model's outputs, if it is one.
void assign_roles(Operand scores, std::optional<size_t> output,
                  const std::vector<std::string>& classes, bool is_log_softmax) {
  Graph& graph = scores.graph();
  const bool by_class = scores.rank() == 2 && scores.dim(1) == std::ssize(classes);
  if (by_class && output) graph.outputs[*output].labels = classes;
  std::optional<Operand> margin = margin_of(scores);
  const bool is_pair = scores.rank() == 2 && scores.dim(1) == 2;
  const std::optional<Operand> joined = is_pair ? joined_probability(scores) : std::nullopt;
  if (is_pair &&
      (by_class || joined || is_log_softmax || without_reshapes(scores).made_by(kSoftmax))) {
    Operand positive = slice(scores, 1, scores.builder().meanings().second_class_column, 1);
    if (is_log_softmax) positive = map(positive, [](Expr x) { return exp(x); });
    offer(positive, "score", OutputRole::Score);
    if (by_class) graph.outputs.back().labels = {classes[1]};
    // Under a softmax, the log-odds are the difference of the two.
    if (margin && without_reshapes(scores).made_by(kSoftmax))
      margin = slice(*margin, 1, 1, 1) - slice(*margin, 1, 0, 1);
    else if (margin)
      margin = slice(*margin, 1, 1, 1);
    if (joined) margin = margin_of(*joined);
  } else if (output) {
    graph.outputs[*output].role = OutputRole::Score;
  } else {
    offer(scores, "score", OutputRole::Score);
    if (by_class) graph.outputs.back().labels = classes;
  }
  if (margin) offer(*margin, "margin", OutputRole::Margin);
}

void find_score(const GraphDef& source, const Operands& computed, const Names& names,
                Builder& builder) {
  Operands floats;
  std::vector<std::string> float_names;
  std::vector<size_t> places;
  for (size_t i = 0; i < computed.size(); ++i) {
    if (!is_float(computed[i].dtype())) continue;
    floats.push_back(computed[i]);
    float_names.push_back(source.outputs[i].name);
    places.push_back(i);
  }
  if (floats.empty()) return;
  const std::vector<std::string> classes = find_classes(source, names, builder);
  if (floats.size() > 1 && floats.size() == classes.size()) {
    if (const std::optional<Operand> whole = whole_of_columns(source, names, float_names))
      return assign_roles(*whole, std::nullopt, classes, false);
  }
  const std::optional<size_t> chosen = choose_score(floats, float_names);
  if (!chosen) return;
  if (floats.size() > 1)
    builder.graph().facts.push_back(
        {"score", "from the output " + in_quotes(float_names[*chosen])});
  const NodeDef* last = node_that_gives(source, float_names[*chosen]);
  assign_roles(floats[*chosen], places[*chosen], classes,
               last != nullptr && last->type == "LogSoftmax");
}

}  // namespace

void assign_declared_score(Graph& graph) {
  std::vector<std::string> names;
  for (const Output& output : graph.outputs) {
    const DType dtype = graph.type(output.value).dtype;
    if (is_float(dtype) || is_half(dtype)) names.push_back(output.name);
  }
  const std::optional<size_t> chosen =
      names.size() == 1 ? std::optional<size_t>(0) : named_as_score(names);
  if (!chosen) return;
  Output& output = *std::ranges::find(graph.outputs, names[*chosen], &Output::name);
  const Dims dims = graph.type(output.value).dims;
  if (dims.size() != 2 || dims[1] != 2 || !is_one_of(output.name, kProbabilityNames) ||
      has_output(graph, "score")) {
    output.role = OutputRole::Score;
    return;
  }
  graph.outputs.push_back(
      {"score", add_slice(graph, output.value, 1, 1, 1), OutputRole::Score, true});
}

void add_outputs(const GraphDef& source, const std::vector<std::string>& extra, const Names& names,
                 Builder& builder) {
  Graph& graph = builder.graph();
  check_model(!source.outputs.empty(), "the model has no outputs");
  Operands computed;
  for (const PortDef& output : source.outputs) {
    check_model(!has_output(graph, output.name), "the output '{}' is listed twice", output.name);
    computed.push_back(names.at(output.name));
    // A float is given in its declared type, whichever it was computed in.
    const DType dtype = computed.back().dtype();
    const DType declared = output.dtype.value_or(dtype);
    const bool converts = is_float(dtype) && (is_half(declared) || is_float(declared));
    graph.outputs.push_back({output.name, cast(computed.back(), converts ? declared : dtype).id()});
  }
  for (const std::string& name : extra) {
    const auto found = names.find(name);
    if (found == names.end())
      fail(ErrorCode::NotFound, "the model has no tensor '{}' to give as an output", name);
    if (!has_output(graph, name)) graph.outputs.push_back({name, found->second.id()});
  }
  find_score(source, computed, names, builder);
}

}  // namespace tael::onnx
