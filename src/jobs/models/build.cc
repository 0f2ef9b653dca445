#include "jobs/models/build.h"

#include <algorithm>

#include "api/backends.h"
#include "api/saving.h"
#include "base/file.h"
#include "compress/report.h"
#include "jobs/overwrite.h"
#include "jobs/sample_rows.h"
#include "jobs/tensor_inputs.h"
#include "loader/loader.h"

namespace tael {
namespace {

constexpr int64_t kTypicalRows = 64;

// A batch of the sample's rows or, without one, of a middling length.
std::vector<int64_t> default_call(const Graph& graph,
                                  const std::optional<compress::Sample>& sample) {
  std::vector<int64_t> symbols = sample_symbols(graph, kTypicalRows, 64);
  if (!sample || sample->rows() == 0) return symbols;
  at_place(setting_name("--data"),
           [&] { bind_symbols(graph, views_of(sample->head(1).inputs), symbols); });
  symbols[kBatchSymbol] = kTypicalRows;
  return symbols;
}

void notify_of_outcome(const compress::Outcome& outcome, const Notify& notify) {
  if (!outcome.pruned.empty()) notify("pruned " + compress::summarize_pruning(outcome.pruned));
  if (outcome.layers.empty()) {
    return notify(
        "the model has no layer whose precision can be lowered; a forest's thresholds are never "
        "rounded");
  }
  std::string precisions = compress::summarize_precisions(outcome.graph);
  for (const compress::LayerOutcome& each : outcome.layers) {
    if (each.reason.empty() || each.reason == "pinned" || (each.is_slight && outcome.changed))
      continue;
    precisions += fmt::format("\n  {} stays in {}: {}", each.layer.name,
                              compress::precision_name(each.layer.precision), each.reason);
  }
  notify(precisions);
  if (!outcome.changed) return;
  if (!outcome.verdict)
    return notify(
        fmt::format("the engine is unchecked; {} checks it against FP32", setting_name("--data")));
  std::string checks = fmt::format("the gate {}, on {} that calibration did not see",
                                   outcome.verdict->passed() ? "passed" : "failed",
                                   counted(outcome.verdict->rows, "row"));
  for (const compress::Check& check : outcome.verdict->checks) {
    checks +=
        fmt::format("\n  {:<24} {}{}", check.name, check.describe(),
                    check.holds() ? "" : fmt::format("  FAILED ({})", setting_name(check.flag)));
  }
  notify(checks);
}

std::vector<compress::Pin> read_pins(const BuildSettings& settings) {
  std::vector<compress::Pin> pins;
  if (!settings.pins_from.empty()) {
    for (const compress::Layer& layer : compress::find_layers(
             load_graph(settings.pins_from, {.op_libraries = settings.op_libraries})))
      pins.push_back({layer.name, layer.precision});
  }
  const std::string name = setting_name("--pin");
  for (const std::string& pin : settings.pins) {
    const size_t equals = pin.rfind('=');
    if (equals == std::string::npos)
      fail(ErrorCode::InvalidArgument, "{} {} is not LAYER=PRECISION, such as head=fp32", name,
           pin);
    pins.push_back({pin.substr(0, equals), at_place(name, [&] {
                      return compress::parse_precision(pin.substr(equals + 1));
                    })});
  }
  return pins;
}

compress::Request make_request(const BuildSettings& settings) {
  if (settings.fp16 && settings.bf16)
    fail(ErrorCode::InvalidArgument, "give {} or {}, not both", setting_name("--fp16"),
         setting_name("--bf16"));
  const std::string half = settings.fp16 ? "fp16" : settings.bf16 ? "bf16" : "";
  const std::string implied = settings.int8 ? "int8" : half.empty() ? "fp32" : half;
  const std::string name = settings.precision.empty() ? implied : settings.precision;
  const bool is_integer = name.starts_with("int") || name == "auto";
  if (name != implied && (settings.int8 || (!half.empty() && !is_integer))) {
    fail(ErrorCode::InvalidArgument, "{} {} contradicts {}", setting_name("--precision"), name,
         setting_name("--" + implied));
  }
  if (settings.limits.cutoff && !std::isfinite(*settings.limits.cutoff))
    fail(ErrorCode::InvalidArgument, "{} takes a finite number", setting_name("--cutoff"));
  const auto* calibration = std::ranges::find(compress::kCalibrationNames, settings.calibration);
  if (calibration == std::end(compress::kCalibrationNames))
    fail(ErrorCode::InvalidArgument, "{} is no method of calibration",
         in_quotes(settings.calibration));
  if (settings.risky != "high" && settings.risky != "low")
    fail(ErrorCode::InvalidArgument, "{} is high or low", setting_name("--risky"));
  if (settings.calibration_rows < 1 || !(settings.limits.tail >= 0 && settings.limits.tail <= 1)) {
    fail(ErrorCode::InvalidArgument, "{} must be at least 1, and {} from 0 to 1",
         setting_name("--calibration-rows"), setting_name("--tail"));
  }

  compress::Request request{.pins = read_pins(settings),
                            .pruning = settings.pruning,
                            .calibration_rows = settings.calibration_rows,
                            .limits = settings.limits};
  request.precision =
      name == "auto" ? std::nullopt : std::optional(compress::parse_precision(name));
  if (!half.empty()) request.half = compress::parse_precision(half);
  request.calibration =
      static_cast<compress::Calibration>(calibration - compress::kCalibrationNames);
  request.limits.low_is_risky = settings.risky == "low";
  request.measures_every_layer = !settings.report.empty();
  return request;
}

bool has_limits(const compress::Limits& limits) {
  return limits.shift || limits.bias || limits.cutoff || limits.flips || limits.auc_loss ||
         limits.ks_loss || limits.accuracy_loss || limits.psi;
}

void refuse_to_lose_files(const Graph& graph, std::span<const std::string> model_files,
                          const BuildSettings& settings) {
  refuse_same_output(settings.report, settings.output);
  refuse_to_overwrite(settings.pins_from, settings.report);
  std::vector<std::string> sources = settings.sample.paths(graph);
  sources.insert(sources.end(), model_files.begin(), model_files.end());
  for (const std::string& source : sources) {
    refuse_to_overwrite(source, settings.output);
    if (!settings.report.empty()) refuse_to_overwrite(source, settings.report);
  }
}

}  // namespace

BuildResult build_engine(Graph graph, const std::string& model_name,
                         std::span<const std::string> model_files, const Backend& backend,
                         const BuildSettings& settings, const Notify& notify) {
  refuse_to_lose_files(graph, model_files, settings);
  compress::Request wanted = make_request(settings);
  if (!settings.sample.given() && (settings.pruning || has_limits(settings.limits))) {
    fail(ErrorCode::InvalidArgument, "{} needs real rows: add {}",
         settings.pruning ? "pruning" : "the gate", setting_name("--data FILE", "data"));
  }
  const std::optional<std::vector<int64_t>> stated_call = settings.tuning.typical_call(graph);
  const std::optional<compress::Sample> sample = settings.sample.read(graph, notify);

  BuildResult result;
  if (settings.pruning || wanted.precision != compress::Precision::Fp32 || !wanted.pins.empty() ||
      !settings.report.empty() || (sample && compress::is_in_lower_precision(graph))) {
    wanted.typical_call = stated_call.value_or(default_call(graph, sample));
    const std::shared_ptr<const Backend> cpu = make_backend({});
    const compress::Workbench bench{*cpu, backend, available_cores(), settings.threads};
    compress::Outcome outcome = at_place(
        model_name, [&] { return compress::compress(std::move(graph), sample, wanted, bench); });
    notify_of_outcome(outcome, notify);
    if (outcome.verdict && !sample->labels.empty() &&
        std::ranges::none_of(outcome.verdict->checks, &compress::Check::is_loss))
      notify(fmt::format("the labels were not used: {}", compress::needs_of_labels()));
    if (!settings.report.empty()) {
      const std::string timed_on =
          fmt::format("{} with {}, in a call of {}", backend.hardware(),
                      counted(settings.threads, "thread"), counted(wanted.typical_call[0], "row"));
      OutputFile file(settings.report);
      file.write(compress::report_page(outcome, model_name, timed_on));
      file.commit();
    }
    result = {outcome.verdict, outcome.blame};
    if (!result.blame.empty()) return result;
    graph = std::move(outcome.graph);
  } else if (sample) {
    notify(fmt::format("fp32 changes no result, so there is nothing for {} to check",
                       setting_name("--data")));
  }

  settings.tuning.apply(graph, backend, settings.threads, notify);
  save_engine(graph, settings.output);
  return result;
}

}  // namespace tael
