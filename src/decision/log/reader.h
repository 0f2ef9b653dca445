#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/function_ref.h"
#include "decision/log/backlog.h"
#include "decision/log/record_source.h"

namespace tael::decision {

// Which entries to read. What is left empty allows all.
struct LogFilter {
  std::set<EntryKind> kinds = {EntryKind::Decision};
  std::string decision;
  std::string version;  // Or its first digits.
  std::string tenant;
  std::string customer;
  std::vector<std::string> ids;
  int64_t since = INT64_MIN;  // By when they were recorded. `until` is not included.
  int64_t until = INT64_MAX;
  int64_t requested_since = INT64_MIN;  // Likewise, by the times of the requests.
  int64_t requested_until = INT64_MAX;

  bool operator==(const LogFilter&) const = default;
};

// An entry's JSON, which is empty if it is erased. Throws if the entry is not as it was written.
std::string open_body(const StateFolder& folder, const Entry& entry);

// The key under which the windows know an entry that is an event, and is not erased.
std::string event_key_in(const StateFolder& folder, const Entry& entry);

struct LogRecord {
  const RecordSource& source;
  const Entry& entry;
  // One object, as folder/record.h or follow_up.h writes it. Empty if the entry is erased.
  std::string_view json;

  // What `tael log export` prints: the object with `seq` and `recorded` added.
  std::string line() const;
};

// What is to be read of each of a reader's sources.
using LogRanges = std::vector<SequenceRange>;

struct LogScan {
  // A scan reads no range that is longer than this, or that spans a multiple of it.
  static constexpr int64_t kBatch = 256;

  bool newest_first = false;
  std::optional<LogRanges> within;  // Such as what an earlier scan returned.
  TimePoint stop_by = kNever;
  bool opens_records = true;  // If not, their `json` is empty, and they are not checked.
  // For a caller who knows of ranges in which there is nothing for it.
  std::function<bool(size_t source, SequenceRange range)> may_hold;
};

// Reads the logs of one or more replicas as one, in the order in which they were recorded, while
// they are written. It takes constant memory, and what several replicas recorded comes once. One
// thread at a time, whose visitors may use the reader too.
class LogReader {
 public:
  // All have one key. If it `tolerates_damage`, altered records are read as they are.
  explicit LogReader(std::vector<std::unique_ptr<RecordSource>> sources,
                     bool tolerates_damage = false);
  explicit LogReader(std::unique_ptr<RecordSource> source) {
    sources_.push_back(std::move(source));
  }
  // Each is a state folder, or the URL of a fleet's database.
  LogReader(const std::vector<std::string>& folders, const std::string& key_file,
            bool tolerates_damage = false);

  size_t source_count() const { return sources_.size(); }
  const RecordSource& source(size_t index) const { return *sources_.at(index); }
  const Vault& vault() const { return sources_.at(0)->vault(); }
  LogRanges extents();
  // The folder with a copy of the version that begins so. Throws NotFound.
  std::string version_copy(std::string_view version);

  // Reads up to where each log ended when this began, until `visit` returns false or the time is
  // up. Returns what it has not read, or nothing if it came to the end.
  std::optional<LogRanges> scan(const LogFilter& filter, const LogScan& how,
                                FunctionRef<bool(const LogRecord&)> visit);
  // Reads all of them, and returns how many there were.
  int64_t for_each(const LogFilter& filter, FunctionRef<void(const LogRecord&)> visit);
  // Visits the entries of these kinds that are of the same case as one that was read, and are not
  // erased.
  void for_each_of_case(const Entry& entry, const std::set<EntryKind>& kinds,
                        FunctionRef<void(const LogRecord&)> visit);

 private:
  class Cursor;

  std::string open(size_t source, const Entry& entry) const;
  std::vector<Entry> entries_of_case(size_t source, const Entry& entry,
                                     const std::set<EntryKind>& kinds);
  bool is_in_earlier_source(size_t source, const Entry& entry);

  std::vector<std::unique_ptr<RecordSource>> sources_;
  bool tolerates_damage_ = false;
};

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
