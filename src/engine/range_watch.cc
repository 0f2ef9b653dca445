#include "engine/range_watch.h"

#include <algorithm>

namespace tael {
namespace {

bool is_range_watch(const Graph& graph, const Output& output) {
  return output.on_request && output.name == kOutOfRangeOutput &&
         graph.type(output.value).dtype == DType::F32;
}

}  // namespace

void add_range_watch(const Graph& graph, EngineOptions& options) {
  const auto watches = [&](const Output& output) { return is_range_watch(graph, output); };
  if (std::ranges::none_of(graph.outputs, watches)) return;
  if (options.outputs.empty()) {
    for (const Output& output : graph.outputs) {
      if (!output.on_request) options.outputs.push_back(output.name);
    }
  }
  options.outputs.emplace_back(kOutOfRangeOutput);
}

std::span<const Output> outputs_without_watch(const Graph& chosen) {
  const bool watched = !chosen.outputs.empty() && is_range_watch(chosen, chosen.outputs.back());
  return std::span(chosen.outputs).first(chosen.outputs.size() - (watched ? 1 : 0));
}

int64_t count_out_of_range(const Graph& chosen, const Results& results) {
  if (outputs_without_watch(chosen).size() == chosen.outputs.size()) return 0;
  int64_t total = 0;
  for (const float count : results.outputs.back().values<float>())
    total +=
        count > 0 && count < 0x1p31F ? static_cast<int64_t>(count) : 0;  // NaN if the row failed.
  return total;
}

}  // namespace tael
