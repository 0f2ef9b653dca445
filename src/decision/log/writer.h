#pragma once

#include <atomic>
#include <memory>

#include "base/function_ref.h"
#include "decision/log/state_folder.h"

namespace tael::decision {

class LogTransaction {
 public:
  explicit LogTransaction(Database& its_database) : database(its_database) {}

  // Gives a stamped entry the next place in the chain. `has_scores` says that its scores may be
  // used again.
  void append(Entry& entry, bool has_scores = false);
  void append_note(std::string json);

  Database& database;

 private:
  int64_t last_sequence_ = -1;
  std::string last_hash_;
  int64_t last_recorded_ = 0;
};

// The latest time that the clock has shown for any entry. It is not the last entry's if the clock
// has since been set back.
int64_t latest_recorded(Database& database);

// A connection that writes. Any number, in any processes, take turns. One thread at a time.
class Writer {
 public:
  explicit Writer(const StateFolder& folder);

  // When it returns, all that `work` did is on the disk. If it throws, none of it can be read, but
  // after a failed commit and then a crash, all of it may be there.
  void transact(FunctionRef<void(LogTransaction&)> work);

  // Empties the write-ahead log, where old versions of pages stay until then.
  void flush_old_pages();

  Database& database() { return *database_; }

 private:
  Health& health_;
  std::unique_ptr<Database> database_;
  net::Descriptor turn_;
};

// Tells the process that decides, which caches events, that another has changed them.
class ChangeCounter {
 public:
  explicit ChangeCounter(const StateFolder& folder);
  ~ChangeCounter();
  ChangeCounter(const ChangeCounter&) = delete;
  ChangeCounter& operator=(const ChangeCounter&) = delete;

  uint64_t read() const { return count_->load(); }
  void advance() { ++*count_; }

 private:
  std::atomic<uint64_t>* count_;  // In a file that all of them map.
};

}  // namespace tael::decision
