#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "decision/log/state_folder.h"

namespace tael::decision {

// Copies a busy writer's write-ahead log into the database, so that commits seldom wait for that.
class Checkpointer {
 public:
  // `writer` must outlive it, and leaves its checkpoints to it.
  Checkpointer(const StateFolder& folder, Database& writer);
  ~Checkpointer();

  // The writer's thread calls it after each commit.
  void tend();
  bool is_copying() const { return is_copying_; }

  // Whether the last checkpoint failed, as on a full disk. That loses nothing, but the write-ahead
  // log would now grow without end, so the writer's thread calls retry() before it commits again.
  bool is_failing() const { return is_failing_; }
  // Throws if it fails again.
  void retry();

 private:
  void copy_until_stopped();
  void copy_with(Database& database);

  Database& writer_;
  std::unique_ptr<Database> copier_;

  // Lengths of the write-ahead log, in pages.
  int pages_ = 0;
  int step_began_at_ = 0;
  int round_began_at_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_copying_ = false;
  std::atomic<bool> is_failing_ = false;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace tael::decision
