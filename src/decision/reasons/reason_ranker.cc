#include "decision/reasons/reason_ranker.h"

#include <algorithm>
#include <tuple>

namespace tael::decision {

void rank_reasons(std::span<const double> attributions, std::span<const int32_t> code_of_field,
                  Adverse adverse, std::vector<Reason>& reasons) {
  reasons.clear();
  if (code_of_field.empty()) return;
  constexpr int32_t kUnused = -1;
  reasons.assign(std::ranges::max(code_of_field) + 1, {kUnused});
  for (size_t field = 0; field < code_of_field.size(); ++field) {
    Reason& total = reasons[code_of_field[field]];
    total.code = code_of_field[field];
    total.weight += adverse == Adverse::High ? attributions[field] : -attributions[field];
  }
  std::erase_if(reasons, [](const Reason& total) { return total.code == kUnused; });

  // A total of exactly 0 means that the model did not use these fields, so they come last.
  std::ranges::sort(reasons, {}, [](const Reason& total) {
    const bool is_used = total.weight < 0 || total.weight > 0;
    return std::tuple(!is_used, is_used ? -total.weight : 0, total.code);
  });
  const size_t adverse_count =
      std::ranges::count_if(reasons, [](const Reason& total) { return total.weight > 0; });
  reasons.resize(std::clamp<size_t>(adverse_count, 1, kMostReasons));
}

}  // namespace tael::decision
