#include <filesystem>
#include <random>

#include <gtest/gtest.h>

#include "base/status.h"
#include "decision/features/wall_clock.h"
#include "decision/log/page_checksum.h"
#include "decision/log/verification.h"
#include "decision/log/writer.h"
#include "support/scratch_folder.h"
#include "unreliable_disk.h"

namespace tael::decision {
namespace {

class DiskLayer : public testing::Test {
 protected:
  DiskLayer() { writer_->database().watch_write_ahead_log(nullptr); }

  void append(int count) {
    for (int i = 0; i < count; ++i, ++appended_) {
      writer_->transact([](LogTransaction& transaction) {
        transaction.append_note(R"({"note":")" + std::string(3000, 'x') + "\"}");
      });
    }
  }

  void expect_all_in(const std::string& name) {
    const Verification found = verify_log(StateFolder(
        {.path = scratch_.path(name), .tolerates_damage = true}, StateFolder::Use::Read));
    EXPECT_EQ(found.problems, std::vector<std::string>());
    EXPECT_EQ(found.others, appended_);
  }

  // As another process would open it.
  StateFolder open() const {
    return {{scratch_.path("state"), "", test::UnreliableDisk::kName}, StateFolder::Use::Create};
  }

  test::ScratchFolder scratch_;
  test::UnreliableDisk disk_;
  StateFolder folder_ = open();
  std::optional<Writer> writer_{folder_};
  int64_t appended_ = 0;
};

TEST_F(DiskLayer, ACommitJustAsACheckpointStartsIsNotLost) {
  const std::unique_ptr<Database> other = open().connect();
  append(30);
  writer_->database().checkpoint();  // So the next commit would start the write-ahead log again.
  disk_.after_reading_header = [&] { append(1); };
  other->checkpoint();
  ASSERT_EQ(appended_, 31);
  append(40);
  other->checkpoint();
  append(1);
  expect_all_in("state");
}

TEST_F(DiskLayer, PagesWhoseSyncFailedAreCopiedAgain) {
  const StateFolder others = open();
  const std::unique_ptr<Database> other = others.connect();
  append(30);
  disk_.after_reading_header = [&] { append(1); };  // SQLite does not sync if it is overtaken.
  disk_.failing_sync = "state.db";
  EXPECT_EQ(attempt([&] { other->checkpoint(); }).code, Status::Unavailable);
  EXPECT_TRUE(others.health().has_stopped());

  ASSERT_TRUE(writer_->database().empty_write_ahead_log());
  disk_.copy_what_is_synced(scratch_.path("cut"));
  expect_all_in("cut");
}

TEST_F(DiskLayer, AFailedSyncOfACommitStopsEveryLaterOne) {
  disk_.failing_sync = "state.db-wal";
  EXPECT_FALSE(attempt([&] { append(1); }).ok());
  EXPECT_NE(attempt([&] { append(1); }).message.find("failed to sync"), std::string::npos);
}

TEST_F(DiskLayer, AnotherProgramMayRecoverTheWriteAheadLog) {
  append(20);
  disk_.copy_what_is_synced(scratch_.path("cut"));
  sqlite3* plain = nullptr;
  ASSERT_EQ(sqlite3_open(scratch_.path("cut/state.db").c_str(), &plain), SQLITE_OK);
  EXPECT_EQ(sqlite3_exec(plain, "SELECT * FROM log", nullptr, nullptr, nullptr), SQLITE_OK);
  sqlite3_close(plain);
  ASSERT_FALSE(std::filesystem::exists(scratch_.path("cut/state.db-wal")));
  expect_all_in("cut");
}

TEST(PageChecksum, FindsAChangeToAnyByte) {
  std::array<std::byte, kPageBytes> page{};
  EXPECT_FALSE(has_right_checksum(page));
  std::mt19937 random(1);
  for (std::byte& byte : page) byte = static_cast<std::byte>(random());
  write_checksum(page);
  ASSERT_TRUE(has_right_checksum(page));
  for (std::byte& byte : std::span(page).first(kPageBytes - kChecksumBytes / 2)) {
    byte ^= std::byte{1};
    EXPECT_FALSE(has_right_checksum(page));
    byte ^= std::byte{1};
  }
}

constexpr int64_t kMinute = 60'000'000;
constexpr int64_t kNoon = 1'000'000 * kMinute;

TEST(WallClock, GoesOnThroughAStepBackUntilThatHasLastedAnHour) {
  WallClock clock;
  EXPECT_EQ(clock.read(kNoon, 0), kNoon);
  EXPECT_EQ(clock.read(kNoon - 9 * kMinute, kMinute), kNoon + kMinute);
  EXPECT_EQ(clock.step(), -10 * kMinute);
  EXPECT_EQ(clock.read(kNoon + 50 * kMinute, 60 * kMinute), kNoon + 60 * kMinute);
  EXPECT_EQ(clock.read(kNoon + 51 * kMinute, 61 * kMinute), kNoon + 51 * kMinute);
  EXPECT_EQ(clock.step(), 0);
}

TEST(WallClock, FollowsAStepForwardAndItsCorrection) {
  WallClock clock;
  clock.read(kNoon, 0);
  EXPECT_EQ(clock.read(2 * kNoon, kMinute), 2 * kNoon);
  EXPECT_EQ(clock.read(kNoon + 2 * kMinute, 2 * kMinute), kNoon + 2 * kMinute);
  EXPECT_EQ(clock.step(), 0);
}

}  // namespace
}  // namespace tael::decision
