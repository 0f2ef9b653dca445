#include "import/onnx/refusals.h"

#include "base/settings.h"
#include "base/strings.h"
#include "import/onnx/operators.h"
#include "ops/custom_library.h"

namespace tael::onnx {
namespace {

bool draws_random_numbers(std::string_view type) {
  return type.starts_with("Random") || type == "Bernoulli" || type == "Multinomial";
}

void count_missing(const ModelDef& model, const GraphDef& graph,
                   std::map<std::string, int>& counts) {
  for (const NodeDef& node : graph.nodes) {
    if (!model.find_function(node) && !find_operator(node.domain, node.type) &&
        !find_custom_op(full_type(node)))
      ++counts[full_type(node)];
    for (const AttributeDef& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const GraphDef>>(&attribute.value))
        count_missing(model, **body, counts);
    }
  }
}

}  // namespace

std::string full_type(const NodeDef& node) {
  return node.domain.empty() ? node.type : node.domain + "." + node.type;
}

void refuse_operator(const NodeDef& node) {
  if (draws_random_numbers(full_type(node))) {
    fail(ErrorCode::Unsupported,
         "it draws random numbers, and Tael gives the same answer every time: take the noise as an "
         "input, or export the model without it");
  }
  if (node.domain.ends_with(".nchwc")) {
    fail(ErrorCode::Unsupported,
         "ONNX Runtime laid this file out for one kind of processor: save it again at the level "
         "ORT_ENABLE_EXTENDED, or use the original");
  }
  fail(ErrorCode::Unsupported, "the operator is not supported");
}

void refuse_model(const ModelDef& model, const Error& error) {
  if (error.code() != ErrorCode::Unsupported) throw error;
  std::map<std::string, int> counts;
  count_missing(model, model.graph, counts);
  for (const auto& [key, function] : model.functions) count_missing(model, function.body, counts);

  std::vector<std::string> items;
  bool is_random = false;
  bool is_custom = false;
  for (const auto& [type, count] : counts) {
    items.push_back(count == 1 ? type : fmt::format("{} ({} times)", type, count));
    is_random = is_random || draws_random_numbers(type);
    is_custom = is_custom || type.find('.') != std::string::npos;
  }
  std::string message = error.what();
  if (!items.empty()) message += ". The operators that Tael lacks here are: " + join(items);
  if (is_custom)
    message +=
        fmt::format(". An {} can add your own", setting_name("--op-library", "operator library"));
  if (TAEL_HAS_ONNXRUNTIME && !is_random)
    message += fmt::format(". {} may run it",
                           setting_name("--backend onnxruntime", "backend='onnxruntime'"));
  fail(ErrorCode::Unsupported, "{}. See docs/reference/onnx.md", message);
}

}  // namespace tael::onnx
