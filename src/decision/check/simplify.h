#pragma once

#include <deque>
#include <vector>

#include "decision/check/goal.h"

// A term is simple if it only sets variables against constants. It is then the same for all the
// values between two constants, so a search that tries one of those has tried them all. Both ways
// to simplify goals only let more requests meet them: if none meets the simple ones, none meets the
// real.

namespace tael::decision {

// Keeps the terms of the goals that it gives. In them, a derived feature is as free as an input.
class Simplifier {
 public:
  // The slots from this one on are free for stand-ins.
  explicit Simplifier(int32_t first_free_slot) : first_free_slot_(first_free_slot) {}

  // The simple goals that follow from these.
  std::vector<Goal> simple_parts(const std::vector<Goal>& goals);

  // The same goals, with a new variable in place of each formula or loop. Those that are written
  // alike get the same one, so `size(accounts) > 5` is known to imply `size(accounts) > 3`.
  std::vector<Goal> with_stand_ins(const std::vector<Goal>& goals);
  // The term that each of those variables stands for, in the order of their slots.
  const std::vector<const Term*>& replaced() const { return replaced_; }

 private:
  void add_simple_parts(const Goal& goal, std::vector<Goal>& parts);
  Term simplified(const Term& term);
  Term stand_in(const Term& term);

  int32_t first_free_slot_;
  std::deque<Term> terms_;
  std::vector<const Term*> replaced_;
};

}  // namespace tael::decision
