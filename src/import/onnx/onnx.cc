#include "import/onnx/onnx.h"

#include <algorithm>

#include "base/strings.h"
#include "import/onnx/delegation.h"
#include "import/onnx/inputs.h"
#include "import/onnx/outputs.h"
#include "import/onnx/quantization.h"
#include "import/onnx/refusals.h"
#include "import/onnx/selections.h"

namespace tael {
namespace onnx {
namespace {

// Each round merges at least one axis, and real models need one.
constexpr int kMaxAliasRounds = 4;

void add_facts(const ModelDef& model, Graph& graph) {
  graph.format = "ONNX";
  if (!model.producer.empty()) graph.facts.push_back({"producer", model.producer});
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets.push_back(fmt::format("{} {}", domain.empty() ? "ai.onnx" : domain, version));
  graph.facts.push_back({"opsets", join(opsets)});
}

Graph build(const ModelDef& model, int64_t file_bytes, const ImportOptions& options,
            AxisReading reading, bool scales_each_row) {
  int64_t model_bytes = file_bytes;
  for (const auto& [name, tensor] : model.graph.initializers) model_bytes += tensor.buffer().size();

  for (int round = 1;; ++round) {
    Builder builder(model_bytes);
    builder.freed_batch = reading.freed_batch;
    builder.scales_each_row = scales_each_row;
    add_facts(model, builder.graph());
    Names names = add_inputs(model.graph, reading, builder);
    try {
      lower_model(model, builder, names);
      add_outputs(model.graph, options.extra_outputs, names, builder);
      pad_selections(builder);
      list_categories(builder.graph());
    } catch (const Error& error) {
      // An operator in a branch that is not taken does no harm, so the list waits for a failure.
      if (round == kMaxAliasRounds || !learn_aliases(builder.graph(), reading))
        refuse_model(model, error);
      continue;
    }
    if (round == kMaxAliasRounds || !learn_aliases(builder.graph(), reading))
      return std::move(builder.graph());
  }
}

}  // namespace
}  // namespace onnx

bool is_onnx(const Buffer& bytes) {
  // Writers put the fields in order: the small number ir_version, then a later field of ModelProto.
  const std::string_view text = bytes.text();
  constexpr std::string_view kLaterFields = "\x12\x1a\x22\x28\x32\x3a\x42";
  return text.size() >= 3 && text[0] == '\x08' && text[1] > 0 &&
         kLaterFields.find(text[2]) != std::string_view::npos;
}

std::map<std::string, Tensor> read_onnx_defaults(const Buffer& bytes, const std::string& path,
                                                 const std::vector<std::string>& inputs) {
  return onnx::parse_model(bytes, path, inputs).defaults;
}

Graph import_onnx(const Buffer& bytes, const std::string& path, const ImportOptions& options,
                  FunctionRef<bool(const Graph&)> rows_are_independent) {
  if (options.backend == "onnxruntime") {
    if (!options.extra_outputs.empty())
      fail(ErrorCode::InvalidArgument, "--backend onnxruntime gives no inner tensors");
    return onnx::delegate_model(bytes, path);
  }
  const onnx::ModelDef model = onnx::parse_model(bytes, path, options.optional_inputs);
  const auto build = [&](const onnx::AxisReading& reading) {
    const auto size = static_cast<int64_t>(bytes.size());
    Graph graph = onnx::build(model, size, options, reading, true);
    // Where rows cannot be computed alone, as a graph's nodes cannot, the call has one scale.
    const bool has_row_scales =
        std::ranges::count(graph.facts, onnx::kRowScalesFact, &Fact::name) > 0;
    if (has_row_scales && !rows_are_independent(graph))
      return onnx::build(model, size, options, reading, false);
    return graph;
  };
  // A reading that goes beyond what the file says stands only if it leaves the rows independent.
  const auto attempt = [&](const onnx::AxisReading& reading) -> std::optional<Graph> {
    try {
      Graph graph = build(reading);
      if (rows_are_independent(graph)) return graph;
      return std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  };

  if (onnx::has_several_batch_names(model.graph)) {
    std::optional<Graph> graph = attempt({});
    return graph ? std::move(*graph) : build({.one_batch = false});
  }
  Graph declared = build({});
  const std::optional<int64_t> rows = onnx::fixed_batch(model.graph);
  std::optional<Graph> freed = rows ? attempt({.freed_batch = rows}) : std::nullopt;
  // A scale for each row, in place of one for the call, would give an output more axes.
  const auto ranks = [](const Graph& graph) {
    std::vector<int> each;
    for (const Output& output : graph.outputs)
      if (!output.on_request) each.push_back(graph.type(output.value).rank());
    return each;
  };
  if (!freed || ranks(*freed) != ranks(declared)) return declared;
  freed->facts.push_back(
      {"batch",
       fmt::format("the file fixes it at {}, but each row is computed alone, so any size runs",
                   *rows),
       true});
  return std::move(*freed);
}

}  // namespace tael
