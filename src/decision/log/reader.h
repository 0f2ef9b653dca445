#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/function_ref.h"
#include "decision/log/backlog.h"

namespace tael::decision {

// Which entries to read. What is left empty allows all.
struct LogFilter {
  EntryKind kind = EntryKind::Decision;
  std::string decision;
  std::string version;  // Or its first digits.
  std::string tenant;
  std::string customer;
  std::vector<std::string> ids;
  int64_t since = INT64_MIN;  // By when they were recorded. `until` is not included.
  int64_t until = INT64_MAX;

  bool operator==(const LogFilter&) const = default;
};

// An entry's JSON, which is empty if it is erased. Throws if the entry is not as it was written.
std::string open_body(const StateFolder& folder, const Entry& entry);

// The key under which the windows know an entry that is an event, and is not erased.
std::string event_key_in(const StateFolder& folder, const Entry& entry);

struct LogRecord {
  const StateFolder& folder;
  const Entry& entry;
  // One object, as folder/record.h writes it. Empty if the entry is erased.
  std::string_view json;

  // What `tael log export` prints: the object with `seq` and `recorded` added.
  std::string line() const;
};

// Reads the logs of one or more replicas as one, while they are written. One thread at a time.
class LogReader {
 public:
  LogReader(const std::vector<std::string>& folders, const std::string& key_file,
            bool tolerates_damage = false);

  const std::vector<StateFolder>& folders() const { return folders_; }

  // In order of time, in constant memory, up to where each log ended when this began. An answer
  // that several replicas recorded comes once. Returns how many it visited.
  int64_t for_each(const LogFilter& filter, FunctionRef<void(const LogRecord&)> visit);

 private:
  bool is_in_earlier_folder(size_t folder, const LogRecord& record);

  std::vector<StateFolder> folders_;
  std::vector<std::unique_ptr<Database>> databases_;
  std::vector<std::unique_ptr<Backlog>> backlogs_;  // Of all folders but the last.
};

struct LogScan {
  bool newest_first = false;
  std::optional<int64_t> from;  // What an earlier scan returned.
  TimePoint stop_by = kNever;
};

// Visits one log's records from either end, until `visit` returns false or the time is up. Returns
// where to go on from, or nothing at the other end.
std::optional<int64_t> scan_log(const StateFolder& folder, const LogFilter& filter,
                                const LogScan& scan, FunctionRef<bool(const LogRecord&)> visit);

// Visits a log's entries in order, from the first that has not expired. It holds no snapshot
// between small batches, so it never keeps a server's write-ahead log from starting again.
class EntryCursor {
 public:
  // With `only`, it visits just those entries.
  explicit EntryCursor(Database& database, std::optional<std::vector<int64_t>> only = {});

  // Null at the end.
  const Entry* peek();
  void advance() { ++next_; }
  // Passes over the entries up to this one. Before the first peek() only.
  void skip_through(int64_t sequence) { fetched_through_ = std::max(fetched_through_, sequence); }
  int64_t expired() const { return expired_; }

 private:
  void fetch();

  Database& database_;
  std::optional<std::vector<int64_t>> only_;
  int64_t expired_;
  int64_t fetched_through_;
  int64_t last_;
  std::vector<Entry> batch_;
  size_t next_ = 0;
};

}  // namespace tael::decision
