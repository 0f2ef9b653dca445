#include "compress/scores.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "table/convert.h"

namespace tael::compress {
namespace {

double element_as_number(const TensorView& tensor, int64_t at) {
  if (tensor.dtype == DType::F32) return static_cast<const float*>(tensor.data)[at];
  if (tensor.dtype == DType::String)
    return static_cast<double>(checksum(tensor.values<std::string_view>()[at]) >> 11);
  return static_cast<double>(number_at(tensor, at));
}

}  // namespace

std::string Scores::name_of(int64_t column) const {
  const Part& part = *std::ranges::find_if(
      parts, [&](const Part& each) { return column < each.first + each.width; });
  return part.width == 1 ? part.name : fmt::format("{}[{}]", part.name, column - part.first);
}

const Output& score_output(const Graph& graph) {
  const Output* output = find_output(graph, OutputRole::Score);
  if (output != nullptr) return *output;
  const auto first_float = std::ranges::find_if(
      graph.outputs, [&](const Output& each) { return is_float(graph.type(each.value).dtype); });
  return first_float != graph.outputs.end() ? *first_float : graph.outputs[0];
}

Scores score_sample(const Graph& graph, const Sample& sample, const Workbench& bench) {
  EngineOptions chosen{{score_output(graph).name}};
  for (const Output& output : graph.outputs) {
    if (!output.on_request && output.name != chosen.outputs[0])
      chosen.outputs.push_back(output.name);
  }
  Runner runner = bench.runner_for(graph, chosen);
  Scores scores{.rows = sample.rows()};
  for_each_batch(runner.engine(), sample, [&](std::span<const TensorView> inputs) {
    const Results results = runner.run(inputs);
    const int64_t rows = inputs[0].shape[0];
    for (size_t at = scores.parts.size(); at < results.outputs.size(); ++at) {
      const DType dtype = results.outputs[at].dtype;
      scores.parts.push_back({chosen.outputs[at], scores.width,
                              results.outputs[at].shape.elements() / rows,
                              !is_float(dtype) && !is_half(dtype)});
      scores.width += scores.parts.back().width;
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t at = 0; at < results.outputs.size(); ++at) {
        const int64_t width = scores.parts[at].width;
        for (int64_t element = row * width; element < (row + 1) * width; ++element) {
          scores.values.push_back(results.faults[row] == kNoFault
                                      ? element_as_number(results.outputs[at], element)
                                      : NAN);
        }
      }
    }
  });
  if (!scores.parts[0].is_discrete) scores.score = scores.parts[0];
  return scores;
}

}  // namespace tael::compress
