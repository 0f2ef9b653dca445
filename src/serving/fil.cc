#include "serving/fil.h"

#include <algorithm>

#include "ops/normalize.h"

namespace tael::serving {
namespace {

int64_t row_width(const Graph& graph, ValueId value) {
  return product(std::span(graph.type(value).dims).subspan(1)).constant();
}

int64_t row_width(const Shape& shape) { return Shape({shape.begin() + 1, shape.end()}).elements(); }

template <class T>
void present_row(std::span<const T> scores, const FilOptions& options, std::span<float> row) {
  if (options.classifier && !options.probabilities) {
    row[0] = scores.size() == 1 ? static_cast<float>(scores[0]) > options.threshold
                                : std::ranges::max_element(scores) - scores.begin();
  } else if (row.size() == scores.size()) {
    std::ranges::copy(scores, row.begin());
  } else {
    row[0] = static_cast<float>(1 - scores[0]);
    row[1] = static_cast<float>(scores[0]);
  }
}

}  // namespace

std::string choose_fil_output(Graph& graph) {
  const Output* score = find_output(graph, OutputRole::Score);
  check_model(score != nullptr && graph.inputs.size() == 1,
              "the fil backend takes an XGBoost or LightGBM forest, and this is not one");
  const Output* margin = find_output(graph, OutputRole::Margin);
  if (margin == nullptr || row_width(graph, margin->value) == row_width(graph, score->value))
    return score->name;
  // XGBoost's multi:softmax scores a row with its class. FIL goes by the probabilities.
  const ValueId probabilities = add_softmax(graph, margin->value);
  return graph.outputs.emplace_back(Output{"probabilities", probabilities}).name;
}

void check_fil_signature(const Signature& signature, const FilOptions& options,
                         const Graph& graph) {
  check_model(signature.inputs.size() == 1 && signature.outputs.size() == 1,
              "the fil backend has one input, input__0, and one output, output__0");
  const TensorSpec& input = signature.inputs[0];
  const TensorSpec& output = signature.outputs[0];
  check_model(input.dtype == DType::F32 && output.dtype == DType::F32,
              "the fil backend's input and output must be TYPE_FP32");
  const int64_t features = row_width(graph, graph.inputs[0].value);
  check_model(input.shape.rank() == 2 && !input.reshape && input.admits({input.shape[0], features}),
              "the input '{}' must have dims: [ {} ], the forest's features, and max_batch_size "
              "must be above 0",
              input.name, features);

  const int64_t scores = row_width(graph, graph.outputs[0].value);
  const int64_t expected = options.classifier && !options.probabilities ? 1 : scores;
  const int64_t width = output.shape.rank() == 0 ? 0 : row_width(output.shape);
  const bool both_classes = options.classifier && options.probabilities && scores == 1;
  check_model(width == expected || (both_classes && width == 2),
              "the output '{}' must have dims: [ {} ]{} with these parameters", output.name,
              expected, both_classes ? " or [ 2 ]" : "");
}

TensorView present_as_fil(const TensorView& scores, const FilOptions& options,
                          const Signature& signature, Arena& memory) {
  const Shape& configured = signature.outputs[0].shape;
  const int64_t rows = scores.shape[0];
  Shape shape{rows};
  for (size_t axis = 1; axis < configured.rank(); ++axis) {
    if (configured[axis] != 1) shape.push_back(configured[axis]);  // FIL drops the ones.
  }
  const MutableTensorView output = memory.allocate(DType::F32, shape);
  const int64_t in_width = row_width(scores.shape);
  const int64_t out_width = row_width(shape);
  visit_float(scores.dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < rows; ++row) {
      present_row(scores.values<T>().subspan(row * in_width, in_width), options,
                  output.values<float>().subspan(row * out_width, out_width));
    }
  });
  return output;
}

}  // namespace tael::serving
