#pragma once

#include <cstdint>
#include <span>
#include <vector>

// A declined applicant is owed the principal reasons. An explainer splits the model's output among
// its columns, and each column stands for a reason code, which may depend on its value. The shares
// of one code are added up, and the codes that did the most harm are the reasons.

namespace tael::decision {

constexpr size_t kMostReasons = 4;

struct Reason {
  int32_t code = 0;   // An index into the decision's codes.
  double weight = 0;  // How far its fields moved the output the adverse way. NaN for a rule's.
};

// Which end of a model's output is bad for the applicant: High for a risk, Low for points.
enum class Adverse : uint8_t { High, Low };

// Adds up the attributions of the fields that share a code, and sets `reasons` to the adverse
// totals, at most kMostReasons of them: largest first, and equal ones by their code. If none is
// adverse it gives the least favourable, since a decline must have a reason.
void rank_reasons(std::span<const double> attributions, std::span<const int32_t> code_of_field,
                  Adverse adverse, std::vector<Reason>& reasons);

}  // namespace tael::decision
