#include "engine/tick_stream.h"

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "ops/recurrent.h"
#include "support/errors.h"
#include "support/sequence_model.h"

namespace tael {
namespace {

using test::SequenceModel;

void check_on_cpu(uint64_t seed, bool carried) {
  SCOPED_TRACE(seed);
  test::check_against_whole_runs(SequenceModel(seed, carried), *make_cpu_backend(), carried);
}

TEST(TickStream, AWindowHasTheBitsOfAWholeRun) {
  for (uint64_t seed = 0; seed < 60; ++seed) check_on_cpu(seed, false);
}

TEST(TickStream, CarriedStateHasTheBitsOfARunOverAllTicks) {
  for (uint64_t seed = 0; seed < 40; ++seed) check_on_cpu(seed, true);
}

TEST(TickStream, ConvolutionsHaveTheBitsOfAWholeRun) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const bool carried = seed % 4 == 0;
    test::check_against_whole_runs(SequenceModel(seed, carried, 12, true), *make_cpu_backend(),
                                   carried);
  }
}

TEST(TickStream, NoRecurrenceOverOlderTicksWaitsForTheTick) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const TickSplit split = split_for_ticks(SequenceModel(seed, true).graph(), {.window = 97});
    EXPECT_GT(std::ranges::count(split.early.nodes, kRecurrent.name, &Node::op), 0);
    for (const Node& node : split.late.nodes) {
      EXPECT_NE(node.op, kRecurrent.name);
      EXPECT_EQ(std::ranges::count(split.late.type(node.outputs[0]).dims, Dim(97)), 0) << seed;
    }
  }
}

TEST(TickStream, MistakesAreRefused) {
  const SequenceModel model(1, true);
  const auto refuses = [&](std::string_view reason, const TickOptions& options) {
    return test::fails_with(reason, [&] { split_for_ticks(model.graph(), options); });
  };
  EXPECT_TRUE(refuses("give the window's", {}));
  EXPECT_TRUE(refuses("a window has from 1", {.window = -1}));
  EXPECT_TRUE(refuses("has no window", {.carried = true, .window = 4}));
  EXPECT_TRUE(refuses("no axis 3", {.window = 4, .time_axis = 3}));
  EXPECT_TRUE(refuses("no input 'h'", {.carried = true, .states = {{"h", "next"}}}));
}

}  // namespace
}  // namespace tael
