#include "explain/trees/group_solver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tael::tree_shap {

// A leaf, and the rows of one word that can bring some coalition to it.
struct GroupSolver::Encounter {
  const Leaf* leaf;
  int64_t word;
  uint64_t rows;
};

GroupSolver::GroupSolver(const GroupBackground& group, const PathList& paths, int32_t players)
    : group_(group), widest_(paths.widest()), weights_(int64_t{widest_} * widest_) {
  for (int32_t before = 0; before < widest_; ++before) {
    for (int32_t after = 0; before + after < widest_; ++after)
      weights_[before * widest_ + after] = order_weight(before, after) / group.row_count();
  }
  for (size_t index = 0; index < paths.size(); ++index) {
    const Path path = paths[index];
    leaves_.push_back({path.value, literals_.size(), static_cast<int32_t>(path.demands.size()),
                       path.output * players});
    for (const Demand& demand : path.demands) {
      literals_.push_back(demand.literal);
      players_.push_back(demand.player);
    }
  }
}

PathScratch GroupSolver::make_scratch() const {
  return {.numbers = std::vector<double>(64), .words = std::vector<uint64_t>(64 + widest_)};
}

void GroupSolver::add_values(const uint8_t* truths, PathScratch& scratch, double* sums) const {
  constexpr size_t kListed = 128;
  std::array<Encounter, kListed + 1> encounters;
  size_t count = 0;
  const auto solve_listed = [&] {
    for (const Encounter& encounter : std::span(encounters).first(count)) {
      if (encounter.leaf->width < 16)
        add_values_against<4>(encounter, truths, scratch, sums);
      else
        add_values_against<std::bit_width(kDeepestTree)>(encounter, truths, scratch, sums);
    }
    count = 0;
  };
  for (const Leaf& leaf : leaves_) {
    // Two words share the look-up of each truth.
    for (int64_t first = 0; first < group_.words(); first += 2) {
      const int64_t second = std::min(first + 1, group_.words() - 1);
      uint64_t rows[] = {group_.all_rows(first), second > first ? group_.all_rows(second) : 0};
      for (const Literal literal : std::span(&literals_[leaf.first_demand], leaf.width)) {
        const uint64_t is_met = -uint64_t{literal.holds(truths)};
        rows[0] &= group_.meeting(literal, first) | is_met;
        rows[1] &= group_.meeting(literal, second) | is_met;
      }
      for (const int i : {0, 1}) {
        encounters[count] = {&leaf, first + i, rows[i]};
        count += rows[i] != 0;
      }
      if (count >= kListed) solve_listed();
    }
  }
  solve_listed();
}

// A row *needs* the players whose demands it fails, all of which the explained row meets. The
// players whose demands the explained row fails are the *spoilers*.
template <int kCountBits>
void GroupSolver::add_values_against(const Encounter& encounter, const uint8_t* truths,
                                     PathScratch& scratch, double* sums) const {
  const Leaf leaf = *encounter.leaf;
  const Literal* const literals = &literals_[leaf.first_demand];
  double* const gains = scratch.numbers.data();
  uint64_t* const alike = scratch.words.data();  // Rows that need as many, with the fewest first.
  uint64_t* const needers = alike + 64;          // By demand.

  // How many each row needs, with a word for each binary digit.
  uint64_t digits[kCountBits] = {};
  size_t spoilers = 0;
  for (int32_t i = 0; i < leaf.width; ++i) {
    uint64_t carry = needers[i] = encounter.rows & ~group_.meeting(literals[i], encounter.word);
#pragma GCC unroll 4
    for (uint64_t& digit : digits) carry &= std::exchange(digit, digit ^ carry);
    spoilers += !literals[i].holds(truths);
  }

  double loss = 0;
  int kinds = 0;
  for (uint64_t left = encounter.rows; left != 0; left ^= alike[kinds++]) {
    uint64_t rows = left;
    size_t needed = 0;
#pragma GCC unroll 4
    for (int digit = kCountBits - 1; digit >= 0; --digit) {
      const bool all_have_it = (rows & ~digits[digit]) == 0;
      rows &= ~digits[digit] | -uint64_t{all_have_it};
      needed = 2 * needed + all_have_it;
    }
    alike[kinds] = rows;
    if (spoilers > 0) loss += std::popcount(rows) * weight(needed, spoilers - 1);
    // Rows that need nobody give nobody this gain.
    gains[kinds] = leaf.value *
                   weight(std::max<size_t>(needed, 1) - 1, std::min<size_t>(spoilers, widest_ - 1));
  }

  // A term of zero changes no sum, and costs less than a branch that cannot be predicted.
  const double losses[] = {leaf.value * loss, 0};
  for (int32_t i = 0; i < leaf.width; ++i) {
    double& sum = sums[leaf.first_sum + players_[leaf.first_demand + i]];
    double total = sum;
    for (int kind = 0; kind < kinds; ++kind)
      total += gains[kind] * std::popcount(alike[kind] & needers[i]);
    sum = total - losses[literals[i].holds(truths)];
  }
}

}  // namespace tael::tree_shap
