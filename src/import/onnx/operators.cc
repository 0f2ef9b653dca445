#include "import/onnx/operators.h"

#include <algorithm>

#include "base/strings.h"

namespace tael::onnx {
namespace {

struct Family {
  std::string_view title;
  std::span<const Operator> (*operators)();
  std::string_view domain;
};

constexpr Family kFamilies[] = {
    {"Arithmetic and logic", arithmetic_operators},
    {"Activations", activation_operators},
    {"Products", product_operators},
    {"Attention", attention_operators},
    {"Normalisation", normalization_operators},
    {"Reductions", reduction_operators},
    {"Shapes and constants", shape_operators},
    {"Movement", movement_operators},
    {"Indexing", indexing_operators},
    {"Scattering", scatter_operators},
    {"Ordering", ordering_operators},
    {"Selection", selection_operators},
    {"Convolution and pooling", window_operators},
    {"Recurrent layers", recurrent_operators},
    {"Quantisation", quantization_operators},
    {"Quantised products", integer_product_operators},
    {"Resampling", resampling_operators},
    {"Losses", loss_operators},
    {"Text", text_operators},
    {"Sequences and optionals", sequence_operators},
    {"Control flow", control_operators},
    {"ONNX-ML models", ml_model_operators, kMlDomain},
    {"ONNX-ML features", ml_feature_operators, kMlDomain},
    {"ONNX-ML kernel machines", svm_operators, kMlDomain},
    {"com.microsoft: fusions", ort_fusion_operators, kOrtDomain},
    {"com.microsoft: attention", ort_attention_operators, kOrtDomain},
    {"com.microsoft: quantised", ort_quantized_operators, kOrtDomain},
    {"com.microsoft: text", ort_text_operators, kOrtDomain},
    {"com.microsoft: distances", ort_distance_operators, kOrtDomain},
};

}  // namespace

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const Family& family : kFamilies) {
    if (family.domain != domain) continue;
    for (const Operator& op : family.operators())
      if (op.name == name) return &op;
  }
  return nullptr;
}

std::string operator_table() {
  std::string families = "| Family | Operators |\n|---|---|\n";
  std::string limits = "| Operator | Limits |\n|---|---|\n";
  for (const Family& family : kFamilies) {
    std::vector<std::string> names;
    for (const Operator& op : family.operators()) {
      names.push_back(fmt::format("`{}`", op.name));
      if (!op.limits.empty()) limits += fmt::format("| `{}` | {} |\n", op.name, op.limits);
    }
    std::ranges::sort(names);
    families += fmt::format("| {} | {} |\n", family.title, join(names));
  }
  return families + "\n" + limits;
}

}  // namespace tael::onnx
