#include "decision/features/event_list.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace tael::decision {
namespace {

TEST(EventList, GivesTheDistinctValuesAndExtremesThatAScanGives) {
  std::mt19937 random(3);
  EventList list;
  int64_t now = 0;
  for (int step = 0; step < 6000; ++step) {
    now += random() % 3;
    const int64_t lateness = random() % 200 == 0 ? random() % 300 : random() % 4;
    list.add({now - lateness, random(), static_cast<double>(random() % 150)});
    if (random() % 10 == 0) list.drop_before(now - 400);
    if (random() % 300 == 0) {
      const Event erased = list.all()[random() % list.all().size()];
      list.remove(erased.time, erased.id);
    }

    const int64_t last = random() % 8 == 0 ? now - static_cast<int64_t>(random() % 100) : now;
    const std::span<const Event> part =
        list.between(last - static_cast<int64_t>(random() % 450), last);
    const double also = random() % 150;
    std::set<double> values = {also};
    for (const Event& event : part) values.insert(event.value);
    ASSERT_EQ(list.distinct(part, also), std::ssize(values));
    ASSERT_EQ(list.extreme(part, also, -1), *values.begin());
    ASSERT_EQ(list.extreme(part, also, 1), *values.rbegin());
  }
}

}  // namespace
}  // namespace tael::decision
