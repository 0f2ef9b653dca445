#include "stats/power.h"

#include <algorithm>
#include <cmath>

namespace tael {
namespace {

// Takes the values that equal `score`, and counts them.
int64_t take_all(SortedSpool& spool, double score) {
  int64_t count = 0;
  for (; !spool.empty() && spool.least() == score; spool.pop()) ++count;
  return count;
}

}  // namespace

std::optional<Power> PowerMeter::finish() {
  if (positives() == 0 || negatives() == 0) return std::nullopt;
  positives_.sort();
  negatives_.sort();

  Power power;
  long double pairs_in_order = 0;  // Exact up to 2^63.
  double positives_below = 0;
  double negatives_below = 0;
  // Once either class has run out, the gap only closes.
  while (!positives_.empty() && !negatives_.empty()) {
    const double score = std::min(positives_.least(), negatives_.least());
    const long double tied_positives = take_all(positives_, score);
    const long double tied_negatives = take_all(negatives_, score);
    pairs_in_order += tied_positives * (negatives_below + tied_negatives / 2);
    positives_below += tied_positives;
    negatives_below += tied_negatives;
    power.ks =
        std::max(power.ks, std::abs(positives_below / positives() - negatives_below / negatives()));
  }
  pairs_in_order += (positives() - positives_below) * static_cast<long double>(negatives());
  power.auc = pairs_in_order / positives() / negatives();
  return power;
}

}  // namespace tael
