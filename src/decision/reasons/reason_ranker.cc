#include "decision/reasons/reason_ranker.h"

#include <algorithm>
#include <map>
#include <optional>

namespace tael::decision {

ReasonRanker::ReasonRanker(const std::vector<int32_t>& code_of_field, Adverse adverse)
    : sign_(adverse == Adverse::High ? 1 : -1) {
  std::map<int32_t, std::vector<int32_t>> fields_by_code;
  for (int32_t field = 0; field < std::ssize(code_of_field); ++field) {
    if (code_of_field[field] >= 0) fields_by_code[code_of_field[field]].push_back(field);
  }
  for (auto& [code, fields] : fields_by_code) groups_.push_back({code, std::move(fields)});
}

void ReasonRanker::rank(std::span<const double> attributions, std::vector<Reason>& reasons) const {
  const size_t first = reasons.size();
  if (first >= kMostReasons) return;
  std::optional<Reason> least_favourable;
  for (const Group& group : groups_) {
    if (std::ranges::find(reasons, group.code, &Reason::code) != reasons.end()) continue;
    Reason reason{group.code};
    for (const int32_t field : group.fields) reason.weight += sign_ * attributions[field];

    // A total of exactly 0 means that the model did not use these fields, so they come last.
    const auto is_worse = [&](const Reason& other) {
      return reason.weight != 0 && (other.weight == 0 || reason.weight > other.weight);
    };
    if (!least_favourable || is_worse(*least_favourable)) least_favourable = reason;
    if (!(reason.weight > 0)) continue;
    const size_t place =
        std::find_if(reasons.begin() + first, reasons.end(), is_worse) - reasons.begin();
    if (place == kMostReasons) continue;
    if (reasons.size() == kMostReasons) reasons.pop_back();
    reasons.insert(reasons.begin() + place, reason);
  }
  if (reasons.empty() && least_favourable) reasons.push_back(*least_favourable);
}

}  // namespace tael::decision
