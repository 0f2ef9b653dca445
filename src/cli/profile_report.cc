#include "cli/profile_report.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "jobs/models/inspect.h"

namespace tael::cli {
namespace {

using CostRows = std::vector<std::vector<std::string>>;

// A heading for these, or the figures, and then `more`.
std::vector<std::string> cost_cells(const StepCost* cost, std::vector<std::string> more) {
  const std::string figures =
      cost == nullptr
          ? fmt::format("{:>10} {:>6} {:>10} {:>10}", "µs", "share", "floor µs", "over floor")
          : fmt::format(
                "{:>10.2f} {:>5.1f}% {:>10.2f} {:>10}", cost->us, 100 * cost->share, cost->floor_us,
                cost->floor_us > 0 ? fmt::format("{:.1f}x", cost->us / cost->floor_us) : "");
  more.insert(more.begin(), figures);
  return more;
}

void add_cost(StepCost& total, const StepCost& cost) {
  total.us += cost.us;
  total.floor_us += cost.floor_us;
  total.share += cost.share;
}

// Its name up to any sizes or remarks: "formula" for "formula of 5 terms, AVX2".
std::string kind_of_kernel(const std::string& name) {
  size_t end = std::min(name.find(','), name.find(" of "));
  for (const char digit : std::string_view("123456789"))
    end = std::min(end, name.find(std::string{' ', digit}));
  return name.substr(0, end);
}

std::string totals_as_text(std::span<const StepCost> costs) {
  std::map<std::string, std::pair<StepCost, int>> by_kernel;
  StepCost all;
  for (const StepCost& cost : costs) {
    StepInfo kind = cost.step;
    kind.kernel = kind_of_kernel(kind.kernel);
    auto& [total, count] = by_kernel[marked_kernel(kind)];
    add_cost(total, cost);
    add_cost(all, cost);
    ++count;
  }
  std::vector<std::pair<std::string, std::pair<StepCost, int>>> sorted(by_kernel.begin(),
                                                                       by_kernel.end());
  std::ranges::sort(sorted, {}, [](const auto& each) { return -each.second.first.us; });

  CostRows rows{cost_cells(nullptr, {"kernel", "steps"})};
  for (const auto& [kernel, total] : sorted)
    rows.push_back(cost_cells(&total.first, {kernel, std::to_string(total.second)}));
  rows.push_back(cost_cells(&all, {"all", std::to_string(costs.size())}));
  return aligned(rows);
}

}  // namespace

std::string peaks_as_text(const Peaks& peaks) {
  const auto giga = [&](Arithmetic kind) { return peaks.operations[kind] / 1e9; };
  std::vector<std::string> reads;
  reads.reserve(peaks.read_bytes.size());
  for (const auto& [bytes, rate] : peaks.read_bytes)
    reads.push_back(fmt::format("{:.0f} within {}", rate / 1e9, format_bytes(bytes)));
  std::string text = fmt::format(
      "Floors are at these peaks. Billions of operations a second: {:.0f} in FP32, {:.0f} in FP16, "
      "{:.0f} in INT8.\nGB read a second: {}.\n",
      giga(Arithmetic::Float32), giga(Arithmetic::Half), giga(Arithmetic::Int8), join(reads));
  if (peaks.bus_bytes > 0) {
    text +=
        fmt::format("The bus carries {:.0f} GB a second, and an empty kernel takes {:.1f} µs.\n",
                    peaks.bus_bytes / 1e9, peaks.least_seconds * 1e6);
  }
  return text;
}

std::string costs_as_text(const Graph& graph, std::span<const StepCost> costs) {
  Graph names{.symbols = graph.symbols};
  names.symbols.emplace_back("tokens");  // A backend that packs them has one more symbol.
  CostRows rows{cost_cells(nullptr, {"kernel", "output", "name"})};
  for (const StepCost& cost : costs) {
    const StepInfo& step = cost.step;
    rows.push_back(
        cost_cells(&cost, {marked_kernel(step), names.describe(step.output), step.name}));
  }
  return aligned(rows) + "\n" + totals_as_text(costs);
}

void write_costs(std::span<const StepCost> costs, JsonWriter& json) {
  json.begin_array();
  for (const StepCost& cost : costs) {
    json.begin_object().member("name", cost.step.name).member("kernel", cost.step.kernel);
    json.member("tuned", cost.step.is_tuned).member("us", cost.us).member("share", cost.share);
    json.member("floor_us", cost.floor_us).member("operations", cost.operations);
    json.member("bytes", cost.bytes).end_object();
  }
  json.end_array();
}

}  // namespace tael::cli
