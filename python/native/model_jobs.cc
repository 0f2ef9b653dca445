#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/files_read.h"
#include "jobs/models/build.h"
#include "jobs/models/inspect.h"
#include "jobs/models/score.h"
#include "jobs/models/verify.h"
#include "jobs/overwrite.h"
#include "loader/loader.h"
#include "native/arrays.h"
#include "native/bindings.h"
#include "native/keywords.h"

namespace tael::python {
namespace {

using Paths = std::vector<std::string>;

// A job runs without the interpreter's lock, perhaps on several threads.
Notify notify_through(const nb::callable& log) {
  return [&log](const std::string& note) {
    const nb::gil_scoped_acquire locked;
    log(to_str(note));
  };
}

// The graph, and the files that it was read from, which no job may overwrite.
std::tuple<Graph, Paths> load_with_files(const std::string& path, const ImportOptions& options) {
  const FilesRead read;
  Graph graph = load_graph(path, options);
  return {std::move(graph), read.paths()};
}

FileScoring take_scoring(Keywords& keywords, const std::string& input, int threads,
                         const nb::callable& log) {
  FileScoring scoring{.input = input, .threads = threads, .notify = notify_through(log)};
  std::string id;
  std::string label;
  TableSettings table;
  keywords.take("id", id);
  keywords.take("label", label);
  keywords.take("raw", scoring.raw);
  keywords.take("select", scoring.select);
  keywords.take(table);
  scoring.table = table.resolve(id, label);
  return scoring;
}

nb::tuple score_file(const Graph& graph, const std::string& name, const Paths& files,
                     const Backend& backend, int threads, const std::string& input,
                     const std::string& output, const nb::dict& given, const nb::callable& log) {
  Keywords keywords(given);
  FileScoring scoring = take_scoring(keywords, input, threads, log);
  std::string positive;
  keywords.take("positive", positive);
  keywords.take("keep_going", scoring.keep_going);
  keywords.finish();
  ScoreResult result;
  {
    const nb::gil_scoped_release unlocked;
    for (const std::string& each : files) refuse_to_overwrite(each, output);
    FileScorer file(graph, name, backend, scoring);
    result = write_scores(file, output, positive);
    if (!result.power && !result.power_summary.empty()) scoring.notify(result.power_summary);
  }
  const auto figure = [&](double Power::* which) {
    return result.power ? std::optional((*result.power).*which) : std::nullopt;
  };
  return nb::make_tuple(result.rows, result.failed_rows, figure(&Power::auc), figure(&Power::ks));
}

std::tuple<bool, std::string> verify_file(const Graph& graph, const std::string& name,
                                          const Backend& backend, int threads,
                                          const std::string& input, const std::string& expected,
                                          const nb::dict& given, const nb::callable& log) {
  Keywords keywords(given);
  const FileScoring scoring = take_scoring(keywords, input, threads, log);
  Expectation expectation{expected};
  keywords.take(expectation.table, "expect_");
  keywords.take("tolerance", expectation.tolerance);
  keywords.take("cutoff", expectation.cutoff);
  keywords.finish();

  const nb::gil_scoped_release unlocked;
  FileScorer file(graph, name, backend, scoring);
  const Comparison comparison = verify_scores(file, expectation);
  return {comparison.passed(), comparison.report()};
}

BuildSettings read_build_settings(const nb::dict& given) {
  Keywords keywords(given);
  BuildSettings settings;
  keywords.take("precision", settings.precision);
  keywords.take("fp16", settings.fp16);
  keywords.take("bf16", settings.bf16);
  keywords.take("int8", settings.int8);
  keywords.take("pin", settings.pins);
  keywords.take("pins_from", settings.pins_from);
  keywords.take("op_libraries", settings.op_libraries);
  keywords.take("report", settings.report);

  keywords.take("data", settings.sample.data);
  keywords.take("id", settings.sample.id);
  keywords.take("label", settings.sample.label);
  keywords.take("positive", settings.sample.positive);
  keywords.take(settings.sample.table);
  keywords.take("calibration", settings.calibration);
  keywords.take("calibration_rows", settings.calibration_rows);

  keywords.take("max_shift", settings.limits.shift);
  keywords.take("max_bias", settings.limits.bias);
  keywords.take("max_flips", settings.limits.flips);
  keywords.take("max_auc_loss", settings.limits.auc_loss);
  keywords.take("max_ks_loss", settings.limits.ks_loss);
  keywords.take("max_accuracy_loss", settings.limits.accuracy_loss);
  keywords.take("max_psi", settings.limits.psi);
  keywords.take("cutoff", settings.limits.cutoff);
  keywords.take("tail", settings.limits.tail);
  keywords.take("risky", settings.risky);

  keywords.take("shapes", settings.tuning.typical);
  keywords.take("optShapes", settings.tuning.typical);
  keywords.take("minShapes", settings.tuning.least);
  keywords.take("maxShapes", settings.tuning.most);
  keywords.take("tune_seconds", settings.tuning.seconds);
  keywords.finish();
  return settings;
}

// `rows` has a dense array for each input, or none. Gives what is to blame if the gate fails.
std::string build_file(const Graph& graph, const std::string& name, const Paths& files,
                       const Backend& backend, int threads, const std::string& output,
                       const nb::list& rows, std::vector<std::string> labels, const nb::dict& given,
                       const nb::callable& log) {
  BuildSettings settings = read_build_settings(given);
  settings.output = output;
  settings.threads = threads;
  settings.sample.labels_in_memory = std::move(labels);
  if (!rows.empty()) {
    std::vector<Tensor> storage;
    for (const TensorView& input : as_inputs(graph, rows, storage))
      settings.sample.inputs_in_memory.push_back(Tensor::copy_of(input));
  }
  const nb::gil_scoped_release unlocked;
  return build_engine(graph, name, files, backend, settings, notify_through(log)).blame;
}

std::string inspect_as_json(const Graph& graph, const std::string& name, const Backend& backend,
                            int64_t batch, int64_t length) {
  return report_as_json(inspect_model(graph, name, backend, batch, length));
}

}  // namespace

void bind_model_jobs(nb::module_& module) {
  module.def("load_with_files", load_with_files, nb::call_guard<nb::gil_scoped_release>());
  module.def("score_file", score_file);
  module.def("verify_file", verify_file);
  module.def("build_file", build_file);
  module.def("inspect_as_json", inspect_as_json, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tael::python
