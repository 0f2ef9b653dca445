#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/backends.h"
#include "api/saving.h"
#include "engine/engine_file.h"
#include "loader/loader.h"
#include "native/bindings.h"
#include "native/scorer.h"
#include "table/column_map.h"

namespace tael::python {
namespace {

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

nb::tuple describe_tensor(const std::string& name, const TensorType& type) {
  nb::list shape;
  for (const Dim& dim : type.dims) shape.append(dim.is_constant() ? dim.constant() : -1);
  return nb::make_tuple(to_str(name), to_str(dtype_name(type.dtype)), nb::tuple(shape));
}

nb::list describe_inputs(const Graph& graph) {
  nb::list inputs;
  for (const Input& input : graph.inputs)
    inputs.append(describe_tensor(input.name, graph.type(input.value)));
  return inputs;
}

nb::list describe_outputs(const Graph& graph) {
  nb::list outputs;
  for (const Output& output : graph.outputs)
    outputs.append(describe_tensor(output.name, graph.type(output.value)));
  return outputs;
}

nb::list describe_facts(const Graph& graph) {
  nb::list facts;
  for (const Fact& fact : graph.facts)
    facts.append(nb::make_tuple(to_str(fact.name), to_str(fact.text), fact.announce));
  return facts;
}

nb::list describe_fields(const Scorer& scorer) {
  nb::list fields;
  for (const Field& field : scorer.schema().fields()) {
    const char* kind = field.categories ? "category" : field.takes_number() ? "number" : "text";
    fields.append(nb::make_tuple(to_str(field.name), kind));
  }
  return fields;
}

std::optional<std::string> output_with(const Graph& graph, OutputRole role) {
  const Output* output = find_output(graph, role);
  return output == nullptr ? std::nullopt : std::optional(output->name);
}

std::vector<int32_t> match_columns(const Scorer& scorer, std::vector<std::string> names) {
  const Header header{.width = static_cast<int32_t>(names.size()), .names = std::move(names)};
  return map_columns(header, scorer.schema(), {.flag_prefix = ""}).sources;
}

Graph parse_model(const nb::bytes& bytes, const ImportOptions& options) {
  const std::string_view text = text_of(bytes);
  const nb::gil_scoped_release unlocked;
  return load_graph(Buffer::copy_of(std::as_bytes(std::span(text))), options);
}

void make_scorer(Scorer* scorer, const Graph& graph, const Backend& backend, int threads,
                 const std::vector<std::string>& outputs, bool all_outputs) {
  auto engine = std::make_shared<const Engine>(graph, backend, EngineOptions{.outputs = outputs});
  check_model(!engine->graph().outputs.empty(), "the model has no output");
  new (scorer) Scorer(std::move(engine), threads, all_outputs);
}

std::shared_ptr<const Backend> open_backend(const std::string& device,
                                            std::optional<int64_t> table_bytes, bool resident) {
  return make_backend(parse_device(device), {table_bytes, resident});
}

// The model's inputs as its outputs, so that any table can be read into tensors.
Graph echo_of(Graph graph) {
  graph.nodes.clear();
  graph.outputs.clear();
  for (const Input& input : graph.inputs) graph.outputs.push_back({input.name, input.value});
  return graph;
}

// `reference` has a dense array for each input, or none.
Scorer* make_explaining_scorer(const Graph& graph, const Backend& backend, int threads,
                               const std::string& output, const nb::list& reference) {
  std::vector<Tensor> storage;
  const std::vector<TensorView> group =
      reference.empty() ? std::vector<TensorView>() : as_inputs(graph, reference, storage);
  const nb::gil_scoped_release unlocked;
  auto explainer = std::make_shared<const Explainer>(
      graph, backend, ExplainOptions{.reference = group, .output = output});
  auto engine =
      std::make_shared<const Engine>(graph, backend, EngineOptions{{explainer->output()}});
  return new Scorer(std::move(engine), threads, false, std::move(explainer));
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init<>())
      .def_rw("all_rounds", &ImportOptions::all_rounds)
      .def_rw("missing", &ImportOptions::missing, nb::arg().none())
      .def_rw("category_columns", &ImportOptions::category_columns)
      .def_rw("extra_outputs", &ImportOptions::extra_outputs)
      .def_rw("op_libraries", &ImportOptions::op_libraries);

  nb::class_<Backend>(module, "Backend")
      .def_static("open", open_backend, nb::arg(), nb::arg().none(), nb::arg(), Unlocked());

  nb::class_<Graph>(module, "Graph")
      .def_static(
          "load",
          [](const std::string& path, const ImportOptions& options) {
            return load_graph(path, options);
          },
          Unlocked())
      .def_static("parse", parse_model)
      .def(
          "save",
          [](const Graph& graph, const std::string& path) {
            refuse_to_replace_other_files(path);
            save_engine(graph, path);
          },
          Unlocked())
      .def("to_bytes",
           [](const Graph& graph) {
             const std::string bytes = engine_file_bytes(graph);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_ro("format", &Graph::format)
      .def("echo", echo_of)
      .def("inputs", describe_inputs)
      .def("outputs", describe_outputs)
      .def("facts", describe_facts)
      .def("score", [](const Graph& graph) { return output_with(graph, OutputRole::Score); })
      .def("margin", [](const Graph& graph) { return output_with(graph, OutputRole::Margin); });

  nb::class_<Scorer>(module, "Scorer")
      .def("__init__", make_scorer, Unlocked())
      .def("outputs", [](const Scorer& self) { return describe_outputs(self.engine().graph()); })
      .def_static("explaining", make_explaining_scorer)
      .def("fields", describe_fields)
      .def("match", match_columns)
      .def("run_array", &Scorer::run_array, nb::arg().none(), nb::arg())
      .def("run_tensors", &Scorer::run_tensors)
      .def("run_columns", &Scorer::run_columns);
}

}  // namespace tael::python
