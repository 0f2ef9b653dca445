#include "decision/features/outcome_words.h"

#include <algorithm>

#include "base/strings.h"

namespace tael::decision {

bool is_referral(std::string_view outcome) {
  const std::string key = name_key(outcome);
  return key.starts_with("refer") || key == "review" || key == "manualreview" || key == "manual";
}

bool turns_down(std::string_view outcome) {
  constexpr std::string_view kStems[] = {"decline", "reject", "deny", "denied", "block"};
  const std::string key = name_key(outcome);
  return std::ranges::any_of(kStems, [&](std::string_view stem) { return key.starts_with(stem); });
}

}  // namespace tael::decision
