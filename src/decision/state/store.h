#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "decision/features/event_list.h"
#include "decision/log/entry.h"
#include "decision/state/graphs.h"

namespace tael::decision {

// A transaction's events include those up to this long after its own time.
constexpr int64_t kClockSlack = 5'000'000;

// What a request or an event does to one key of one series.
struct KeyAccess {
  int64_t series = 0;  // A digest of its definition.
  std::string key;     // A digest of the decision, the series and the key.
  int64_t span = 0;
  std::optional<double> adds;
  std::optional<int64_t> reads_from;
};

// A request or an event, as a store sees it: all that is personal is a digest.
struct Operation {
  std::string decision;
  std::string tenant;
  int64_t id_key = 0;     // As the log has it.
  std::string event_key;  // Of the decision, the event type, the tenant and the id.
  std::string request;    // Of the inputs.
  std::string customer;   // Empty if there is none.
  int64_t time = 0;
  std::vector<KeyAccess> accesses;
  std::vector<SeriesEdge> edges;  // Without their time and id.

  bool is_own_type = true;
  int64_t keep_ids = 0;
  int64_t max_lateness = 0;
  TimePoint deadline = kNever;
  bool needs_shared_answer = false;  // An answer that a shared store did not take is not given.

  // For a shared store: the time and the look-ups, from which a retry elsewhere will decide.
  std::string snapshot;

  Event event(const KeyAccess& access) const {
    return {time, static_cast<uint64_t>(unpack(event_key)), access.adds.value_or(0)};
  }
  std::vector<SeriesEdge> dated_edges() const;
};

// Gets the answer once it is durable, on any thread.
using OnAnswer = std::function<void(const Status& status, std::string answer)>;

// A decision's hold on its id and its keys: others that access them come wholly before it or wholly
// after. Ending without a commit leaves no trace.
class Transaction {
 public:
  enum class IdState : uint8_t {
    New,
    Resumed,      // Another replica began it, and snapshot() has what that one found.
    Answered,     // The id has an answer.
    Conflict,     // The id came with other inputs.
    OtherTime,    // The id is that of an event, which took place at other_time().
    Unreachable,  // The windows could not be read. An answer can still be recorded.
  };

  virtual ~Transaction() = default;

  virtual IdState id_state() const = 0;
  virtual std::string_view snapshot() const { return {}; }
  virtual int64_t other_time() const { return 0; }

  // By access, for those that read: the key's events, and the time from which the series has them
  // all.
  virtual const EventList& events(size_t access) const = 0;
  virtual int64_t complete_from(size_t access) const = 0;

  // Records the decision and adds its events, as the operation then has them. `answer` is what the
  // caller gets, unless another replica was first.
  virtual void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) = 0;
  // For one that is Answered.
  virtual void repeat(OnAnswer done) = 0;
};

Status id_conflict();

enum class Addition : uint8_t { Added, Duplicate, Conflict };
using OnAdded = std::function<void(const Status& status, std::vector<Addition> additions)>;

// What complete_from gives for a series that has been backfilled.
constexpr int64_t kAlwaysComplete = INT64_MIN;

// Where ids, windows' events and records are kept. Safe to share among threads. A store that cannot
// be read throws Unavailable.
class Store {
 public:
  virtual ~Store() = default;

  // The operation must outlive the transaction.
  virtual std::unique_ptr<Transaction> begin(const Operation& operation) = 0;

  // Reads as begin() would, for a shadow, and holds and changes nothing.
  virtual std::pair<EventList, int64_t> peek(const Operation& operation,
                                             const KeyAccess& access) = 0;

  // Adds events that need no decision, once for each id. History also gives an event that is known
  // to the series that lack it.
  virtual void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) = 0;

  // These series now hold all of history.
  virtual void mark_complete(const std::string& decision, std::span<const int64_t> series) = 0;
  // From now on the decision adds events to these series, and to no others.
  virtual void feed_only(const std::string& decision, std::span<const int64_t> series) = 0;

  // Null for a store that keeps no edges.
  virtual Graphs* graphs() { return nullptr; }
};

// Keeps events for as long as it lives, and neither ids nor records.
std::unique_ptr<Store> make_memory_store();

// An event's value as it is stored.
std::string seal_value(const Vault& vault, const Operation& operation, const KeyAccess& access);
double open_value(const Vault& vault, std::string_view sealed);

}  // namespace tael::decision
