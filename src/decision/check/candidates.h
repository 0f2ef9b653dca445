#pragma once

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "decision/features/input_field.h"

namespace tael::decision {

// What a variable may be, and the constants that it is compared with.
struct Domain {
  Type type = Type::Number;
  bool may_be_missing = true;
  bool is_whole = false;
  double least = -INFINITY;
  double most = INFINITY;
  std::vector<std::string> choices;
  const InputField* field = nullptr;  // Of an input. It says what a list or an object holds.

  std::set<double> numbers;  // Times and durations are in microseconds.
  std::set<std::string> texts;

  static Domain of(const InputField& field);

  // Whether its candidates are all that it can be.
  bool is_small() const;
};

// The members that the goals read, by their own names, each with its constants. A list's plain
// items have the empty name.
using MemberConstants = std::map<std::string, Domain>;

// Each of the numbers, one between each two, and one beyond each end. There must be some.
std::set<double> on_and_between(const std::set<double>& numbers, bool is_whole);

// The values that a search tries: those on and between the constants, and lists and objects that
// are made of such values. The store keeps what they refer to.
std::vector<Value> choose_candidates(Domain domain, const MemberConstants& members,
                                     ValueStore& store);

}  // namespace tael::decision
