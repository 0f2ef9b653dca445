#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decision/features/feature_set.h"

namespace tael::decision {

// A search for a value of one input, such as the amount or the term, at which a request that was
// turned down would have been granted. A policy need not be monotone, so the declared values are
// tried one by one, the most wanted first, and each goes through the whole policy.
struct CounterOffer {
  static constexpr size_t kMostValues = 1000;

  enum class Find : uint8_t {
    Largest,   // Below what was asked for.
    Smallest,  // Above it.
    Nearest,   // On either side. Of two as near, the lower.
  };

  std::string name;  // Of the input.
  int32_t slot = 0;
  Find find = Find::Largest;
  std::vector<double> values;      // Ascending.
  std::optional<Expression> when;  // Without it, the search is made for a decline.
  std::string outcome;             // The one that is looked for.

  bool reaches_models = false;
  std::vector<int32_t> windows;  // The counts and sums to which the request adds by this input.

  std::vector<double> candidates(double asked) const;

  // Makes `trial` the frame that the request would have had before its models, had it asked for
  // this value. It refers to `asked`. False if such a request would have been refused.
  bool suppose(double value, const FeatureSet& features, const Frame& asked, Frame& trial) const;
};

}  // namespace tael::decision
