#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tael::decision {

constexpr size_t kMostReasons = 4;

struct Reason {
  int32_t code = 0;   // An index into the declared codes.
  double weight = 0;  // How far its fields moved the output the adverse way. NaN for a rule's.
};

// Which end of a model's output is bad for the applicant: High for a risk, Low for points.
enum class Adverse : uint8_t { High, Low };

// Turns a model's attributions into reason codes. Immutable, and safe to share among threads.
class ReasonRanker {
 public:
  // A field whose code is negative is never a reason.
  ReasonRanker(const std::vector<int32_t>& code_of_field, Adverse adverse);

  // Adds up the fields that share a code, and appends the adverse totals to `reasons` until it has
  // kMostReasons: largest first, equal ones by their code, and none that it already has. If that
  // leaves it empty, appends the least favourable, since a decline must have a reason. Allocates
  // only if `reasons` lacks the room.
  void rank(std::span<const double> attributions, std::vector<Reason>& reasons) const;

 private:
  struct Group {
    int32_t code = 0;
    std::vector<int32_t> fields;
  };

  std::vector<Group> groups_;  // By code.
  double sign_;
};

}  // namespace tael::decision
