#include "compress/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/row_layout.h"
#include "compress/layers.h"
#include "engine/range_watch.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael::compress {
namespace {

constexpr int kLevels = 128;  // On one side of zero.
constexpr int kBins = 8 * kLevels;
constexpr int64_t kMostKeptValues = 64 << 20;  // Over all layers.

using Histogram = std::array<double, kBins>;

// The Kullback-Leibler divergence between the first `bins`, with all the rest in their last, and
// those bins rounded to kLevels.
double lost_information(const Histogram& counts, int bins) {
  const double inside = std::accumulate(counts.begin(), counts.begin() + bins, 0.0);
  const double total = std::accumulate(counts.begin() + bins, counts.end(), inside);
  double divergence = 0;
  for (int level = 0; level < kLevels; ++level) {
    const int first = level * bins / kLevels;
    const int end = (level + 1) * bins / kLevels;
    const auto exact = [&](int bin) {
      return counts[bin] + (bin == bins - 1 ? total - inside : 0);
    };
    double mass = 0;
    double used = 0;
    for (int bin = first; bin < end; ++bin) {
      mass += counts[bin];
      used += exact(bin) > 0 ? 1 : 0;
    }
    for (int bin = first; bin < end; ++bin) {
      if (exact(bin) == 0) continue;
      const double rounded = std::max(mass / used, 1e-4) / std::max(inside, 1.0);
      divergence += exact(bin) / total * math::log(exact(bin) / total / rounded);
    }
  }
  return divergence;
}

double squared_error(const Histogram& counts, int bins) {
  const double step = static_cast<double>(bins) / kLevels;
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double beyond = bin + 0.5 - bins;
    error += counts[bin] * (beyond > 0 ? beyond * beyond : step * step / 12);
  }
  return error;
}

// The lines of one value. It keeps evenly spaced ones, and the extremes and the mean of all.
class LineRecord {
 public:
  LineRecord(int64_t width, int64_t most_lines)
      : width_(width),
        most_lines_(most_lines),
        lows_(width, INFINITY),
        highs_(width, -INFINITY),
        sums_(width) {}

  void add(std::span<const float> values) {
    for (; width_ > 0 && !values.empty(); values = values.subspan(width_)) {
      const auto line = values.first(width_);
      if (!is_finite_line(line)) continue;
      for (int64_t column = 0; column < width_; ++column) {
        lows_[column] = std::min(lows_[column], line[column]);
        highs_[column] = std::max(highs_[column], line[column]);
        sums_[column] += line[column];
      }
      if (count_++ % spacing_ == 0) kept_.insert(kept_.end(), line.begin(), line.end());
      if (kept_lines() > most_lines_) drop_every_other();
    }
  }

  ColumnRanges ranges(Calibration method) const {
    ColumnRanges ranges;
    std::vector<float> distances(count_ == 0 ? 0 : kept_lines());
    for (int64_t column = 0; count_ > 0 && column < width_; ++column) {
      const auto centre = static_cast<float>(sums_[column] / static_cast<double>(count_));
      float reach = std::max(highs_[column] - centre, centre - lows_[column]);
      if (method != Calibration::MinMax) {
        for (size_t line = 0; line < distances.size(); ++line)
          distances[line] = std::abs(kept_[line * width_ + column] - centre);
        reach = reach_of(distances, method);
      }
      ranges.centres.push_back(centre);
      ranges.reaches.push_back(std::min(reach, 0x1p127F));
      ranges.peak = std::max({ranges.peak, highs_[column], -lows_[column]});
    }
    return ranges;
  }

 private:
  int64_t kept_lines() const { return std::ssize(kept_) / width_; }

  void drop_every_other() {
    const int64_t lines = (kept_lines() + 1) / 2;
    for (int64_t line = 1; line < lines; ++line)
      std::copy_n(&kept_[2 * line * width_], width_, &kept_[line * width_]);
    kept_.resize(lines * width_);
    spacing_ *= 2;
  }

  int64_t width_;
  int64_t most_lines_;
  int64_t count_ = 0;
  int64_t spacing_ = 1;
  std::vector<float> lows_;
  std::vector<float> highs_;
  std::vector<double> sums_;
  std::vector<float> kept_;
};

// How many values of each row of one input lie outside the sample's, as F32 [batch, 1].
template <class T>
ValueId add_range_count(Graph& graph, ValueId input, const Tensor& sample) {
  const Dims dims = graph.type(input).dims;
  const int64_t width = dims.size() > 1 && dims.back().is_constant() ? dims.back().constant() : 1;
  std::vector<T> lows(width, INFINITY);
  std::vector<T> highs(width, -INFINITY);
  const auto values = sample.values<T>();
  for (size_t at = 0; at < values.size(); ++at) {
    lows[at % width] = std::fmin(lows[at % width], values[at]);
    highs[at % width] = std::fmax(highs[at % width], values[at]);
  }
  const ValueId outside = add_map(
      graph,
      {input, graph.add_constant(Tensor::of({width}, lows)),
       graph.add_constant(Tensor::of({width}, highs))},
      [](std::span<const Expr> v) { return cast((v[0] < v[1]) | (v[0] > v[2]), DType::F32); });
  const ValueId flat = add_reshape(graph, outside, {dims[0], product(std::span(dims).subspan(1))});
  return add_reduce(graph, flat, Reduction::Sum, 1);
}

}  // namespace

float reach_of(std::span<float> distances, Calibration method) {
  const float farthest = std::ranges::max(distances);
  if (method == Calibration::MinMax || farthest == 0 || !std::isfinite(farthest)) return farthest;
  if (method == Calibration::Percentile) {
    const auto at = distances.end() - 1 - std::ssize(distances) / 1000;
    std::ranges::nth_element(distances, at);
    return *at;
  }
  Histogram counts{};
  for (const float distance : distances)
    ++counts[std::min(static_cast<int>(distance / farthest * kBins), kBins - 1)];
  if (method == Calibration::Entropy) {
    // A crowd of equal values, such as a ReLU's zeros, loses nothing to rounding.
    double& crowd = *std::ranges::max_element(counts);
    crowd = 0;
    crowd = std::max(std::ranges::max(counts), 1.0);
  }
  const auto loss = method == Calibration::Entropy ? lost_information : squared_error;
  int best = kBins;
  double least = loss(counts, best);
  for (int bins = kBins - 32; bins >= kLevels; bins -= 32) {
    if (const double here = loss(counts, bins); here < least) {
      best = bins;
      least = here;
    }
  }
  return farthest * (static_cast<float>(best) / kBins);
}

std::vector<ColumnRanges> calibrate(const Graph& graph, const Sample& sample, Calibration method,
                                    const Workbench& bench) {
  const std::vector<Layer> layers = find_layers(graph);
  const auto input_of = [&](const Layer& layer) { return graph.nodes[layer.node].inputs[0]; };
  std::vector<ValueId> values;
  std::vector<int64_t> widths;
  for (const Layer& layer : layers) {
    if (layer.is_table || std::ranges::count(values, input_of(layer)) > 0) continue;
    values.push_back(input_of(layer));
    widths.push_back(layer.rows);
  }
  std::vector<ColumnRanges> ranges(layers.size());
  if (values.empty()) return ranges;

  const int64_t lines = kMostKeptValues / std::accumulate(widths.begin(), widths.end(), int64_t{1});
  std::vector<LineRecord> records;
  records.reserve(widths.size());
  for (const int64_t width : widths) records.emplace_back(width, std::max<int64_t>(lines, 256));
  Runner observer = bench.observer(graph, values);
  for_each_batch(observer.engine(), sample, [&](std::span<const TensorView> inputs) {
    const Results results = observer.run(inputs);
    for (size_t at = 0; at < records.size(); ++at)
      records[at].add(results.outputs[at].values<float>());
  });

  for (size_t at = 0; at < records.size(); ++at) {
    const ColumnRanges found = records[at].ranges(method);
    for (size_t layer = 0; layer < layers.size(); ++layer) {
      if (!layers[layer].is_table && input_of(layers[layer]) == values[at]) ranges[layer] = found;
    }
  }
  return ranges;
}

void watch_input_ranges(Graph& graph, const Sample& sample) {
  if (std::ranges::count(graph.outputs, kOutOfRangeOutput, &Output::name) > 0 ||
      !find_row_layout(graph))
    return;
  std::optional<ValueId> total;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Tensor& rows = sample.inputs[index];
    if (!is_float(rows.dtype()) || rows.shape().elements() == 0) continue;
    const ValueId count = visit_float(rows.dtype(), [&]<class T>(T) {
      return add_range_count<T>(graph, graph.inputs[index].value, rows);
    });
    total = total ? add_map(graph, *total, count, [](Expr a, Expr b) { return a + b; }) : count;
  }
  if (total) graph.outputs.push_back({std::string(kOutOfRangeOutput), *total, {}, true});
}

}  // namespace tael::compress
