#include "jobs/tensor_inputs.h"

#include <algorithm>

#include "base/strings.h"
#include "table/convert.h"
#include "table/npy.h"

namespace tael {
namespace {

std::string describe_inputs(const Graph& graph) {
  std::vector<std::string> parts;
  parts.reserve(graph.inputs.size());
  for (const Input& input : graph.inputs)
    parts.push_back(fmt::format("'{}' ({})", input.name, graph.describe(graph.type(input.value))));
  return join(parts);
}

// The input that an argument is for, and its file. Names and paths may both hold '='.
std::pair<size_t, std::string> split_argument(const Graph& graph, const std::string& argument,
                                              std::string_view flag) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string prefix = graph.inputs[i].name + "=";
    if (argument.starts_with(prefix)) return {i, argument.substr(prefix.size())};
  }
  const bool is_named = argument.find('=') < argument.find('/');
  if (graph.inputs.size() == 1 && !is_named) return {0, argument};
  fail(ErrorCode::InvalidArgument, "{} {} names none of the model's inputs, which are {}", flag,
       argument, describe_inputs(graph));
}

}  // namespace

std::vector<std::string> input_paths(const Graph& graph, std::span<const std::string> arguments,
                                     std::string_view flag) {
  std::vector<std::string> paths(graph.inputs.size());
  for (const std::string& argument : arguments) {
    auto [index, path] = split_argument(graph, argument, flag);
    if (!paths[index].empty())
      fail(ErrorCode::InvalidArgument, "the input '{}' is given twice", graph.inputs[index].name);
    paths[index] = std::move(path);
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!paths[i].empty()) continue;
    fail(ErrorCode::InvalidArgument, "add {} {}=FILE.npy: the model takes {}", flag,
         graph.inputs[i].name, describe_inputs(graph));
  }
  return paths;
}

std::vector<Tensor> read_inputs(std::span<const std::string> paths) {
  std::vector<Tensor> tensors(paths.size());
  std::ranges::transform(paths, tensors.begin(), read_npy);
  return tensors;
}

EngineOptions engine_options_for(std::span<const Tensor> inputs) {
  const auto has = [&](DType dtype) { return std::ranges::count(inputs, dtype, &Tensor::dtype); };
  return {.float32_forest_inputs = !inputs.empty() && has(DType::F32) == std::ssize(inputs)};
}

void convert_inputs(const Graph& graph, std::span<Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = graph.inputs[i];
    inputs[i] = at_place(fmt::format("the input '{}'", input.name),
                         [&] { return convert(inputs[i], graph.type(input.value).dtype); });
  }
}

std::vector<TensorView> views_of(std::span<const Tensor> tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

}  // namespace tael
