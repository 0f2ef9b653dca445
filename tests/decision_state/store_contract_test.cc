// What every store promises, whatever it keeps things in.

#include <future>
#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "decision/engine/stores.h"
#include "redis_server.h"
#include "support/scratch_folder.h"

namespace tael::decision {
namespace {

constexpr int64_t kSecond = 1'000'000;
constexpr int64_t kHour = 3600 * kSecond;
constexpr int64_t kSeries = 7;
constexpr int64_t kOtherSeries = 8;

struct Payment {
  std::string id;
  std::string card = "a";
  double amount = 1;
  int64_t second = 0;
};

class StoreContract : public testing::TestWithParam<std::string> {
 protected:
  StoreContract() {
    if (GetParam() == "memory") {
      memory_ = make_memory_store(true);
      return;
    }
    StoreOptions options{.state = {scratch_.path("state")}, .shares_state = GetParam() == "redis"};
    if (options.shares_state) options.redis.url = redis_.emplace().url();
    stores_.emplace(options, true);
    const SeriesOrigin series[] = {{kSeries}, {kOtherSeries}};
    stores_->log()->resume_series("pay", series);
  }

  Store& store() { return memory_ ? *memory_ : stores_->store(); }

  Operation operation_of(const Payment& payment, int64_t series = kSeries,
                         std::string_view tenant = "") const {
    const std::string inputs = payment.card + std::to_string(payment.amount);
    const int64_t time = start_ + payment.second * kSecond;
    const std::string key = window_key(sha256(payment.card).view(), mask_of_tenant(tenant), series);
    return {.decision = "pay",
            .id_key = id_key_of(vault_, payment.id),
            .event_key = event_key_of(vault_, "pay", "", "", payment.id),
            .request = std::string(sha256(inputs).view(Entry::kKeyBytes)),
            .customer = customer_key_of(vault_, payment.card),
            .time = time,
            .accesses = {{series, key, kHour, payment.amount, time - kHour}},
            .order = next_arrival(),
            .keep_ids = kHour,
            .max_lateness = kHour};
  }

  static std::string answer_of(FunctionRef<void(OnAnswer)> ask) {
    const auto answer = std::make_shared<std::promise<std::string>>();
    ask([answer](const Status& status, const std::string& text) {
      answer->set_value(status.ok() ? text : status.message);
    });
    return answer->get_future().get();
  }

  IdState state_of(const Payment& payment) {
    const Operation operation = operation_of(payment);
    return store().begin(operation)->id_state();
  }

  // The answer has the number of events that the request saw, or says why there is none.
  std::string decide(const Payment& payment) {
    const Operation operation = operation_of(payment);
    return answer_of([&](const OnAnswer& done) {
      const std::unique_ptr<Transaction> transaction = store().begin(operation);
      if (transaction->id_state() == IdState::Answered) return transaction->repeat(done);
      if (transaction->id_state() != IdState::New) return done({}, "refused");
      std::string answer;
      transaction->read(0, [&](Timeline& events, Coverage /*coverage*/) {
        answer = "{" + std::to_string(events.summarise({0, operation.time}).count) + "}";
      });
      transaction->commit(operation.entry(EntryKind::Decision, "v", answer, std::ssize(answer) - 1),
                          false, answer, done);
    });
  }

  Addition add(const Payment& payment, bool is_history = false, int64_t series = kSeries) {
    const auto added = std::make_shared<std::promise<Addition>>();
    store().add_events({operation_of(payment, series)}, is_history,
                       [added](const Status& status, const std::vector<Addition>& additions) {
                         EXPECT_TRUE(status.ok()) << status.message;
                         added->set_value(status.ok() ? additions[0] : Addition::Conflict);
                       });
    return added->get_future().get();
  }

  using Events = std::multiset<std::pair<int64_t, double>>;  // Seconds and amounts.
  Events events_of(const std::string& card, int64_t series = kSeries,
                   std::string_view tenant = "") {
    const Operation last = operation_of({"", card, 0, 1000}, series, tenant);
    Events events;
    store().peek(last, last.accesses[0], [&](Timeline& found, Coverage /*coverage*/) {
      found.scan({}, [&](const Event& event) {
        events.emplace((event.time - start_) / kSecond, event.value);
        return true;
      });
    });
    return events;
  }

  int64_t complete_from() {
    const Operation last = operation_of({"", "a", 0, 1000});
    int64_t since = 0;
    store().peek(last, last.accesses[0],
                 [&](Timeline& /*events*/, Coverage coverage) { since = coverage.since; });
    return (since - start_) / kSecond;
  }

  const int64_t start_ = wall_time() - kHour / 2;
  const Vault vault_;
  test::ScratchFolder scratch_;
  std::optional<test::RedisServer> redis_;
  std::optional<Stores> stores_;
  std::unique_ptr<Store> memory_;
};

TEST_P(StoreContract, AnIdGetsItsFirstAnswerAndCountsOnce) {
  EXPECT_EQ(decide({"1"}), "{0}");
  EXPECT_EQ(decide({"2"}), "{1}");
  EXPECT_EQ(decide({.id = "1", .second = 9}), "{0}");
  EXPECT_EQ(state_of({"1", "a", 2}), IdState::Conflict);
  EXPECT_EQ(events_of("a"), (Events{{0, 1}, {0, 1}}));
}

TEST_P(StoreContract, ATransactionWithNoCommitLeavesNoTrace) {
  EXPECT_EQ(state_of({"1", "a", 5}), IdState::New);
  EXPECT_EQ(decide({"1", "a", 6}), "{0}");
  EXPECT_EQ(events_of("a"), (Events{{0, 6}}));
}

TEST_P(StoreContract, AnEventCountsOnceAtItsFirstTime) {
  EXPECT_EQ(add({"1"}), Addition::Added);
  EXPECT_EQ(add({.id = "1", .second = 9}), Addition::Duplicate);
  EXPECT_EQ(add({"1", "a", 2}), Addition::Conflict);
  EXPECT_EQ(events_of("a"), (Events{{0, 1}}));
}

TEST_P(StoreContract, AnEventAndADecisionWithOneIdAreOnePayment) {
  add({"1", "a", 5, 3});
  EXPECT_EQ(state_of({"1", "b", 5, 3}), IdState::Conflict);
  const Operation later = operation_of({"1", "a", 6, 4});
  EXPECT_EQ(store().begin(later)->id_state(), IdState::OtherTime);
  EXPECT_EQ(store().begin(later)->other_time(), start_ + 3 * kSecond);
  decide({"1", "a", 6, 3});

  decide({"2", "a", 7, 8});
  EXPECT_EQ(add({"2", "a", 1, 9}), Addition::Duplicate);
  EXPECT_EQ(add({"2", "b", 1, 9}), Addition::Conflict);
  EXPECT_EQ(events_of("a"), (Events{{3, 5}, {8, 7}}));
}

TEST_P(StoreContract, OnlyHistoryGivesAKnownEventToANewSeries) {
  decide({"1", "a", 5, 3});
  EXPECT_EQ(add({"1", "a", 5, 4}, false, kOtherSeries), Addition::Duplicate);
  EXPECT_EQ(events_of("a", kOtherSeries), Events());
  EXPECT_EQ(add({"1", "a", 5, 4}, true, kOtherSeries), Addition::Duplicate);
  EXPECT_EQ(events_of("a", kOtherSeries), (Events{{3, 5}}));
}

TEST_P(StoreContract, RestoringAnEventTwiceCountsItOnce) {
  decide({"1", "a", 5, 3});
  const Operation recorded[] = {operation_of({"1", "a", 5, 3}), operation_of({"2", "a", 6, 4})};
  store().restore_events(recorded);
  store().restore_events(recorded);
  EXPECT_EQ(events_of("a"), (Events{{3, 5}, {4, 6}}));
}

TEST_P(StoreContract, ACopyOfASeriesGoesToOneTenant) {
  add({"1", "a", 5, 3});
  store().copy_series(
      {"pay", kSeries, kOtherSeries, 0, {}, false, true, false, mask_of_tenant("shop")});
  EXPECT_EQ(events_of("a", kOtherSeries, "shop"), (Events{{3, 5}}));
  EXPECT_EQ(events_of("a", kOtherSeries), Events());
}

TEST_P(StoreContract, ASeriesIsCompleteFromItsFirstRequestOrItsHistory) {
  decide({"1", "a", 1, 20});
  decide({"2", "a", 1, 30});
  EXPECT_EQ(complete_from(), 20);
  for (const int64_t second : {10, 15})
    store().note_history({"pay", "", std::span(&kSeries, 1), {start_ + second * kSecond, start_}});
  EXPECT_EQ(complete_from(), 10);
  std::vector<int64_t> firsts;
  for (const TimeSpan& span : store().histories("pay", ""))
    firsts.push_back((span.first - start_) / kSecond);
  std::ranges::sort(firsts);
  EXPECT_EQ(firsts, (std::vector<int64_t>{10, 15, 20}));
}

TEST_P(StoreContract, AnyMixOfRepeatsAndLateEventsCountsEachIdOnce) {
  std::mt19937 random(1);
  std::vector<Payment> payments;
  for (int i = 0; i < 60; ++i) {
    payments.push_back({std::to_string(i), std::string(1, "abc"[random() % 3]),
                        static_cast<double>(random() % 5), static_cast<int64_t>(random() % 20)});
  }
  std::set<std::string> sent;
  std::map<std::string, Events> expected;
  std::map<std::string, std::string> answers;
  for (int step = 0; step < 200; ++step) {
    const Payment& payment = payments[random() % payments.size()];
    const bool is_new = sent.insert(payment.id).second;
    if (is_new) expected[payment.card].emplace(payment.second, payment.amount);
    if (random() % 2 == 0) {
      const std::string answer = decide(payment);
      EXPECT_EQ(answer, answers.try_emplace(payment.id, answer).first->second);
    } else {
      EXPECT_EQ(add(payment, random() % 2 == 0), is_new ? Addition::Added : Addition::Duplicate);
    }
    ASSERT_EQ(events_of(payment.card), expected[payment.card]) << step;
  }
}

INSTANTIATE_TEST_SUITE_P(EveryStore, StoreContract, testing::Values("memory", "embedded", "redis"),
                         [](const auto& store) { return store.param; });

}  // namespace
}  // namespace tael::decision
