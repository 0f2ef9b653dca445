#include "decision/graph/sampler.h"

#include <cmath>
#include <map>

#include <gmock/gmock.h>

#include "base/hash.h"
#include "decision/graph/subgraph_tensors.h"
#include "support/errors.h"
#include "support/random.h"

namespace tael::graph {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

constexpr int kCard = 0;
constexpr int kShop = 1;

// Payments from cards to shops, with one value. The columns are the type (2), the role (2), the
// value, the counts (2) and the age (1).
SubgraphShape payments(Draw draw, int near = 3, int far = 2) {
  return {.schema = {2, {{{kCard, kShop}, 1}}},
          .seed_types = {kShop},
          .fanout = {near, far},
          .draw = draw,
          .window = 100 * kSecond,
          .count_windows = {100 * kSecond},
          .width = 8};
}

struct Subject {
  explicit Subject(const SubgraphShape& wanted) : shape(wanted), graph(wanted.schema) {}

  Edge pay(std::string_view card, std::string_view shop, int64_t second, float amount) {
    Edge edge{{checksum(card), checksum(shop)}, second * kSecond, ++events, {amount}};
    graph.add(0, edge);
    return edge;
  }

  std::string sample(std::string_view shop, int64_t second) const {
    std::string bytes;
    Sampler(shape).draw(graph, std::array{Seed{checksum(shop)}}, second * kSecond, bytes);
    return bytes;
  }

  // The rows of the filled slots.
  std::map<int, std::vector<float>> rows(std::string_view bytes) const {
    std::vector<float> nodes(static_cast<size_t>(shape.slots()) * shape.width, NAN);
    std::vector<float> mask(shape.slots());
    SubgraphTensors(shape).expand(bytes, nodes, mask);
    std::map<int, std::vector<float>> filled;
    for (int slot = 0; slot < shape.slots(); ++slot) {
      const auto row = std::span(nodes).subspan(int64_t{slot} * shape.width, shape.width);
      if (mask[slot] == 1)
        filled[slot].assign(row.begin(), row.end());
      else
        EXPECT_THAT(row, testing::Each(0.0F));
    }
    return filled;
  }

  std::vector<float> near_amounts(std::string_view shop, int64_t second) const {
    std::vector<float> amounts;
    for (const auto& [slot, row] : rows(sample(shop, second))) {
      if (slot > 0 && slot < shape.near_slots()) amounts.push_back(row[shape.value_column(0)]);
    }
    return amounts;
  }

  SubgraphShape shape;
  LiveGraph graph;
  uint64_t events = 0;
};

TEST(Sampler, LaysOutTwoHops) {
  Subject subject(payments(Draw::Newest));
  subject.pay("ann", "bakery", 10, 5);
  subject.pay("ann", "garage", 60, 70);
  const auto rows = subject.rows(subject.sample("bakery", 60));
  const auto one = FloatEq(std::log(2.0F));
  const auto two = FloatEq(std::log(3.0F));
  const auto fifty_seconds = FloatEq(100.0F / 150);
  ASSERT_EQ(rows.size(), 5);
  EXPECT_THAT(rows.at(0), ElementsAre(0, 1, 0, 0, 0, 0, one, 0));              // The bakery.
  EXPECT_THAT(rows.at(1), ElementsAre(1, 0, 1, 0, 5, two, 0, fifty_seconds));  // Ann.
  EXPECT_EQ(rows.at(4), rows.at(1));                                           // Behind the bakery.
  EXPECT_THAT(rows.at(6), ElementsAre(0, 1, 0, 1, 70, 0, one, 1));             // Behind Ann.
  EXPECT_THAT(rows.at(7), ElementsAre(0, 1, 0, 1, 5, 0, one, fifty_seconds));
}

TEST(Sampler, SeesItsWindowAndNoFuture) {
  Subject subject(payments(Draw::Newest));
  for (const int second : {201, 100, 200, 101}) subject.pay("ann", "shop", second, second);
  EXPECT_THAT(subject.near_amounts("shop", 200), ElementsAre(200, 101));
  subject.graph.expire_until(101 * kSecond);
  EXPECT_THAT(subject.near_amounts("shop", 200), ElementsAre(200));
  EXPECT_EQ(subject.rows(subject.sample("unknown", 200)).size(), 1);
}

TEST(Sampler, DrawsEachEdgeEquallyOftenAndNeverTwice) {
  SubgraphShape shape = payments(Draw::Even, 3, 0);
  shape.window = 10'000 * kSecond;
  Subject subject(shape);
  for (int edge = 0; edge < 10; ++edge) subject.pay("ann", "shop", -edge, -edge);
  std::map<float, int> drawn;
  for (int second = 0; second < 2000; ++second) {
    const std::vector<float> amounts = subject.near_amounts("shop", second);
    ASSERT_TRUE(amounts[0] < amounts[1] && amounts[1] < amounts[2]);
    for (const float amount : amounts) ++drawn[amount];
  }
  ASSERT_EQ(drawn.size(), 10);
  for (const auto& [amount, times] : drawn) EXPECT_NEAR(times, 600, 80) << amount;
}

// This is what a restart does: it knows only the edges that have not expired, in another order.
TEST(Sampler, AGraphThatHasLivedEqualsOneBuiltAnew) {
  test::Random random(2);
  Subject live(payments(Draw::Even));
  std::vector<Edge> history;
  for (int64_t now = 0; now < 3000; ++now) {
    // The names drift, so nodes die and their numbers are used again. Some payments are late.
    const auto name = [&] { return std::to_string(now / 20 + random.between(0, 9)); };
    const int64_t second = now / 10 * 10 - (random.chance(0.2) ? random.between(0, 150) : 0);
    live.graph.expire_until((now - 120) * kSecond);
    history.push_back(live.pay(name(), name(), second, random.between(1, 3)));
    EXPECT_FALSE(live.graph.add(0, history.back()));
    if (random.chance(0.1)) {
      EXPECT_EQ(live.graph.remove(0, history.back()), second > now - 120);
      history.pop_back();
    }
    if (now % 100 != 99) continue;

    std::erase_if(history, [&](const Edge& each) { return each.time <= (now - 120) * kSecond; });
    Subject rebuilt(live.shape);
    for (Edge edge : std::vector(history.rbegin(), history.rend())) {
      edge.event = random.bits();  // As under another key of encryption.
      rebuilt.graph.add(0, edge);
    }
    for (int64_t shop = now / 20 - 5; shop < now / 20 + 9; ++shop) {
      const std::string key = std::to_string(shop);
      ASSERT_EQ(live.sample(key, now - 30), rebuilt.sample(key, now - 30)) << now;
    }
  }
  EXPECT_LT(live.graph.usage().edges, 150);
  EXPECT_LT(live.graph.usage().nodes, 40);
}

TEST(Sampler, AHubFillsTheSameSlotsAndGivesItsMemoryBack) {
  constexpr int kEdges = 1'000'000;
  Subject subject(payments(Draw::Even));
  Edge edge{.ends = {checksum("ann"), checksum("hub")}, .values = {1}};
  for (; edge.time < kEdges; ++edge.time) subject.graph.add(0, edge);
  const auto rows = subject.rows(subject.sample("hub", 10));
  EXPECT_EQ(rows.size(), subject.shape.slots());
  EXPECT_FLOAT_EQ(rows.at(0)[subject.shape.count_column(1)], std::log1p(float{kEdges}));

  subject.graph.expire_until(10 * kSecond);
  subject.pay("bob", "shop", 11, 1);
  EXPECT_EQ(subject.graph.usage().nodes, 2);
  EXPECT_LT(subject.graph.usage().edge_bytes, 100);
}

TEST(SubgraphTensors, RefusesDamageAndNewerVersions) {
  Subject subject(payments(Draw::Even));
  subject.pay("ann", "shop", 10, 5);
  const std::string sample = subject.sample("shop", 20);
  for (size_t length = 0; length < sample.size(); ++length)
    EXPECT_TRUE(test::fails_with("damaged", [&] { subject.rows(sample.substr(0, length)); }));
  EXPECT_TRUE(test::fails_with("damaged", [&] { subject.rows(sample + '\0'); }));
  EXPECT_TRUE(test::fails_with("version 2", [&] { subject.rows('\2' + sample.substr(1)); }));
}

}  // namespace
}  // namespace tael::graph
