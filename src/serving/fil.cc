#include "serving/fil.h"

#include <algorithm>

#include "ops/normalize.h"

namespace tael::serving {
namespace {

int64_t row_width(const Graph& graph, ValueId value) {
  return product(std::span(graph.type(value).dims).subspan(1)).constant();
}

int64_t row_width(const Shape& shape) { return Shape({shape.begin() + 1, shape.end()}).elements(); }

const TensorSpec& score_spec(const Signature& signature) {
  return signature.outputs[signature.outputs[0].name == kFilShapOutput ? 1 : 0];
}

// FIL drops the extents that are 1.
Shape reply_shape(int64_t rows, const TensorSpec& spec) {
  Shape shape{rows};
  for (size_t axis = 1; axis < spec.shape.rank(); ++axis) {
    if (spec.shape[axis] != 1) shape.push_back(spec.shape[axis]);
  }
  return shape;
}

void check_shap_spec(const TensorSpec& spec, const Explainer& explainer) {
  const int64_t classes = explainer.output_count();
  const int64_t width = explainer.field_count() + 1;
  const bool fixed = spec.shape.rank() > 1 &&
                     std::count(spec.shape.begin() + 1, spec.shape.end(), kAnyExtent) == 0;
  check_model(spec.dtype == DType::F32 && fixed && row_width(spec.shape) == classes * width,
              "the output '{}' must be TYPE_FP32 with dims: [ {}{} ]: each feature, then the bias",
              spec.name, classes == 1 ? "" : fmt::format("{}, ", classes), width);
}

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
  check_model(
      score != nullptr && graph.inputs.size() == 1,
      "the fil backend takes a forest of XGBoost, LightGBM or Treelite, and this is not one");
  if (std::ranges::count(graph.outputs, "probabilities", &Output::name) > 0) return "probabilities";
  const Output* margin = find_output(graph, OutputRole::Margin);
  if (margin == nullptr || row_width(graph, margin->value) == row_width(graph, score->value))
    return score->name;
  // XGBoost's multi:softmax scores a row with its class. FIL goes by the probabilities.
  const ValueId probabilities = add_softmax(graph, margin->value);
  return graph.outputs.emplace_back(Output{"probabilities", probabilities}).name;
}

void check_fil_signature(const Signature& signature, const FilOptions& options, const Graph& graph,
                         const Explainer* explainer) {
  check_model(signature.inputs.size() == 1 && signature.outputs.size() == (explainer ? 2 : 1),
              "the fil backend has the input input__0, the output output__0, and perhaps {}",
              kFilShapOutput);
  if (explainer != nullptr)
    check_shap_spec(signature.outputs[find_tensor(signature.outputs, kFilShapOutput)], *explainer);
  const TensorSpec& input = signature.inputs[0];
  const TensorSpec& output = score_spec(signature);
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
  const int64_t rows = scores.shape[0];
  const Shape shape = reply_shape(rows, score_spec(signature));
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

TensorView explain_as_fil(const TensorView& features, ExplainRunner& runner, const TensorSpec& spec,
                          Arena& memory) {
  const int64_t rows = features.shape[0];
  const MutableTensorView output = memory.allocate(DType::F32, reply_shape(rows, spec));
  float* next = output.values<float>().data();
  for (int64_t row = 0; row < rows; ++row)
    next = std::ranges::copy(runner.explain({&features, 1}, row), next).out;
  return output;
}

}  // namespace tael::serving
