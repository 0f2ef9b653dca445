#include "decision/log/backlog.h"

#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "base/error.h"
#include "decision/log/removal.h"
#include "support/scratch_folder.h"

namespace tael::decision {
namespace {

constexpr int64_t kCustomers = 12;

// Each decision has one of a few ids, and adds one event under its customer's key.
class Backlogs : public testing::Test {
 protected:
  using Sequences = std::map<int64_t, std::vector<int64_t>>;  // By customer.

  std::string key_of(int64_t customer) const {
    return customer_key_of(folder_.vault(), std::to_string(customer));
  }

  int64_t append(LogTransaction& transaction, int64_t customer) {
    Entry entry{.time = ++time_,
                .decision = "pay",
                .id_key = customer - kCustomers / 2,
                .customer = key_of(customer),
                .body = "{}"};
    entry.stamp();
    const Posting event{.key = key_of(customer) + "week", .expires = INT64_MAX, .value = "v"};
    entry.events = pack_events({}, {&event, 1});
    transaction.append(entry, true);
    times_[entry.sequence] = entry.time;
    return entry.sequence;
  }

  std::set<int64_t> times_of_events(const Backlog& backlog, int64_t customer) {
    std::set<int64_t> times;
    const std::string key = key_of(customer) + "week";
    for (const Posting& event : backlog.events_of(key, 0)) times.insert(event.time);
    for (Rows rows = reader_->query("SELECT time, value FROM events WHERE key = ?", Blob{key});
         rows.next();) {
      EXPECT_EQ(rows.bytes(1), "v");
      times.insert(rows.integer(0));
    }
    return times;
  }

  void expect_to_find(const Backlog& backlog, const Sequences& expected) {
    for (const auto& [customer, sequences] : expected) {
      EXPECT_EQ(backlog.entries_with_id(*reader_, customer - kCustomers / 2), sequences);
      EXPECT_EQ(backlog.entries_with_scores(*reader_, scope_of_scores("pay", ""), key_of(customer))
                    .back(),
                sequences.back());
      EXPECT_TRUE(
          backlog.entries_with_scores(*reader_, scope_of_scores("pay", "other"), key_of(customer))
              .empty());
      std::set<int64_t> times;
      for (const int64_t sequence : sequences) times.insert(times_[sequence]);
      EXPECT_EQ(times_of_events(backlog, customer), times);
    }
  }

  test::ScratchFolder scratch_;
  StateFolder folder_{{scratch_.path("state")}, StateFolder::Use::Create};
  Writer writer_{folder_};
  std::unique_ptr<Database> reader_ = folder_.connect();
  int64_t time_ = 0;
  std::map<int64_t, int64_t> times_;  // By sequence.
};

TEST_F(Backlogs, SearchesFindWhatIsCommittedThroughPassesFailuresAndCrashes) {
  std::mt19937 random(1);
  std::optional<Backlog> backlog(std::in_place, writer_.database());
  Sequences committed;
  std::set<int64_t> marks;
  for (int step = 0; step < 400 && !HasFailure(); ++step) {
    Sequences written = committed;
    const bool fails = random() % 5 == 0;
    try {
      writer_.transact([&](LogTransaction& transaction) {
        for (auto count = random() % 3; count-- > 0;) {
          const auto customer = static_cast<int64_t>(random() % kCustomers);
          written[customer].push_back(append(transaction, customer));
        }
        backlog->follow(transaction.database);
        if (random() % 2 == 0) backlog->file(transaction.database, 1 + random() % 12);
        if (fails) fail(ErrorCode::Unavailable, "the disk is full");
      });
      committed = written;
    } catch (const Error&) {
      EXPECT_TRUE(fails);
    }
    backlog->settle(!fails);
    if (step % 97 == 0) backlog.emplace(writer_.database());
    expect_to_find(*backlog, committed);
    expect_to_find(Backlog(*reader_), committed);
    marks.insert(filed_through(*reader_));
  }
  EXPECT_GT(marks.size(), 10);  // Passes did end.

  file_backlog(writer_, *backlog);
  EXPECT_EQ(Backlog(*reader_).size(), 0);
  expect_to_find(*backlog, committed);
}

TEST_F(Backlogs, WhatAnotherProcessErasedIsNotFiledAfterwards) {
  Backlog backlog(writer_.database());
  writer_.transact([&](LogTransaction& transaction) {
    append(transaction, 1);
    append(transaction, 2);
    backlog.follow(transaction.database);
  });
  backlog.settle(true);

  EXPECT_EQ(erase_customer(folder_, {"1"}).events, 1);
  file_backlog(writer_, backlog);
  EXPECT_TRUE(times_of_events(backlog, 1).empty());
  EXPECT_TRUE(backlog.entries_with_scores(*reader_, scope_of_scores("pay", ""), key_of(1)).empty());
  EXPECT_EQ(times_of_events(backlog, 2).size(), 1);
}

TEST_F(Backlogs, RetentionTakesIdsAndLeavesEvents) {
  writer_.transact([&](LogTransaction& transaction) { append(transaction, 1); });
  EXPECT_EQ(expire_records(folder_, INT64_MAX), 1);
  const Backlog backlog(*reader_);
  EXPECT_TRUE(backlog.entries_with_id(*reader_, 1 - kCustomers / 2).empty());
  EXPECT_EQ(times_of_events(backlog, 1).size(), 1);
}

}  // namespace
}  // namespace tael::decision
