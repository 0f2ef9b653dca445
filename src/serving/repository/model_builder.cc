#include "serving/repository/model_builder.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "engine/engine_file.h"
#include "engine/range_watch.h"
#include "import/onnx/onnx.h"
#include "loader/loader.h"
#include "ops/forest.h"
#include "serving/engine_model.h"
#include "serving/fil.h"
#include "serving/stream_model.h"
#include "telemetry/log.h"

namespace tael::serving {
namespace {

using Kind = ModelConfig::Kind;

void refuse_real_plan(const std::string& path) {
  if (is_engine_file(map_file(path))) return;
  fail(ErrorCode::Unsupported,
       "{0} is not a Tael engine, and a TensorRT plan runs only in TensorRT. To migrate, build an "
       "engine from the ONNX file that the plan came from: tael build model.onnx -o {0}. The "
       "configuration can stay as it is. See docs/guides/migrating-from-triton.md",
       path);
}

// The library of a forest converts either float type itself. An ONNX graph's types are exact.
bool takes_either_float(const Graph& graph) {
  const auto is_forest = [](const Node& node) { return node.op == kForest.name; };
  return graph.format != "ONNX" && std::ranges::any_of(graph.nodes, is_forest);
}

// Only an ONNX file has default values for its inputs.
void add_defaults(const Graph& graph, const std::string& path,
                  const std::vector<std::string>& optional_inputs, Signature& signature) {
  if (optional_inputs.empty() || graph.format != "ONNX") return;
  const Buffer bytes = read_file(path);
  if (is_engine_file(bytes) || !is_onnx(bytes)) return;
  for (const auto& [name, value] : read_onnx_defaults(bytes, path, optional_inputs))
    signature.inputs[find_tensor(signature.inputs, name)].default_value =
        Tensor::copy_of(value.view());
}

}  // namespace

ModelBuilder::ModelBuilder(BuildOptions options, BackendFactory backends, const Tenancy& tenancy)
    : options_(std::move(options)),
      tenancy_(tenancy),
      placement_(std::move(backends), options_.device, options_.threads, tenancy),
      pools_(std::make_shared<WorkerPools>(tenancy, options_.threads)) {}

// The file that holds the configuration, or the model itself if none does.
std::string ModelBuilder::config_path(const ModelSource& source) const {
  std::error_code ignored;
  std::string chosen = fmt::format("{}/configs/{}.pbtxt", source.path, options_.config_name);
  if (!options_.config_name.empty() && std::filesystem::exists(chosen, ignored)) return chosen;
  const std::string usual = source.path + "/config.pbtxt";
  return std::filesystem::exists(usual, ignored) ? usual : source.path;
}

ModelConfig ModelBuilder::read_config(const ModelSource& source, const std::string& json) const {
  check_model(source.rival.empty(), "both {} and {} would be served as '{}': rename one",
              source.path, source.rival, source.name);
  if (!source.is_folder) {
    if (!json.empty())
      fail(ErrorCode::Unsupported, "{} is a plain file, which takes no configuration", source.path);
    return ModelConfig::for_plain_file(source.name, std::filesystem::path(source.path).filename());
  }
  const std::vector<int64_t> versions = source.versions();
  const std::vector<std::string> files = versions.empty()
                                             ? std::vector<std::string>()
                                             : list_folder(source.folder_of(versions.back()));
  const std::string path = config_path(source);
  ModelConfig config = at_place(json.empty() ? path : "the configuration sent", [&] {
    if (!json.empty()) return ModelConfig::from_json(json, source.name, files);
    const Buffer text = path == source.path ? Buffer() : read_file(path);
    return ModelConfig::from_text(text.text(), source.name, files);
  });
  check_model(options_.auto_complete || config.lists_tensors(),
              "{}: the inputs and outputs must be listed, as auto-completion is off", path);
  for (const std::string& setting : config.ignored_settings())
    log(LogLevel::Warning, "ignoring a setting", {{"model", source.name}, {"setting", setting}});
  return config;
}

Graph ModelBuilder::read_graph(const std::string& path, const ModelConfig& config) const {
  if (config.kind() == Kind::Plan) refuse_real_plan(path);
  ImportOptions import = options_.import;
  import.all_rounds |= config.kind() == Kind::Fil;  // FIL knows nothing of early stopping.
  import.optional_inputs = config.optional_inputs();
  Graph graph = load_graph(path, import);
  for (const Fact& fact : graph.facts) {
    if (fact.announce)
      log(LogLevel::Info, fact.name, {{"model", config.name()}, {"note", fact.text}});
  }
  return graph;
}

std::unique_ptr<Model> ModelBuilder::build(const ModelSource& source, Model::Identity identity,
                                           const ModelFinder& find) {
  const ModelConfig config = identity.config;
  const std::string place = config_path(source);
  if (config.kind() == Kind::Ensemble) {
    return at_place(place, [&] {
      return std::make_unique<Ensemble>(std::move(identity), config.plan(source.path), find);
    });
  }
  const std::string file = at_place(place, [&] { return config.model_file(); });
  const std::string path =
      source.is_folder ? source.folder_of(identity.version) + "/" + file : source.path;
  Graph graph = read_graph(path, config);
  return at_place(
      place, [&] { return build_on_engines(source, std::move(identity), std::move(graph), path); });
}

std::unique_ptr<Model> ModelBuilder::build_on_engines(const ModelSource& source,
                                                      Model::Identity identity, Graph graph,
                                                      const std::string& path) {
  if (const std::optional<SequencePlan> sequences = identity.config.sequences())
    return build_stream(source, std::move(identity), std::move(graph), *sequences);
  const Kind kind = identity.config.kind();
  EngineOptions options{.outputs = identity.config.output_names()};
  if (kind == Kind::Fil) options = {{choose_fil_output(graph)}, true};
  add_range_watch(graph, options);
  const std::vector<WorkerPlan> workers =
      placement_.place(graph, options, identity.config.instance_groups());
  const Engine& engine = *workers[0].engines[0];

  identity.config = identity.config.completed_from(engine);
  ModelPlan plan = identity.config.plan(source.path);
  plan.batching.max_queued = options_.max_queued;
  allow_padding(engine, plan.batching);
  if (!plan.memory_limit) plan.memory_limit = options_.memory_limit;
  add_defaults(graph, path, identity.config.optional_inputs(), plan.signature);
  std::shared_ptr<const Explainer> explainer;
  if (plan.fil && find_tensor(plan.signature.outputs, kFilShapOutput) >= 0)
    explainer = std::make_shared<const Explainer>(graph, placement_.backend({Device::Kind::Cpu}));
  Binding binding(plan, engine, takes_either_float(graph), std::move(explainer));
  if (plan.batching.merging != BatchPolicy::Merging::Never && !engine.batches_rows()) {
    log(LogLevel::Warning, "ignoring dynamic_batching, as a row's result may depend on other rows",
        {{"model", source.name}});
  }
  return std::make_unique<EngineModel>(std::move(identity), plan, std::move(binding), workers,
                                       tenancy_, pools_, source.path);
}

std::unique_ptr<Model> ModelBuilder::build_stream(const ModelSource& source,
                                                  Model::Identity identity, Graph graph,
                                                  SequencePlan sequences) {
  const TickOptions options = prepare_for_ticks(graph, sequences, identity.config.input_names());
  auto engine = std::make_shared<const TickEngine>(
      graph, placement_.first_backend(identity.config.instance_groups()), options);
  identity.config = identity.config.completed_from(engine->interface(), false);
  ModelPlan plan = identity.config.plan(source.path);
  plan.batching.max_queued = options_.max_queued;
  if (!plan.memory_limit) plan.memory_limit = options_.memory_limit;
  return std::make_unique<StreamModel>(std::move(identity), plan, sequences, std::move(engine),
                                       tenancy_, pools_, source.path);
}

}  // namespace tael::serving
