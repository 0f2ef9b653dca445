#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "decision/log/backlog.h"
#include "decision/log/checkpointer.h"

namespace tael::decision {

// Commits writes in the order given, on a thread of its own. All that arrive during one sync share
// the next. Safe to share among threads.
//
// A write may rest on earlier ones that are not yet on the disk. So when a commit fails, the epoch
// changes, and every write that was made in the old one fails too.
class Journal {
 public:
  struct Write {
    std::function<void(LogTransaction&)> apply;
    std::function<void(const Status&)> done;  // On any thread. It must not throw.
  };

  // Several processes may have a journal on one folder. Only that of the process that decides
  // `files` the backlog, which is to say that it brings the indexes on the disk up to date.
  Journal(const StateFolder& folder, bool files);
  // Commits what is left.
  ~Journal();

  uint64_t epoch() const { return epoch_; }
  // Returns a number that committed() reaches once the write is on the disk.
  uint64_t submit(uint64_t epoch, Write write);
  uint64_t committed() const { return committed_; }

  // Waits for the commit, and throws if it fails.
  void write_now(std::function<void(LogTransaction&)> apply);

  // It has all that is committed. A write that needs its own transaction's entries calls follow().
  Backlog& backlog() { return backlog_; }

  uint64_t commits() const { return commits_; }
  // Whether writes are failing. While they are, it tries a small one several times a second, so
  // that this clears without traffic.
  bool is_failing() const { return is_failing_ || checkpointer_.is_failing(); }

 private:
  void write_until_stopped();
  void commit(std::vector<Write>& group, uint64_t last);
  size_t postings_to_file(size_t writes);
  void file_all();

  Health& health_;
  Writer writer_;
  Backlog backlog_;
  const bool files_;
  TimePoint last_filed_ = Clock::now();
  Checkpointer checkpointer_;
  std::atomic<uint64_t> epoch_ = 0;
  std::atomic<uint64_t> committed_ = 0;
  std::atomic<uint64_t> commits_ = 0;
  std::atomic<bool> is_failing_ = false;

  std::mutex mutex_;
  std::condition_variable has_writes_;
  std::vector<Write> waiting_;
  uint64_t submitted_ = 0;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace tael::decision
