#include "cli/build_flags.h"

#include "base/files_read.h"

namespace tael::cli {
namespace {

Options in_group(Options options, const std::string& group) {
  for (Option& option : options) option.group = group;
  return options;
}

Options sample_options(SampleSource& sample) {
  return {
      {"--data", &sample.data, "FILE",
       "Real rows, to calibrate and to check on: a table, or NAME=FILE.npy for each input"},
      {"--id", &sample.id, "COL", "The column that names each row"},
      {"--label", &sample.label, "COL", "The column of outcomes or, with tensors, their FILE.npy"},
      {"--positive", &sample.positive, "TEXT",
       "The label that high scores stand for, if it is not 1"},
  };
}

Options tuning_options(TuningShapes& tuning) {
  Options options = {
      {"--optShapes,--shapes", &tuning.typical, "SHAPES",
       "Time the kernels for this call, as in ids:8x128,mask:8x128, and keep the fastest"},
      {"--minShapes", &tuning.least, "SHAPES", "The same, for a small call"},
      {"--maxShapes", &tuning.most, "SHAPES", "The same, for a large one. Larger calls still run"},
      {.names = "--tune-seconds",
       .target = &tuning.seconds,
       .value = "S",
       .help = "The most time to spend on it (default 60)",
       .least = 0},
  };
  for (Option& option : options) option.group = "Tuning, which changes no result";
  return options;
}

}  // namespace

Options BuildFlags::precision_options() {
  const Options options =
      Options{{.names = "--precision",
               .target = &settings_.precision,
               .value = "NAME",
               .help = "fp32 (the default) changes nothing; auto takes what is fastest on --device",
               .choices = {"fp32", "fp16", "bf16", "int8", "int4", "auto"}},
              {"--fp16", &settings_.fp16, "",
               "--precision fp16 or, beside integers, for their wider layers"},
              {"--bf16", &settings_.bf16, "", "The same, for bf16"},
              {"--int8", &settings_.int8, "", "--precision int8"},
              {"--pin", &settings_.pins, "LAYER=PRECISION",
               "Fix a layer's precision; * in its name is any text. May be repeated"},
              {"--pins-from", &settings_.pins_from, "FILE.tael",
               "Fix every layer's as in this engine"}} +
      sample_options(settings_.sample) +
      Options{{.names = "--calibration",
               .target = &settings_.calibration,
               .value = "METHOD",
               .help = "How a column's range is found (default percentile)",
               .choices = {std::begin(compress::kCalibrationNames),
                           std::end(compress::kCalibrationNames)}},
              {.names = "--calibration-rows",
               .target = &settings_.calibration_rows,
               .value = "N",
               .help = fmt::format("Calibrate on half the rows, up to this many (default {})",
                                   settings_.calibration_rows),
               .least = 1}};
  return in_group(options, "Precision");
}

Options BuildFlags::gate_options() {
  const auto limit = [](const char* name, std::optional<double>& target, const char* help) {
    return Option{.names = name, .target = &target, .value = "X", .help = help, .least = 0};
  };
  return in_group({limit("--max-shift", settings_.limits.shift,
                         "The most that any output may move (default 0.02, or 2% of its range)"),
                   limit("--max-bias", settings_.limits.bias,
                         "The most that its mean may move (default a tenth of that)"),
                   {"--cutoff", &settings_.limits.cutoff, "X",
                    "A decision is score >= X (default 0.5, or the top class)"},
                   limit("--max-flips", settings_.limits.flips,
                         "The share of decisions that may flip (default 0.005)"),
                   limit("--max-auc-loss", settings_.limits.auc_loss, "Default 0.001"),
                   limit("--max-ks-loss", settings_.limits.ks_loss, "Default 0.005"),
                   limit("--max-accuracy-loss", settings_.limits.accuracy_loss, "Default 0.005"),
                   limit("--max-psi", settings_.limits.psi, "Default 0.01"),
                   {.names = "--tail",
                    .target = &settings_.limits.tail,
                    .value = "SHARE",
                    .help = "The riskiest rows, which are also checked alone (default 0.05)",
                    .least = 0,
                    .most = 1},
                   {.names = "--risky",
                    .target = &settings_.risky,
                    .value = "END",
                    .help = "Which scores are risky: high (the default), or low, as for points",
                    .choices = {"high", "low"}},
                   {"--report", &settings_.report, "FILE.html",
                    "Write a page for a validator, whether or not it passes"}},
                  "The gate, which needs --data");
}

Options BuildFlags::options(const Options& own) {
  return own + precision_options() + gate_options() + tuning_options(settings_.tuning) +
         target_.settings() + table_.options("Reading the data (all inferred unless given)");
}

Exit BuildFlags::build(const std::string& model, const std::string& output,
                       const std::optional<compress::PruningShares>& pruning) {
  settings_.output = output;
  settings_.pruning = pruning;
  settings_.op_libraries = target_.import.op_libraries;
  settings_.sample.table = static_cast<const TableSettings&>(table_);
  settings_.threads = target_.threads;
  const std::shared_ptr<const Backend> backend = target_.backend();
  const FilesRead read;
  Graph graph = load_and_announce(model, target_.import);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list grows as data is read.
  const std::vector<std::string> model_files = read.paths();
  const BuildResult result =
      build_engine(std::move(graph), model, model_files, *backend, settings_, print_note);
  if (!result.blame.empty()) {
    print_note("error: no engine was written: " + result.blame);
    return Exit::CheckFailed;
  }
  print_note("wrote " + output);
  return Exit::Success;
}

}  // namespace tael::cli
