#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "decision/features/memory_timelines.h"

namespace tael::decision {
namespace {

// Requests mostly follow each other closely, so that a count is carried from one to the next. Some
// are late, some come after a gap, and events are added and removed in between.
TEST(Timeline, CountsDistinctValuesAsAPlainLoopDoesWhileItsWindowSlides) {
  const std::string key =
      std::string(kKeyDigestBytes + 8, 'k') + std::string("\xff\xff\xff\xff\xff\xff\xff\xff");
  ASSERT_EQ(kind_in_key(key).holds, SummaryKind::Values);
  for (const int seed : {1, 2, 3}) {
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
    MemoryTimelines timelines;
    std::map<Position, double> plain;
    const auto add = [&](int64_t time, double value) {
      const Event event{.time = time, .id = random(), .value = value};
      timelines.add(key, event);
      plain[event.position()] = value;
    };
    int64_t now = 0;
    for (int step = 0; step < 4000; ++step) {
      now += below(50) == 0 ? below(100) : below(3);
      const int64_t time = now - (below(20) == 0 ? below(30) : 0);
      const TimeSpan span{time - 700, time};
      const auto value = static_cast<double>(below(100 * seed * seed));
      std::set<double> seen{value};
      for (auto each = plain.lower_bound({span.first, 0});
           each != plain.end() && each->first.first <= span.last; ++each)
        seen.insert(each->second);
      ASSERT_EQ(timelines.at(key).count_values(span, value), std::ssize(seen)) << step;

      if (below(10) > 0) add(time, value);
      if (below(20) == 0) add(now + 2 - below(900), static_cast<double>(below(2000)));
      if (const auto old = plain.lower_bound({now - below(900), 0});
          below(40) == 0 && old != plain.end()) {
        ASSERT_TRUE(timelines.at(key).remove(old->first));
        plain.erase(old);
      }
    }
  }
}

}  // namespace
}  // namespace tael::decision
