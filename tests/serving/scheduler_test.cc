#include <algorithm>
#include <numeric>
#include <random>

#include <gtest/gtest.h>

#include "serving/scheduler/quotas.h"
#include "serving/simulation.h"

namespace tael::serving {
namespace {

using namespace std::chrono_literals;
using Merging = BatchPolicy::Merging;
using Rows = std::vector<int64_t>;

constexpr TimePoint kStart = Simulation::kStart;
constexpr int kGold = 0, kSilver = 1, kBronze = 2;
const BatchPolicy kAdaptive{.merging = Merging::Adaptive, .max_rows = 1024};

Simulation::Cost costing(Duration fixed, Duration each) {
  return [=](int /*device*/, int64_t work) { return fixed + each * work; };
}

Tenancy three_tiers() {
  return {{{"gold", 5, 100ms}, {"silver", 3, 300ms}, {"bronze", 1, 1s}},
          {{"a", kGold}, {"b", kSilver}, {"c", kBronze}}};
}

Rows batch_sizes(const Simulation& simulation) {
  Rows sizes;
  for (const Simulation::Run& run : simulation.runs) sizes.push_back(run.batch.work);
  return sizes;
}

// Poisson arrivals, at a rate for each tenant.
void add_traffic(Simulation& simulation, std::vector<double> rates, Duration length,
                 Duration deadline = {}) {
  std::mt19937 random(1);
  std::exponential_distribution<> gap(std::accumulate(rates.begin(), rates.end(), 0.0));
  std::discrete_distribution<> tenant(rates.begin(), rates.end());
  for (Duration at{}; at < length; at += from_seconds(gap(random))) {
    simulation.add(at, {.tenant = tenant(random),
                        .deadline = deadline > 0s ? kStart + at + deadline : kNever});
  }
}

TEST(TritonSettings, ABatchLeavesWhenItsOldestRequestHasWaitedTheDelay) {
  Simulation simulation({Merging::Fixed, 8, {}, 200us}, {}, costing(1us, 0us));
  simulation.add(0us, {}, 3);
  simulation.add(199us, {}, 2);
  simulation.add(201us);
  simulation.run();
  EXPECT_EQ(batch_sizes(simulation), Rows({5, 1}));
  EXPECT_EQ(simulation.runs[0].started, kStart + 200us);
  EXPECT_EQ(simulation.runs[1].started, kStart + 401us);
}

TEST(TritonSettings, AFullOrPreferredBatchLeavesAtOnceAndNoRequestIsSplit) {
  Simulation simulation({Merging::Fixed, 8, {2, 4}, 1s}, {}, costing(1us, 0us));
  for (const int64_t rows : {1, 1, 2, 1, 5, 3}) simulation.add(0us, {}, rows);
  simulation.run();
  EXPECT_EQ(batch_sizes(simulation), Rows({4, 6, 3}));
  EXPECT_EQ(simulation.runs[1].started, kStart + 1us);
  EXPECT_EQ(simulation.runs[2].started, kStart + 1s);
}

TEST(TritonSettings, PriorityComesBeforeArrivalAndAnUnknownOneTakesTheDefault) {
  Simulation simulation({.levels = 3, .default_level = 2}, {}, costing(1ms, 0us));
  for (const uint64_t priority : {3, 0, 1, 9, 2}) simulation.add(0us, {.priority = priority});
  simulation.run();
  std::vector<Duration> latencies;
  for (const Simulation::Job& job : simulation.jobs) latencies.push_back(job.latency());
  EXPECT_EQ(latencies, std::vector<Duration>({5ms, 2ms, 1ms, 3ms, 4ms}));
}

TEST(TritonSettings, ARequestMayOnlyShortenATimeoutThatMayBeOverridden) {
  const auto survives = [](QueuePolicy queue, Duration timeout) {
    Simulation simulation({.default_queue = queue}, {}, costing(10ms, 0us));
    simulation.add(0us);
    const Simulation::Job& job = simulation.add(1us, {.timeout = timeout});
    simulation.run();
    return job.status.ok();
  };
  EXPECT_TRUE(survives({}, 1ms));
  EXPECT_TRUE(survives({.allow_override = true}, 1ms));
  EXPECT_TRUE(survives({.timeout = 1s}, 1ms));
  EXPECT_FALSE(survives({.timeout = 1s, .allow_override = true}, 1ms));
  EXPECT_FALSE(survives({.timeout = 1ms, .allow_override = true}, 1s));
}

TEST(TritonSettings, ADelayedRequestIsServedAfterThoseThatHaveNotTimedOut) {
  Simulation simulation({.default_queue = {.delay_on_timeout = true, .timeout = 5ms}}, {},
                        costing(10ms, 0us));
  for (const Duration at : {0ms, 1ms, 9ms}) simulation.add(at);
  simulation.run();
  EXPECT_EQ(simulation.successes(), 3);
  EXPECT_LT(simulation.jobs[2].answered, simulation.jobs[1].answered);
}

TEST(Admission, AFullQueueRefusesAtOnceWithAHint) {
  Simulation simulation({.default_queue = {.max_size = 2}}, {}, costing(10ms, 0us));
  for (const Duration at : {0ms, 1ms, 2ms, 3ms}) simulation.add(at);
  simulation.run();
  const Simulation::Job& last = simulation.jobs.back();
  EXPECT_EQ(simulation.successes(), 3);
  EXPECT_TRUE(last.status.message.starts_with("Exceeds maximum queue size"));
  EXPECT_EQ(last.latency(), 0s);
  EXPECT_EQ(last.status.retry_after, 27ms);
}

TEST(Admission, CheapWorkRunsOnItsCallerOnlyWhileNothingWaits) {
  const Tenancy tenancy;
  Scheduler scheduler(kAdaptive, tenancy, {kAnyTier});
  scheduler.observe(0, 1, 10us);
  Ticket cheap, late{.terms = {.deadline = kStart}}, large{.rows = 1000};
  EXPECT_EQ(scheduler.admit(cheap, kStart, true), Scheduler::Admission::RunHere);
  EXPECT_EQ(scheduler.admit(late, kStart, true), Scheduler::Admission::Refused);
  EXPECT_EQ(scheduler.admit(large, kStart, true), Scheduler::Admission::Queued);
  EXPECT_EQ(scheduler.admit(cheap, kStart, true), Scheduler::Admission::Queued);
}

TEST(Admission, TenTimesTheCapacityStillGetsNineTenthsOfItDoneInTime) {
  Simulation simulation(kAdaptive, {}, costing(0us, 2ms));
  add_traffic(simulation, {5000}, 4s, 50ms);
  simulation.run();
  EXPECT_GT(simulation.successes(), 0.9 * 2000);
  EXPECT_LE(simulation.latency_quantile(1), 50ms);
  EXPECT_LE(simulation.most_queued, 25);
  const auto waited_in_vain = [](const auto& job) {
    return !job.status.ok() && job.latency() > 0s;
  };
  EXPECT_EQ(std::ranges::count_if(simulation.jobs, waited_in_vain), 0);
}

TEST(Adaptive, ALoneCallerNeverWaits) {
  Simulation simulation(kAdaptive, {}, costing(1ms, 1us));
  for (int i = 0; i < 100; ++i) simulation.add(i * 1002us);
  simulation.run();
  EXPECT_EQ(simulation.latency_quantile(1), 1001us);
}

TEST(Adaptive, IsCloseToTheBestFixedWindowOnSteadyAndOnBurstyTraffic) {
  for (const bool bursty : {false, true}) {
    const auto mean_latency = [&](const BatchPolicy& policy) {
      Simulation simulation(policy, {}, costing(1ms, 5us));
      if (!bursty) add_traffic(simulation, {4000}, 500ms);
      for (int i = 0; bursty && i < 1000; ++i) simulation.add(i / 20 * 10ms + i % 20 * 5us);
      simulation.run();
      return to_seconds(simulation.mean_latency());
    };
    double best = 1;
    for (const Duration window : {0us, 50us, 100us, 200us, 500us, 1000us})
      best = std::min(best, mean_latency({Merging::Fixed, 1024, {}, window}));
    EXPECT_LT(mean_latency(kAdaptive), 1.1 * best) << (bursty ? "bursty" : "steady");
    EXPECT_LT(mean_latency(kAdaptive), mean_latency({}) / 5);
  }
}

TEST(Adaptive, StopsMergingWhenTheCostThatMadeItPayWasNoise) {
  int calls_of_one = 0;
  const auto cost = [&](int /*device*/, int64_t work) {
    return work == 1 && calls_of_one++ == 0 ? 3ms : work * 2ms;
  };
  Simulation simulation(kAdaptive, {}, cost);
  add_traffic(simulation, {1000}, 3s);
  simulation.run();
  const Rows sizes = batch_sizes(simulation);
  EXPECT_GT(std::count(sizes.end() - 100, sizes.end(), 1), 95);
}

TEST(Adaptive, SmallBatchesStayOnTheCpuAndLargeOnesGoToTheGpu) {
  const auto cost = [](int device, int64_t work) {
    return device == 0 ? work * 5000ns : 100us + work * 100ns;
  };
  Simulation simulation(kAdaptive, {}, cost, {kAnyTier}, 2);
  // The GPU's cost for many rows is not known at first.
  for (int i = 0; i < 2000; ++i) simulation.add(i * 10ms, {}, i % 2 == 0 ? 2 : 500);
  simulation.run();
  const auto misplaced = [](const auto& run) { return run.batch.device != (run.batch.work > 20); };
  EXPECT_LE(std::count_if(simulation.runs.end() - 1000, simulation.runs.end(), misplaced), 4);
}

TEST(Lengths, BucketsFollowTheTrafficAndKeepPaddingSmall) {
  BatchPolicy policy{Merging::Fixed, 32, {}, 1ms};
  policy.pads = true;
  Simulation simulation(policy, {}, costing(500us, 100ns));
  std::mt19937 random(1);
  int64_t real = 0;
  for (int i = 0; i < 4000; ++i) {  // Each group lies across a power of two.
    const int64_t length = (i % 4 == 0 ? 245 : 29) + random() % (i % 4 == 0 ? 30 : 7);
    real += simulation.add(i * 50us, {}, 1, length).length;
  }
  simulation.run();
  const Rows sizes = batch_sizes(simulation);
  EXPECT_LT(std::accumulate(sizes.begin(), sizes.end(), 0.0), 1.15 * real);
  EXPECT_LT(sizes.size(), 4000 / 10);
  EXPECT_LT(simulation.latency_quantile(1), 10ms);
}

TEST(Lengths, APackedBatchTakesAnyLengthsAndCostsOnlyItsRealTokens) {
  BatchPolicy policy{Merging::Fixed, 3, {}, 1s};
  policy.pads = policy.packs = true;
  Simulation simulation(policy, {}, costing(500us, 100ns));
  for (const int64_t length : {2, 500, 30}) simulation.add(0us, {}, 1, length);
  simulation.run();
  EXPECT_EQ(batch_sizes(simulation), Rows({532}));
}

TEST(Tiers, GoldHardlyFeelsAFloodOfBronzeUnlessTiersAreOff) {
  const auto gold_p99 = [](const Tenancy& tenancy, double flood, int flooder) {
    Simulation simulation(kAdaptive, tenancy, costing(0us, 2ms));
    for (int i = 0; i < 20'000; ++i) {
      if (i % 97 == 0) simulation.add(i * 200us, {.tenant = kGold});
      if (flood > 0) simulation.add(i * 200us, {.tenant = flooder});
    }
    simulation.run();
    return simulation.latency_quantile(0.99, kGold);
  };
  const Duration unloaded = gold_p99(three_tiers(), 0, kBronze);
  EXPECT_LE(gold_p99(three_tiers(), 10, kBronze), 3 * unloaded);
  EXPECT_GT(gold_p99({}, 10, kGold), 100 * unloaded);
}

TEST(Tiers, GoldDoesNotWaitBehindBatchesThatSaveLittle) {
  const auto median_batch = [](std::vector<double> rates) {
    Simulation simulation(kAdaptive, three_tiers(), costing(600us, 1400us));
    add_traffic(simulation, std::move(rates), 2s);
    simulation.run();
    Rows sizes = batch_sizes(simulation);
    std::ranges::sort(sizes);
    return sizes[sizes.size() / 2];
  };
  EXPECT_EQ(median_batch({0, 0, 5000}), 2);
  EXPECT_EQ(median_batch({50, 0, 5000}), 1);
}

TEST(Tiers, SaturatedTiersShareByWeightHoweverManyTenantsTheyHave) {
  Tenancy tenancy = three_tiers();
  tenancy.tenants.push_back({"d", kBronze});
  Simulation simulation(kAdaptive, tenancy, costing(0us, 2ms));
  add_traffic(simulation, {1000, 1000, 2000, 1000}, 4s);
  simulation.run();
  const double shares[] = {5 / 9.0, 3 / 9.0, 0.5 / 9, 0.5 / 9};
  for (int tenant = 0; tenant < 4; ++tenant) {
    EXPECT_NEAR(simulation.successes(tenant, kStart + 4s) / (2000 * shares[tenant]), 1, 0.02);
    EXPECT_LE(simulation.latency_quantile(0.95, tenant), tenancy.tier_of(tenant).goal) << tenant;
  }
}

TEST(Tiers, AReservedWorkerServesOnlyItsTier) {
  Simulation simulation(kAdaptive, three_tiers(), costing(0us, 2ms), {kAnyTier, kGold});
  for (int i = 0; i < 1000; ++i)
    simulation.add(i * 200us, {.tenant = i % 20 == 0 ? kGold : kBronze});
  simulation.run();
  for (const Simulation::Run& run : simulation.runs)
    EXPECT_TRUE(run.worker == 0 || run.batch.tickets[0]->terms.tenant == kGold);
  EXPECT_EQ(simulation.latency_quantile(1, kGold), 2ms);
}

TEST(Quotas, HoldATenantToItsRateAndSayWhenToReturn) {
  const Tenancy tenancy{.tenants = {{"a", 0, 100}}};
  Quotas quotas(tenancy);
  int admitted = 0;
  for (int i = 0; i < 10'000; ++i) admitted += quotas.admit(0, kStart + i * 1ms).ok() ? 1 : 0;
  EXPECT_NEAR(admitted, 100 + 1000, 1);  // A second's burst, and then the rate.
  while (quotas.admit(0, kStart + 10s).ok()) {
  }
  const Status refusal = quotas.admit(0, kStart + 10s);
  EXPECT_EQ(refusal.code, Status::OverQuota);
  EXPECT_TRUE(quotas.admit(0, kStart + 10s + refusal.retry_after + 1ns).ok());
}

TEST(Quotas, ShrinkFromTheLowestTierUpButNeverAboveTheOneThatSuffers) {
  const Tenancy tenancy = three_tiers();
  Quotas quotas(tenancy);
  TimePoint now = kStart;
  const auto after_overload = [&](int tier, Duration length) {
    for (const TimePoint end = now + length; now < end; now += 10ms)
      quotas.note_overload(tier, now);
    return std::vector{quotas.factor(kGold, now), quotas.factor(kSilver, now),
                       quotas.factor(kBronze, now)};
  };
  EXPECT_EQ(after_overload(kGold, 500ms)[kSilver], 1);
  EXPECT_LT(quotas.factor(kBronze, now), 0.5);
  EXPECT_EQ(after_overload(kGold, 10s), std::vector({0.1, 0.1, 0.1}));
  EXPECT_EQ(after_overload(kBronze, 10s), std::vector({1.0, 1.0, 0.1}));
  EXPECT_EQ(quotas.factor(kBronze, now + 10s), 1);
}

void check_batch(const BatchPolicy& policy, const Simulation::Run& run) {
  const std::vector<Ticket*>& tickets = run.batch.tickets;
  int64_t rows = 0;
  for (const Ticket* ticket : tickets) {
    rows += ticket->rows;
    ASSERT_TRUE(ticket->status.ok() && !ticket->cancelled);
    ASSERT_LT(run.started, ticket->expiry());
    ASSERT_TRUE(policy.pads || ticket->length == tickets[0]->length);
  }
  ASSERT_LE(rows, policy.max_rows);
  ASSERT_TRUE(tickets.size() == 1 ||
              (policy.merging != Merging::Never && run.batch.work <= policy.max_work));
}

TEST(Simulated, EveryRequestIsAnsweredOnceUnderAnySettings) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const auto maybe = [&](Duration most) { return below(3) == 0 ? most * below(100) / 100 : 0ns; };
    const BatchPolicy policy{.merging = static_cast<Merging>(below(3)),
                             .max_rows = 4 + below(30),
                             .preferred_rows = below(2) == 0 ? Rows() : Rows{2, 4},
                             .max_delay = maybe(5ms),
                             .pads = below(2) == 0,
                             .max_work = 1 + below(400),
                             .levels = 3,
                             .default_level = 2,
                             .default_queue = {below(2) == 0, maybe(20ms), true, below(3) * 10},
                             .max_queued = 1 + below(50)};
    std::vector<int> workers(1 + below(3), kAnyTier);
    if (below(2) == 0) workers.push_back(below(3));
    Simulation simulation(policy, three_tiers(), costing(10us + maybe(2ms), 1us + maybe(100us)),
                          workers, 1 + below(2));
    Duration at{};
    for (int i = 0; i < 300; ++i, at += maybe(3ms)) {
      const Terms terms{below(3), static_cast<uint64_t>(below(5)), maybe(10ms),
                        below(3) == 0 ? kStart + at + maybe(30ms) : kNever};
      simulation.add(at, terms, below(5), 1 + below(3) * below(8)).cancelled = below(30) == 0;
    }
    simulation.run();

    size_t ran = 0;
    for (const Simulation::Run& run : simulation.runs) {
      check_batch(policy, run);
      ran += run.batch.tickets.size();
    }
    for (const Simulation::Job& job : simulation.jobs) ASSERT_EQ(job.answers, 1);
    ASSERT_EQ(ran, simulation.successes(0) + simulation.successes(1) + simulation.successes(2));
    ASSERT_LE(simulation.most_queued,
              3 * std::max(policy.max_queued, 3 * policy.default_queue.max_size));
  }
}

}  // namespace
}  // namespace tael::serving
