#include "compress/compress.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/strings.h"
#include "compress/search.h"

namespace tael::compress {
namespace {

constexpr int64_t kLeastSampleRows = 16;

// Finds the first of the search's plans that passes the gate.
class Trials {
 public:
  struct Trial {
    Plan plan;
    Scores scores;
    Verdict verdict;
  };

  Trials(Lowering& lowering, const Gate& gate, const Sample& held_out, const Workbench& bench)
      : lowering_(lowering), gate_(gate), held_out_(held_out), bench_(bench) {}

  Trial run(Plan plan) const {
    Scores scores = score_sample(lowering_.lower(plan), held_out_, bench_);
    Verdict verdict = gate_.judge(scores);
    return {std::move(plan), std::move(scores), std::move(verdict)};
  }

  // `failed` is the trial of plans[0]. If none passes, the result is the last plan's. A few layers
  // do most of the harm, so it tries 1, 2, 4, ... and then halves the gap.
  Trial first_that_passes(std::span<const Plan> plans, Trial failed) const {
    size_t low = 0;
    size_t high = plans.size();
    std::optional<Trial> passed;
    while (high - low > 1) {
      const size_t next = passed ? (low + high) / 2 : std::clamp<size_t>(2 * low, 1, high - 1);
      Trial trial = run(plans[next]);
      if (trial.verdict.passed()) {
        high = next;
        passed = std::move(trial);
      } else {
        low = next;
        failed = std::move(trial);
      }
    }
    return passed ? std::move(*passed) : std::move(failed);
  }

 private:
  Lowering& lowering_;
  const Gate& gate_;
  const Sample& held_out_;
  const Workbench& bench_;
};

std::string blame_pruning(std::span<const PrunedLayer> pruned) {
  const PrunedLayer& worst = *std::ranges::max_element(pruned, {}, &PrunedLayer::error);
  return fmt::format(
      "pruning alone breaks the limits, and layer '{}' is most to blame: with {} of its {} {}, its "
      "output is off by {:.2g} of its spread",
      worst.name, worst.after, worst.before, worst.is_heads ? "heads" : "channels", worst.error);
}

std::string blame_layer(const LayerOutcome& worst) {
  return fmt::format(
      "layer '{}' is most to blame: {} {}, it alone shifts an output by up to {:.3g}",
      worst.layer.name, worst.reason == "pinned" ? "pinned to" : "in", precision_name(worst.tried),
      worst.deviation->largest);
}

// Widens layers until the gate is passed, and notes in the outcome how that went.
Plan pass_gate(Lowering& lowering, Search& search, const Gate& gate, const SplitSample& split,
               const Request& request, const Workbench& bench, Outcome& outcome) {
  const Trials trials(lowering, gate, split.held_out, bench);
  Trials::Trial trial = trials.run(search.narrowest());
  const bool pruning_fails = !trial.verdict.passed() && !outcome.pruned.empty() &&
                             !trials.run(lowering.unchanged()).verdict.passed();
  if (request.measures_every_layer || (!trial.verdict.passed() && !pruning_fails))
    search.measure_errors(gate, split.calibration);

  if (pruning_fails) {
    outcome.blame = blame_pruning(outcome.pruned);
  } else if (!trial.verdict.passed()) {
    std::vector<Plan> plans = search.widenings();
    const bool may_all_be_wide = plans.back() == lowering.unchanged();
    // An engine with no narrow layer is not the one that was asked for.
    if (may_all_be_wide && request.precision && plans.size() > 1) plans.pop_back();
    trial = trials.first_that_passes(plans, std::move(trial));
    if (!trial.verdict.passed()) {
      const size_t worst = search.most_harmful(may_all_be_wide ? plans[0] : trial.plan).value();
      outcome.blame =
          (may_all_be_wide ? "the limits do not hold with even one narrow layer, and "
                           : "the limits do not hold with all other layers wide, and ") +
          blame_layer(search.describe(trial.plan)[worst]);
    }
  }
  outcome.verdict = trial.verdict;
  for (int64_t row = 0; trial.scores.score.width > 0 && row < trial.scores.rows; ++row)
    outcome.score_pairs.emplace_back(gate.headline(gate.reference(), row),
                                     gate.headline(trial.scores, row));
  return trial.plan;
}

void record_facts(Outcome& outcome, bool lowered, const Request& request,
                  int64_t calibration_rows) {
  std::vector<Fact>& facts = outcome.graph.facts;
  for (Fact& fact : facts) {
    if (fact.name.starts_with(kGateFact) || fact.name == "pruned") fact.name.insert(0, "earlier ");
  }
  if (!outcome.pruned.empty()) facts.push_back({"pruned", summarize_pruning(outcome.pruned)});
  if (lowered) facts.push_back({std::string(kPrecisionFact), summarize_precisions(outcome.graph)});
  if (!outcome.verdict) {
    facts.push_back({std::string(kGateFact), "unchecked: built without data", true});
    return;
  }
  if (lowered) {
    facts.push_back(
        {"calibration",
         fmt::format("{}, on {}", kCalibrationNames[static_cast<int>(request.calibration)],
                     counted(calibration_rows, "row"))});
  }
  facts.push_back(
      {std::string(kGateFact), fmt::format("{} on {} that calibration did not see",
                                           outcome.verdict->passed() ? "passed" : "failed",
                                           counted(outcome.verdict->rows, "row"))});
  for (const Check& check : outcome.verdict->checks)
    facts.push_back({fmt::format("{}: {}", kGateFact, check.name), check.describe()});
}

}  // namespace

Outcome compress(Graph graph, const std::optional<Sample>& sample, const Request& request,
                 const Workbench& bench) {
  const StandardFloatMode float_mode;
  if (is_in_lower_precision(graph)) {
    fail(ErrorCode::InvalidArgument,
         "this engine is already in lower precision, so nothing could be checked against FP32; "
         "start from the model file");
  }
  if (sample && sample->rows() < kLeastSampleRows) {
    fail(ErrorCode::InvalidArgument, "the data has {}; calibrating and checking need at least {}",
         counted(sample->rows(), "row"), kLeastSampleRows);
  }
  Outcome outcome;
  std::optional<SplitSample> split;
  std::optional<Gate> gate;
  std::vector<ColumnRanges> ranges;
  if (sample) {
    split = split_sample(*sample, request.calibration_rows);
    gate.emplace(score_sample(graph, split->held_out, bench), split->held_out.labels,
                 request.limits);
    if (request.pruning) outcome.pruned = prune(graph, *request.pruning, split->calibration, bench);
    if (request.precision != Precision::Fp32 || !request.pins.empty())
      ranges = calibrate(graph, split->calibration, request.calibration, bench);
  }

  Lowering lowering(std::move(graph), std::move(ranges));
  Search search(lowering, request, bench);
  if (request.measures_every_layer) search.measure_speeds();
  Plan plan = search.narrowest();
  if (gate && (plan != lowering.unchanged() || !outcome.pruned.empty()))
    plan = pass_gate(lowering, search, *gate, *split, request, bench, outcome);

  const bool lowered = plan != lowering.unchanged();
  outcome.graph = lowering.lower(plan);
  outcome.layers = search.describe(plan);
  outcome.changed = lowered || !outcome.pruned.empty();
  if (!outcome.changed) return outcome;
  record_facts(outcome, lowered, request, split ? split->calibration.rows() : 0);
  if (sample) watch_input_ranges(outcome.graph, *sample);
  return outcome;
}

}  // namespace tael::compress
