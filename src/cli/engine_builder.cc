#include "cli/engine_builder.h"

#include <algorithm>
#include <cstdio>

#include "api/backends.h"
#include "api/saving.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "compress/report.h"
#include "jobs/overwrite.h"
#include "jobs/sample_rows.h"
#include "jobs/tensor_inputs.h"
#include "loader/loader.h"

namespace tael::cli {
namespace {

using compress::Precision;

constexpr int64_t kTypicalRows = 64;

Options in_group(Options options, const std::string& group) {
  for (Option& option : options) option.group = group;
  return options;
}

// A batch of the sample's rows or, without one, of a middling length.
std::vector<int64_t> default_call(const Graph& graph,
                                  const std::optional<compress::Sample>& sample) {
  std::vector<int64_t> symbols = sample_symbols(graph, kTypicalRows, 64);
  if (!sample || sample->rows() == 0) return symbols;
  at_place("--data", [&] { bind_symbols(graph, views_of(sample->head(1).inputs), symbols); });
  symbols[kBatchSymbol] = kTypicalRows;
  return symbols;
}

void print_outcome(const compress::Outcome& outcome) {
  if (!outcome.pruned.empty())
    fmt::print(stderr, "tael: pruned {}\n", compress::summarize_pruning(outcome.pruned));
  if (outcome.layers.empty()) {
    fmt::print(stderr,
               "tael: the model has no layer whose precision can be lowered; a forest's "
               "thresholds are never rounded\n");
    return;
  }
  fmt::print(stderr, "tael: {}\n", compress::summarize_precisions(outcome.graph));
  for (const compress::LayerOutcome& each : outcome.layers) {
    if (each.reason.empty() || each.reason == "pinned" || (each.is_slight && outcome.changed))
      continue;
    fmt::print(stderr, "  {} stays in {}: {}\n", each.layer.name,
               compress::precision_name(each.layer.precision), each.reason);
  }
  if (!outcome.changed) return;
  if (!outcome.verdict) {
    fmt::print(stderr, "tael: the engine is unchecked; --data checks it against FP32\n");
    return;
  }
  fmt::print(stderr, "tael: the gate {}, on {} that calibration did not see\n",
             outcome.verdict->passed() ? "passed" : "failed",
             counted(outcome.verdict->rows, "row"));
  for (const compress::Check& check : outcome.verdict->checks) {
    fmt::print(stderr, "  {:<24} {}{}\n", check.name, check.describe(),
               check.holds() ? "" : fmt::format("  FAILED ({})", check.flag));
  }
}

}  // namespace

Options EngineBuilder::precision_options() {
  const Options options =
      Options{
          {.names = "--precision",
           .target = &precision_,
           .value = "NAME",
           .help = "fp32 (the default) changes nothing; auto takes what is fastest on --device",
           .choices = {"fp32", "fp16", "bf16", "int8", "int4", "auto"}},
          {"--fp16", &fp16_, "", "--precision fp16 or, beside integers, for their wider layers"},
          {"--bf16", &bf16_, "", "The same, for bf16"},
          {"--int8", &int8_, "", "--precision int8"},
          {"--pin", &pins_, "LAYER=PRECISION",
           "Fix a layer's precision; * in its name is any text. May be repeated"},
          {"--pins-from", &pins_from_, "FILE.tael", "Fix every layer's as in this engine"}} +
      sample_.options() +
      Options{{.names = "--calibration",
               .target = &calibration_,
               .value = "METHOD",
               .help = "How a column's range is found (default percentile)",
               .choices = {std::begin(compress::kCalibrationNames),
                           std::end(compress::kCalibrationNames)}},
              {.names = "--calibration-rows",
               .target = &calibration_rows_,
               .value = "N",
               .help = fmt::format("Calibrate on half the rows, up to this many (default {})",
                                   calibration_rows_),
               .least = 1}};
  return in_group(options, "Precision");
}

Options EngineBuilder::gate_options() {
  const auto limit = [](const char* name, std::optional<double>& target, const char* help) {
    return Option{.names = name, .target = &target, .value = "X", .help = help, .least = 0};
  };
  return in_group(
      {limit("--max-shift", limits_.shift,
             "The most that any output may move (default 0.02, or 2% of its range)"),
       limit("--max-bias", limits_.bias,
             "The most that its mean may move (default a tenth of that)"),
       {"--cutoff", &limits_.cutoff, "X",
        "A decision is score >= X (default 0.5, or the top class)"},
       limit("--max-flips", limits_.flips, "The share of decisions that may flip (default 0.005)"),
       limit("--max-auc-loss", limits_.auc_loss, "Default 0.001"),
       limit("--max-ks-loss", limits_.ks_loss, "Default 0.005"),
       limit("--max-accuracy-loss", limits_.accuracy_loss, "Default 0.005"),
       limit("--max-psi", limits_.psi, "Default 0.01"),
       {.names = "--tail",
        .target = &limits_.tail,
        .value = "SHARE",
        .help = "The riskiest rows, which are also checked alone (default 0.05)",
        .least = 0,
        .most = 1},
       {.names = "--risky",
        .target = &risky_,
        .value = "END",
        .help = "Which scores are risky: high (the default), or low, as for points",
        .choices = {"high", "low"}},
       {"--report", &report_, "FILE.html",
        "Write a page for a validator, whether or not it passes"}},
      "The gate, which needs --data");
}

Options EngineBuilder::options(const Options& own) {
  return own + precision_options() + gate_options() + tuning_.options() + target_.settings() +
         sample_.table_options();
}

std::vector<compress::Pin> EngineBuilder::pins() const {
  std::vector<compress::Pin> pins;
  if (!pins_from_.empty()) {
    for (const compress::Layer& layer : compress::find_layers(
             load_graph(pins_from_, {.op_libraries = target_.import.op_libraries})))
      pins.push_back({layer.name, layer.precision});
  }
  for (const std::string& pin : pins_) {
    const size_t equals = pin.rfind('=');
    if (equals == std::string::npos)
      fail(ErrorCode::InvalidArgument, "--pin {} is not LAYER=PRECISION, such as head=fp32", pin);
    pins.push_back({pin.substr(0, equals), at_place("--pin", [&] {
                      return compress::parse_precision(pin.substr(equals + 1));
                    })});
  }
  return pins;
}

compress::Request EngineBuilder::request() const {
  if (fp16_ && bf16_) fail(ErrorCode::InvalidArgument, "give --fp16 or --bf16, not both");
  const std::string half = fp16_ ? "fp16" : bf16_ ? "bf16" : "";
  const std::string implied = int8_ ? "int8" : half.empty() ? "fp32" : half;
  const std::string name = precision_.empty() ? implied : precision_;
  const bool is_integer = name.starts_with("int") || name == "auto";
  if (name != implied && (int8_ || (!half.empty() && !is_integer)))
    fail(ErrorCode::InvalidArgument, "--precision {} contradicts --{}", name, implied);

  if (limits_.cutoff && !std::isfinite(*limits_.cutoff))
    fail(ErrorCode::InvalidArgument, "--cutoff takes a finite number");

  compress::Request request{
      .pins = pins(), .calibration_rows = calibration_rows_, .limits = limits_};
  request.precision =
      name == "auto" ? std::nullopt : std::optional(compress::parse_precision(name));
  if (!half.empty()) request.half = compress::parse_precision(half);
  request.calibration = static_cast<compress::Calibration>(
      std::ranges::find(compress::kCalibrationNames, calibration_) - compress::kCalibrationNames);
  request.limits.low_is_risky = risky_ == "low";
  request.measures_every_layer = !report_.empty();
  return request;
}

bool EngineBuilder::has_limits() const {
  return limits_.shift || limits_.bias || limits_.cutoff || limits_.flips || limits_.auc_loss ||
         limits_.ks_loss || limits_.accuracy_loss || limits_.psi;
}

Exit EngineBuilder::build(const std::string& model, const std::string& output,
                          const std::optional<compress::PruningShares>& pruning) {
  compress::Request wanted = request();
  wanted.pruning = pruning;
  if (!sample_.given() && (pruning || has_limits())) {
    fail(ErrorCode::InvalidArgument, "{} needs real rows: add --data FILE",
         pruning ? "pruning" : "the gate");
  }
  refuse_same_output(report_, output);
  refuse_to_overwrite(pins_from_, report_);
  const std::shared_ptr<const Backend> backend =
      make_backend(parse_device(target_.device), target_.gpu.settle());
  const FilesRead read;
  Graph graph = load_and_announce(model, target_.import);
  std::vector<std::string> sources = sample_.paths(graph);
  sources.insert(sources.end(), read.paths().begin(), read.paths().end());
  for (const std::string& source : sources) {
    refuse_to_overwrite(source, output);
    if (!report_.empty()) refuse_to_overwrite(source, report_);
  }
  const std::optional<std::vector<int64_t>> stated_call = tuning_.typical_call(graph);
  const std::optional<compress::Sample> sample = sample_.read(graph);

  if (pruning || wanted.precision != Precision::Fp32 || !wanted.pins.empty() || !report_.empty() ||
      (sample && compress::is_in_lower_precision(graph))) {
    wanted.typical_call = stated_call.value_or(default_call(graph, sample));
    const std::shared_ptr<const Backend> cpu = make_backend({});
    const compress::Workbench bench{*cpu, *backend, available_cores(), target_.threads};
    compress::Outcome outcome = at_place(
        model, [&] { return compress::compress(std::move(graph), sample, wanted, bench); });
    print_outcome(outcome);
    if (outcome.verdict && !sample->labels.empty() &&
        std::ranges::none_of(outcome.verdict->checks, &compress::Check::is_loss)) {
      fmt::print(stderr, "tael: the labels were not used: {}\n", compress::kLabelsNeed);
    }
    if (!report_.empty()) {
      const std::string timed_on =
          fmt::format("{} with {}, in a call of {}", backend->hardware(),
                      counted(target_.threads, "thread"), counted(wanted.typical_call[0], "row"));
      OutputFile file(report_);
      file.write(compress::report_page(outcome, model, timed_on));
      file.commit();
    }
    if (!outcome.blame.empty()) {
      fmt::print(stderr, "tael: error: no engine was written: {}\n", outcome.blame);
      return Exit::CheckFailed;
    }
    graph = std::move(outcome.graph);
  } else if (sample) {
    fmt::print(stderr, "tael: fp32 changes no result, so there is nothing for --data to check\n");
  }
  tuning_.apply(graph, *backend, target_.threads);
  save_engine(graph, output);
  fmt::print(stderr, "tael: wrote {}\n", output);
  return Exit::Success;
}

}  // namespace tael::cli
