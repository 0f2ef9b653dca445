#include "loadgen/search.h"

#include <cmath>

namespace tael::loadgen {

double find_highest_rate(double first, FunctionRef<bool(double rate)> holds) {
  constexpr double kCloseEnough = 1.05;
  double good = 0;
  double bad = HUGE_VAL;
  for (double rate = first; bad > kCloseEnough * good && bad > 1;) {
    (holds(rate) ? good : bad) = rate;
    if (good == 0)
      rate = std::fmax(bad / 2, 1);
    else
      rate = bad == HUGE_VAL ? 2 * good : std::sqrt(good * bad);
  }
  return good;
}

}  // namespace tael::loadgen
