#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael::decision {

// Why a decision could not be made in the ordinary way.
enum class Cause : uint8_t { LateFeature, ModelError, RuleError, Overload, StoreError };

// As answers name them, and as the folder does after "on_".
constexpr std::array<std::string_view, 5> kCauseNames = {"late_feature", "model_error",
                                                         "rule_error", "overload", "store_error"};

inline std::string_view cause_name(Cause cause) { return kCauseNames[static_cast<size_t>(cause)]; }

struct Failure {
  Cause cause = Cause::LateFeature;
  std::string detail;
};

// What to do about a failure.
struct Remedy {
  enum class Kind : uint8_t { Refuse, FixedOutcome, RulesAlone, CachedScore };
  static constexpr std::array<std::string_view, 4> kNames = {"refuse", "fixed_outcome",
                                                             "rules_alone", "cached_score"};

  Kind kind = Kind::Refuse;
  std::string outcome;  // For FixedOutcome.
  int64_t max_age = 0;  // For CachedScore.
};

inline std::string_view remedy_name(Remedy::Kind kind) {
  return Remedy::kNames[static_cast<size_t>(kind)];
}

// A folder's `tenants`: whether they see each other's events in the windows.
enum class Tenants : uint8_t {
  Unsaid,  // Which will do for one tenant, or with no windows.
  Separate,
  Shared,  // And so are ids, so that a payment that two of them send counts once.
};

// A folder's `service` and `tenants`. Times are in microseconds.
struct Contract {
  static constexpr int64_t kDay = int64_t{86400} * 1'000'000;

  std::optional<int64_t> deadline;
  std::optional<int64_t> max_age;
  // By cause. They are tried in order, and if none gives an answer the request is refused.
  std::array<std::vector<Remedy>, kCauseNames.size()> remedies;
  bool uses_cached_scores = false;

  bool needs_second_key = false;  // Before a version answers, a second API key must approve.

  Tenants tenants = Tenants::Unsaid;
  int64_t keep_ids = 7 * kDay;
  int64_t max_lateness = kDay;  // Events are kept this long after their windows have passed.
  int64_t max_lead = kDay;      // An event further in the future is refused.

  const std::vector<Remedy>& remedies_for(Cause cause) const {
    return remedies[static_cast<size_t>(cause)];
  }
};

// Reads that one setting from a decision folder, without building its models.
int64_t keep_ids_in(const std::string& folder);

}  // namespace tael::decision
