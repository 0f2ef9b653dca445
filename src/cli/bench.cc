#include <algorithm>
#include <cstdio>

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/explain_flags.h"
#include "cli/model_options.h"
#include "cli/profile_report.h"
#include "jobs/latency.h"
#include "jobs/sample_rows.h"
#include "jobs/tensor_inputs.h"
#include "json/writer.h"

namespace tael::cli {
namespace {

struct Measurement {
  int64_t batch = 0;
  Latency latency;
  std::optional<double> table_hit_rate;  // Where the GPU holds tables in part.
  std::vector<StepCost> steps;           // With --profile.

  double rows_per_second() const { return static_cast<double>(batch) * 1e6 / latency.mean_us; }
};

std::optional<double> hit_rate_between(const TableReads& before, const TableReads& after) {
  const int64_t hits = after.from_device - before.from_device;
  const int64_t reads = hits + after.from_host - before.from_host;
  if (reads == 0) return std::nullopt;
  return static_cast<double>(hits) / static_cast<double>(reads);
}

// The rows of every call, for a model that has no batch axis.
std::optional<int64_t> fixed_batch(const Graph& graph) {
  for (const Input& input : graph.inputs) {
    for (const Dim& dim : graph.type(input.value).dims) {
      if (dim.mentions(kBatchSymbol)) return std::nullopt;
    }
  }
  if (graph.inputs.empty()) return 1;
  const Dims& dims = graph.type(graph.inputs[0].value).dims;
  return dims.size() > 1 && dims[0].is_constant() ? dims[0].constant() : 1;
}

int64_t rows_given(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Tensor& input : inputs) views.push_back(input.view());
  std::vector<int64_t> symbols(graph.symbols.size());
  bind_symbols(graph, views, symbols);
  return symbols[kBatchSymbol];
}

class BenchCommand : public Command {
 public:
  Options options() override {
    return model_.options() +
           Options{
               {.names = "--batch",
                .target = &batches_,
                .value = "N,N",
                .help = "The rows in a call, each measured in turn (default 1,64)",
                .least = 1},
               {"--input", &inputs_, "NAME=FILE.npy",
                "Rows to go round, one file for each input. Without it, rows are made up"},
               {.names = "--length",
                .target = &length_,
                .value = "N",
                .help = "For made-up rows, the extent of each variable axis (default 64)",
                .least = 1,
                .most = 1 << 20},
               {.names = "--seconds",
                .target = &seconds_,
                .value = "X",
                .help = "How long to time each batch size (default 1)",
                .least = 0,
                .most = 3600},
               {.names = "--interval",
                .target = &interval_us_,
                .value = "MICROSECONDS",
                .help = "Start a call only this often (default: one straight after another)",
                .least = 0,
                .most = 1e6},
               {"--select", &outputs_, "NAME", "Compute only this output; may be repeated"},
               {"--profile", &profile_, "", "Give each step's time, its share and its floor"},
               {"--json", &json_, "", "Print one JSON object"},
           } +
           explain_.options("Time attributions in place of scores");
  }

  std::string notes() const override {
    return "Times single calls, from inputs to outputs in host memory.\n"
           "Example:\n  tael bench model.json --batch 1,64,4096 --input rows.npy";
  }

  Exit run() override {
    if (profile_ && explain_.wanted)
      fail(ErrorCode::InvalidArgument, "--profile times the steps of a score; leave out --explain");
    Graph graph = model_.load();
    std::vector<Tensor> given;
    if (!inputs_.empty()) given = read_inputs(input_paths(graph, inputs_));
    EngineOptions options = engine_options_for(given);
    options.outputs = outputs_;
    options.float32_forest_inputs &= !explain_.wanted;
    const std::shared_ptr<const Explainer> explainer =
        explain_.make(graph, model_, outputs_.empty() ? "" : outputs_[0], {});
    const std::shared_ptr<const Engine> engine = model_.compile(std::move(graph), options);
    convert_inputs(engine->graph(), given);

    std::vector<Measurement> measurements;
    if (profile_) peaks_ = engine->program().measure_peaks();
    for (const int64_t batch : batch_sizes(*engine, given)) {
      Runner runner(engine, model_.threads);
      RowPool rows(*engine, given.empty() ? made_up_rows(runner, batch) : given, batch);
      const Pace pace{seconds_, from_seconds(interval_us_ / 1e6)};
      if (explainer) {
        ExplainRunner explain_runner(explainer);
        measurements.push_back({batch, measure_latency(explain_runner, batch, rows, pace)});
      } else {
        const TableReads before = engine->program().table_reads();
        const Latency latency = measure_latency(runner, rows, pace);
        measurements.push_back(
            {batch, latency, hit_rate_between(before, engine->program().table_reads())});
        if (peaks_) measurements.back().steps = measure_steps(engine, rows, *peaks_, seconds_);
      }
    }
    if (json_)
      print_json(*engine, measurements);
    else
      print_table(*engine, measurements);
    return Exit::Success;
  }

 private:
  std::vector<int64_t> batch_sizes(const Engine& engine, std::span<const Tensor> given) const {
    const std::optional<int64_t> fixed = fixed_batch(engine.graph());
    // Part of such inputs, as some of a graph's nodes with all its edges, may be no call at all.
    if (!fixed && !engine.batches_rows() && !given.empty() && batches_.empty())
      return {rows_given(engine.graph(), given)};
    if (!fixed) return batches_.empty() ? std::vector<int64_t>{1, 64} : batches_;
    if (std::ranges::count(batches_, *fixed) != std::ssize(batches_)) {
      fail(ErrorCode::InvalidArgument,
           "{} has a fixed batch of {}; leave out --batch, or export it with a dynamic batch axis",
           model_.path, *fixed);
    }
    return {*fixed};
  }

  // Enough rows that no predictor learns them. A model may add an offset to an index before it
  // looks it up, so indices are drawn from ever less of their table until no row fails.
  std::vector<Tensor> made_up_rows(Runner& runner, int64_t batch) const {
    const Engine& engine = runner.engine();
    const Graph& graph = engine.graph();
    std::vector<int64_t> symbols = sample_symbols(graph, 1, length_);
    int64_t row_elements = 1;
    for (const Input& input : graph.inputs)
      row_elements += product(graph.type(input.value).dims).evaluate(symbols);
    const int64_t rows = std::min<int64_t>(4096, (1 << 20) / row_elements);
    symbols[kBatchSymbol] = engine.batches_rows() ? std::max(batch, rows / batch * batch) : batch;

    constexpr int64_t kTrialRows = 32;
    for (double share = 1;; share /= 32) {
      std::vector<Tensor> inputs = sample_inputs(graph, symbols, share);
      RowPool trial(engine, inputs, engine.batches_rows() ? kTrialRows : batch);
      if (runner.run(trial.next()).failed_rows == 0 || share < 1e-9) return inputs;
    }
  }

  void print_table(const Engine& engine, std::span<const Measurement> measurements) const {
    fmt::print("{} on {}, {} thread{}, {} rows\n", model_.path, engine.device_description(),
               model_.threads, model_.threads == 1 ? "" : "s",
               inputs_.empty() ? "made-up" : "the given");
    fmt::print("{:>8} {:>12} {:>12} {:>12} {:>14} {:>10}\n", "batch", "p50 µs", "p99 µs",
               "p99.9 µs", "rows/s", "calls");
    for (const Measurement& each : measurements) {
      fmt::print("{:>8} {:>12.2f} {:>12.2f} {:>12.2f} {:>14.0f} {:>10}\n", each.batch,
                 each.latency.p50_us, each.latency.p99_us, each.latency.p999_us,
                 each.rows_per_second(), each.latency.calls);
    }
    for (const Measurement& each : measurements) {
      if (!each.table_hit_rate) continue;
      fmt::print("At {} rows a call, the GPU held {:.1f}% of the table rows that were read.\n",
                 each.batch, 100 * *each.table_hit_rate);
    }
    if (!peaks_) return;
    for (const Measurement& each : measurements) {
      fmt::print("\nThe steps of a call of {}, one after another\n{}", counted(each.batch, "row"),
                 costs_as_text(engine.graph(), each.steps));
    }
    fmt::print("\n{}", peaks_as_text(*peaks_));
  }

  void print_json(const Engine& engine, std::span<const Measurement> measurements) const {
    const int64_t weight_bytes =
        engine.program().memory_use(sample_symbols(engine.graph(), 1, length_)).weight_bytes;
    std::string text;
    JsonWriter json(text);
    json.begin_object().member("model", model_.path).member("device", engine.device_description());
    json.member("threads", model_.threads).member("weight_bytes", weight_bytes);
    json.key("results").begin_array();
    for (const Measurement& each : measurements) {
      json.begin_object().member("batch", each.batch).member("calls", each.latency.calls);
      json.member("p50_us", each.latency.p50_us).member("p99_us", each.latency.p99_us);
      json.member("p999_us", each.latency.p999_us).member("mean_us", each.latency.mean_us);
      json.member("rows_per_second", each.rows_per_second()).key("table_hit_rate");
      (each.table_hit_rate ? json.value(*each.table_hit_rate) : json.raw("null")).key("steps");
      if (peaks_)
        write_costs(each.steps, json);
      else
        json.raw("null");
      json.end_object();
    }
    json.end_array().end_object();
    fmt::print("{}\n", text);
  }

  ModelOptions model_;
  ExplainFlags explain_;
  std::vector<int64_t> batches_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  int64_t length_ = 64;
  double seconds_ = 1;
  double interval_us_ = 0;
  bool json_ = false;
  bool profile_ = false;
  std::optional<Peaks> peaks_;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace tael::cli
