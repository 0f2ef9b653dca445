#include "cli/model_options.h"

#include <cstdio>

#include "api/backends.h"
#include "loader/loader.h"

namespace tael::cli {

Options import_options(ImportOptions& import) {
  Options options = {
      {"--all-rounds", &import.all_rounds, "",
       "XGBoost with early stopping: use every round, as Booster.predict does"},
      {"--missing", &import.missing, "X", "XGBoost: the value that stood for missing in training"},
      {"--category-column", &import.category_columns, "NAME",
       "LightGBM: a column that had pandas' category type, where the file does not show which did; "
       "repeat it for each"},
      {"--extra-output", &import.extra_outputs, "NAME",
       "ONNX: make an inner tensor an output too; may be repeated"},
      {"--op-library", &import.op_libraries, "FILE.so",
       "ONNX: load custom operators from this library; may be repeated"},
      {.names = "--backend",
       .target = &import.backend,
       .value = "NAME",
       .help = "ONNX: native (the default) or, if this build has it, onnxruntime",
       .choices = {"native", "onnxruntime"}},
  };
  for (Option& option : options) option.group = "Reading the model";
  return options;
}

void print_note(const std::string& note) { fmt::print(stderr, "tael: {}\n", note); }

Graph load_and_announce(const std::string& path, const ImportOptions& import) {
  Graph graph = load_graph(path, import);
  for (const Fact& fact : graph.facts) {
    if (fact.announce) fmt::print(stderr, "tael: {}: {}\n", fact.name, fact.text);
  }
  return graph;
}

Option ModelOptions::argument() {
  return {"MODEL", &path, "", "A model file or an engine file", true};
}

Options ModelOptions::settings() {
  return Options{
             {"--device", &device, "DEVICE", "cpu (the default), cuda, cuda:N or auto"},
             {.names = "--threads",
              .target = &threads,
              .value = "N",
              .help = fmt::format("CPU threads (default {})", threads),
              .least = 1,
              .most = 1024},
         } +
         gpu.options() + import_options(import);
}

std::shared_ptr<const Backend> ModelOptions::backend() const {
  return make_backend(parse_device(device), gpu.settle());
}

std::shared_ptr<const Engine> ModelOptions::compile(Graph graph,
                                                    const EngineOptions& options) const {
  const std::shared_ptr<const Backend> chosen = backend();
  return at_place(
      path, [&] { return std::make_shared<const Engine>(std::move(graph), *chosen, options); });
}

}  // namespace tael::cli
