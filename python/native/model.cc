#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/backends.h"
#include "api/saving.h"
#include "engine/engine_file.h"
#include "engine/score.h"
#include "loader/loader.h"
#include "native/bindings.h"
#include "native/predictor.h"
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

nb::list describe_fields(const Predictor& predictor) {
  nb::list fields;
  for (const Field& field : predictor.scorer().schema().fields()) {
    const char* kind = field.categories       ? "category"
                       : field.hashed         ? "hashed text"
                       : field.takes_number() ? "number"
                                              : "text";
    fields.append(nb::make_tuple(to_str(field.name), kind));
  }
  return fields;
}

// The column of each field, and what the user should know of how they were matched.
std::pair<std::vector<int32_t>, std::string> match_columns(const Predictor& predictor,
                                                           std::vector<std::string> names) {
  const Header header{.width = static_cast<int32_t>(names.size()), .names = std::move(names)};
  ColumnMap map = map_columns(header, predictor.scorer().schema(), {.flag_prefix = ""});
  return {std::move(map.sources), std::move(map.note)};
}

Graph parse_model(const nb::bytes& bytes, const ImportOptions& options) {
  const std::string_view text = text_of(bytes);
  const nb::gil_scoped_release unlocked;
  return load_graph(Buffer::copy_of(std::as_bytes(std::span(text))), options);
}

void make_predictor(Predictor* predictor, const Graph& graph, const Backend& backend, int threads,
                    const std::vector<std::string>& outputs, bool all_outputs) {
  new (predictor) Predictor(graph, backend, {outputs}, threads, all_outputs);
}

std::shared_ptr<const Backend> open_backend(const std::string& device,
                                            std::optional<int64_t> table_bytes, bool resident) {
  return make_backend(parse_device(device), {table_bytes, resident});
}

// The model's inputs as its outputs, so that any table can be read into tensors.
Graph echo_of(Graph graph) {
  graph.outputs.clear();
  for (const Input& input : graph.inputs) graph.outputs.push_back({input.name, input.value});
  return graph;
}

// `reference` has a dense array for each input, or none.
Predictor* make_explaining_predictor(const Graph& graph, const Backend& backend, int threads,
                                     const std::string& output, const nb::list& reference) {
  std::vector<Tensor> storage;
  const std::vector<TensorView> group =
      reference.empty() ? std::vector<TensorView>() : as_inputs(graph, reference, storage);
  const nb::gil_scoped_release unlocked;
  auto explainer = std::make_shared<const Explainer>(
      graph, backend, ExplainOptions{.reference = group, .output = output});
  return new Predictor(graph, backend, {{explainer->output()}, {}, explainer}, threads, false);
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<ImportOptions>(module, "ImportOptions")
      .def(nb::init<>())
      .def_rw("all_rounds", &ImportOptions::all_rounds)
      .def_rw("missing", &ImportOptions::missing, nb::arg().none())
      .def_rw("category_columns", &ImportOptions::category_columns)
      .def_rw("extra_outputs", &ImportOptions::extra_outputs)
      .def_rw("backend", &ImportOptions::backend)
      .def_rw("op_libraries", &ImportOptions::op_libraries);

  nb::class_<Backend>(module, "Backend")
      .def_static("open", open_backend, nb::arg(), nb::arg().none(), nb::arg(), Unlocked());

  nb::class_<Graph>(module, "Graph")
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
      .def("add_fact", [](Graph& graph, const std::string& name,
                          const std::string& text) { graph.facts.push_back({name, text}); })
      .def("echo", echo_of)
      .def("inputs", describe_inputs)
      .def("outputs", describe_outputs)
      .def("facts", describe_facts)
      .def("score", choose_score)
      .def("has_score", [](const Graph& graph) { return find_score(graph) != nullptr; });

  nb::class_<Predictor>(module, "Predictor")
      .def("__init__", make_predictor, Unlocked())
      .def("outputs", [](const Predictor& self) { return describe_outputs(self.scorer().graph()); })
      .def_static("explaining", make_explaining_predictor)
      .def("fields", describe_fields)
      .def("match", match_columns)
      .def("expect_record", &Predictor::expect_record)
      .def("run_plain", &Predictor::run_plain, nb::arg().none(), nb::arg())
      .def("run_tensors", &Predictor::run_tensors)
      .def("run_columns", &Predictor::run_columns);
}

}  // namespace tael::python
