#include <algorithm>
#include <filesystem>
#include <latch>
#include <set>

#include <gtest/gtest.h>

#include "api/backends.h"
#include "decision/engine/decision_engine.h"
#include "decision/log/reader.h"
#include "decision/log/removal.h"
#include "decision/log/stored_timelines.h"
#include "decision/log/verification.h"
#include "decision/rules/calendar.h"
#include "support/scratch_folder.h"
#include "unreliable_disk.h"

namespace tael::decision {
namespace {

constexpr std::string_view kCounting = R"(
name: pay
inputs: {card: string, time: timestamp}
features: {seen: {count: payments, by: card, window: 1h}}
otherwise: approve
outputs: {seen: seen}
)";

std::string body_for(int id) {
  return fmt::format(R"({{"id": "{}", "inputs": {{"card": "a", "time": "2023-01-01"}}}})", id);
}

int64_t seen_in(std::string_view answer) {
  return JsonDocument()
      .parse(answer)
      .require("outputs", "it")
      .require("seen", "it")
      .as_integer("it");
}

class Durability : public testing::Test {
 protected:
  Durability() {
    scratch_.write("pay/decision.yaml", kCounting);
    open("state", test::UnreliableDisk::kName);
  }

  void open(const std::string& state, const std::string& vfs = {}) {
    deployment_ = nullptr;
    engine_.emplace(StoreOptions{.state = {scratch_.path(state), "", vfs}}, make_backend({}));
    deployment_ = engine_->open(scratch_.path("pay"));
  }

  Reply decide(int id) { return engine_->decide(deployment_, {body_for(id)}); }

  // All at once, from several threads, so that they share commits.
  void decide_many(int count, const std::function<void(int id, const Reply& reply)>& replied) {
    constexpr int kThreads = 3;
    const auto all_replied = std::make_shared<std::latch>(count);
    std::vector<std::jthread> threads;
    for (int first = 0; first < kThreads; ++first) {
      threads.emplace_back([&, first] {
        for (int id = first; id < count; id += kThreads) {
          engine_->decide(deployment_, {body_for(id)}, [&, id, all_replied](const Reply& reply) {
            replied(id, reply);
            all_replied->count_down();
          });
          if (id % 7 == 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
      });
    }
    all_replied->wait();
  }

  void cut_power(const std::string& into) {
    disk_.copy_what_is_synced(scratch_.path(into));
    std::filesystem::copy(scratch_.path("state/versions"), scratch_.path(into + "/versions"),
                          std::filesystem::copy_options::recursive);
  }

  // The ids in a sound log whose counts run from 1 with no gap.
  std::set<int> recorded_in(const std::string& state) {
    LogReader reader({scratch_.path(state)}, "");
    const StateFolder folder({scratch_.path(state)}, StateFolder::Use::Read);
    EXPECT_EQ(verify_log(folder).problems, std::vector<std::string>());
    std::set<int> ids;
    reader.for_each({}, [&](const LogRecord& record) {
      ids.insert(
          std::stoi(std::string(JsonDocument().parse(record.json).require("id", "it").text())));
      EXPECT_EQ(seen_in(record.json), ids.size());
    });
    return ids;
  }

  test::ScratchFolder scratch_;
  test::UnreliableDisk disk_;
  std::optional<DecisionEngine> engine_;
  DecisionEngine::DeploymentPtr deployment_;
};

TEST_F(Durability, APowerCutJustAfterAnyAnswerLosesNone) {
  std::set<int> answered;
  std::vector<std::set<int>> answered_by_cut;
  decide_many(300, [&](int id, const Reply& reply) {  // The journal's one thread calls it.
    EXPECT_TRUE(reply.status.ok()) << reply.status.message;
    answered.insert(id);
    if (answered.size() % 25 != 1) return;
    cut_power(fmt::format("cut{}", answered_by_cut.size()));
    answered_by_cut.push_back(answered);
  });
  ASSERT_EQ(answered_by_cut.size(), 12);
  for (size_t cut = 0; cut < answered_by_cut.size(); ++cut) {
    const std::string state = fmt::format("cut{}", cut);
    const std::set<int> recorded = recorded_in(state);
    EXPECT_TRUE(std::ranges::includes(recorded, answered_by_cut[cut]));
    // The ids and the window are as whole as the log.
    open(state);
    EXPECT_LE(seen_in(decide(*recorded.begin()).answer), recorded.size());
    EXPECT_EQ(seen_in(decide(1000).answer), recorded.size() + 1);
  }
}

TEST_F(Durability, ThatTestWouldSeeAMissingSync) {
  disk_.ignores_syncs = true;
  EXPECT_TRUE(decide(1).status.ok());
  cut_power("cut");
  EXPECT_TRUE(recorded_in("cut").empty());
}

TEST_F(Durability, AFullDiskRefusesAndUsesUpNeitherIdNorEvent) {
  std::mutex mutex;
  std::set<int> answered;
  int refused = 0;
  decide_many(300, [&](int id, const Reply& reply) {
    const std::lock_guard lock(mutex);
    if (reply.status.ok()) {
      answered.insert(id);
    } else {
      EXPECT_EQ(reply.status.code, Status::Unavailable);
      ++refused;
    }
    disk_.is_full = !answered.empty() && refused < 30;
  });
  disk_.is_full = false;
  EXPECT_GT(refused, 0);
  EXPECT_EQ(recorded_in("state"), answered);

  decide_many(300, [](int, const Reply& reply) { EXPECT_TRUE(reply.status.ok()); });
  EXPECT_EQ(recorded_in("state").size(), 300);
}

TEST_F(Durability, EventsExpireOnceTheirWindowAndTheLatenessHavePassed) {
  constexpr int64_t kHour = int64_t{3600} * 1'000'000;
  const auto count_after_expiry_at = [&](int64_t hours) {
    const StateFolder& folder = *engine_->stores().folder();
    expire_events(folder, wall_time() + hours * kHour, [] { return true; });
    const std::unique_ptr<Database> database = folder.connect();
    int64_t count = database->integer("SELECT count(*) FROM events").value();
    StoredTimelines timelines(*database, folder.vault());
    for (std::optional<std::string> key = ""; (key = timelines.next_key(*key));)
      count += timelines.load(*key).summarise({0, kLatestTimestamp}).count;
    return count;
  };
  decide_many(1200, [](int, const Reply&) {});
  open("state");  // Closing files the backlog.
  EXPECT_EQ(count_after_expiry_at(24), 1200);
  EXPECT_EQ(count_after_expiry_at(26), 0);
  EXPECT_EQ(engine_->stores().folder()->connect()->integer("SELECT count(*) FROM pages"), 0);
}

TEST_F(Durability, TheLatestTimeIsKnownThoughEntriesComeOutOfOrder) {
  const int64_t ahead = wall_time() + 1'000'000'000;
  Writer writer(*engine_->stores().folder());
  for (const int64_t recorded : {ahead, ahead - 10, wall_time()}) {
    writer.transact([&](LogTransaction& transaction) {
      Entry note{.kind = EntryKind::Note, .recorded = recorded};
      transaction.append(note);
    });
    EXPECT_EQ(latest_recorded(writer.database()), ahead);
  }
}

}  // namespace
}  // namespace tael::decision
