#include "compress/search.h"

#include <algorithm>

#include "base/strings.h"

namespace tael::compress {
namespace {

// A narrower layer must be this much faster for `auto` to take it.
constexpr double kLeastLayerSpeedup = 1.05;

// Sensitivity takes a run for each layer, so a large model gets few rows.
constexpr double kMultipliesInProbe = 2e10;
constexpr int64_t kLeastProbeRows = 32;
constexpr int64_t kMostProbeRows = 1024;

bool matches_pattern(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t rest = star; rest <= name.size(); ++rest) {
    if (matches_pattern(name.substr(rest), pattern.substr(star + 1))) return true;
  }
  return false;
}

int64_t probe_rows(const Lowering& lowering, std::vector<int64_t> symbols) {
  symbols[kBatchSymbol] = 1;
  const Graph& graph = lowering.graph();
  double multiplies = 1;
  for (const Layer& layer : lowering.layers()) {
    const int64_t sums =
        product(graph.type(graph.nodes[layer.node].outputs[0]).dims).evaluate(symbols);
    if (!layer.is_table) multiplies += static_cast<double>(sums) * static_cast<double>(layer.rows);
  }
  return std::clamp(static_cast<int64_t>(kMultipliesInProbe / multiplies), kLeastProbeRows,
                    kMostProbeRows);
}

}  // namespace

Search::Search(Lowering& lowering, const Request& request, const Workbench& bench)
    : lowering_(lowering),
      request_(request),
      bench_(bench),
      timer_(lowering.graph(), request.typical_call, bench) {
  const std::vector<std::optional<Precision>> pins = resolve_pins();
  for (size_t layer = 0; layer < pins.size(); ++layer)
    ladders_.push_back(pins[layer] ? Ladder{{{*pins[layer]}}, "pinned"} : free_ladder(layer));
}

std::vector<std::optional<Precision>> Search::resolve_pins() const {
  const std::vector<Layer>& layers = lowering_.layers();
  std::vector<std::optional<Precision>> pins(layers.size());
  for (const Pin& pin : request_.pins) {
    bool found = false;
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      if (!matches_pattern(layers[layer].name, pin.pattern)) continue;
      pins[layer] = pin.precision;
      found = true;
    }
    if (found) continue;
    std::vector<std::string> names(layers.size());
    std::ranges::transform(layers, names.begin(), &Layer::name);
    fail(ErrorCode::InvalidArgument, "no layer is named '{}': the model has {}", pin.pattern,
         names.empty() ? "none with a precision" : list_in_quotes(names) + "; see 'tael inspect'");
  }
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const std::string obstacle = pins[layer] ? lowering_.obstacle(layer, *pins[layer]) : "";
    if (obstacle.empty()) continue;
    fail(ErrorCode::InvalidArgument, "layer '{}' cannot be pinned to {}: {}", layers[layer].name,
         precision_name(*pins[layer]), obstacle);
  }
  return pins;
}

std::vector<Precision> Search::wanted_precisions() const {
  const Precision asked = request_.precision.value_or(Precision::Int8);
  if (asked == Precision::Fp32) return {};
  std::vector<Precision> wanted{asked};
  if (asked == Precision::Int4) wanted.push_back(Precision::Int8);
  if (wanted.back() != Precision::Int8) return wanted;
  if (request_.half)
    wanted.push_back(*request_.half);
  else if (!request_.precision && bench_.target.device().kind == Device::Kind::Cuda)
    wanted.push_back(Precision::Fp16);
  return wanted;
}

Search::Ladder Search::free_ladder(size_t layer) {
  const Layer& it = lowering_.layers()[layer];
  Ladder ladder;
  for (const Precision precision : wanted_precisions()) {
    if (precision == it.precision) break;
    Step step{precision};
    std::string obstacle =
        lowering_.is_slight(layer) ? "too small to gain" : lowering_.obstacle(layer, precision);
    if (obstacle.empty() && !request_.precision) {
      step.times = timer_.time(it, precision);
      if (step.times->first < kLeastLayerSpeedup * step.times->second) {
        obstacle = fmt::format("no faster in {}", precision_name(precision));
        if (!ladder.too_slow) ladder.too_slow = step;
      }
    }
    if (obstacle.empty())
      ladder.steps.push_back(step);
    else if (ladder.steps.empty() && ladder.reason.empty())
      ladder.reason = obstacle;
  }
  if (ladder.steps.size() > 1 && ladder.steps[0].gain() < ladder.steps[1].gain()) {
    ladder.reason = fmt::format("slower in {}", precision_name(ladder.steps[0].precision));
    ladder.steps.erase(ladder.steps.begin());
  }
  ladder.steps.push_back({it.precision});
  return ladder;
}

Plan Search::narrowest() const {
  Plan plan;
  for (const Ladder& ladder : ladders_) plan.push_back(ladder.steps[0].precision);
  return plan;
}

void Search::measure_errors(const Gate& gate, const Sample& calibration) {
  const Sample probe = calibration.head(probe_rows(lowering_, request_.typical_call));
  const Scores exact = score_sample(lowering_.graph(), probe, bench_);
  for (size_t layer = 0; layer < ladders_.size(); ++layer) {
    for (Step& step : ladders_[layer].steps) {
      Plan plan = lowering_.unchanged();
      if (std::exchange(plan[layer], step.precision) == step.precision) continue;
      step.deviation = gate.deviation(exact, score_sample(lowering_.lower(plan), probe, bench_));
    }
  }
}

void Search::measure_speeds() {
  for (size_t layer = 0; layer < ladders_.size(); ++layer) {
    Step& step = ladders_[layer].steps[0];
    const Layer& it = lowering_.layers()[layer];
    if (step.precision != it.precision) step.times = timer_.time(it, step.precision);
  }
}

std::vector<Plan> Search::widenings() const {
  std::vector<Plan> plans{narrowest()};
  std::vector<size_t> rungs(ladders_.size());
  while (true) {
    std::optional<std::pair<double, size_t>> best;
    for (size_t layer = 0; layer < ladders_.size(); ++layer) {
      const auto steps = std::span(ladders_[layer].steps).subspan(rungs[layer]);
      if (steps.size() < 2) continue;
      const double relief =
          std::isfinite(steps[0].harm()) ? steps[0].harm() - steps[1].harm() : INFINITY;
      const double price =
          request_.precision ? 1 : std::max(steps[0].gain() - steps[1].gain(), 1e-9);
      if (!best || relief / price > best->first) best = {relief / price, layer};
    }
    if (!best) return plans;
    Plan wider = plans.back();
    wider[best->second] = ladders_[best->second].steps[++rungs[best->second]].precision;
    plans.push_back(std::move(wider));
  }
}

const Search::Step& Search::step_in(const Plan& plan, size_t layer) const {
  return *std::ranges::find(ladders_[layer].steps, plan[layer], &Step::precision);
}

std::optional<size_t> Search::most_harmful(const Plan& plan) const {
  std::optional<size_t> worst;
  for (size_t layer = 0; layer < ladders_.size(); ++layer) {
    const Step& step = step_in(plan, layer);
    if (step.deviation && (!worst || step.harm() > step_in(plan, *worst).harm())) worst = layer;
  }
  return worst;
}

std::vector<LayerOutcome> Search::describe(const Plan& plan) const {
  std::vector<LayerOutcome> layers;
  for (size_t layer = 0; layer < ladders_.size(); ++layer) {
    const Ladder& ladder = ladders_[layer];
    const Step tried =
        ladder.steps.size() == 1 ? ladder.too_slow.value_or(ladder.steps[0]) : ladder.steps[0];
    const bool widened = plan[layer] != ladder.steps[0].precision;
    layers.push_back({lowering_.layers()[layer], widened ? "too sensitive" : ladder.reason,
                      lowering_.is_slight(layer), tried.precision, tried.deviation, tried.times});
    layers.back().layer.precision = plan[layer];
  }
  return layers;
}

}  // namespace tael::compress
