#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "decision/features/timeline.h"
#include "decision/log/posting.h"
#include "decision/log/series.h"
#include "decision/state/graphs.h"
#include "decision/state/id_rules.h"

// A store keeps what one decision must know of earlier ones: which ids are taken, and the events
// that windows count. It only keeps and returns them; the windows are computed above it. A request
// begins a Transaction, which tells it what holds its id and gives it its keys' events, and commits
// its record and its own event together. There are three stores: one in memory, one in the state
// folder, and one in Redis for replicas to share. tests/decision_state holds them to one contract.

namespace tael::decision {

constexpr std::string_view kDefaultTenant = "default";

// Two clocks that are both right, or a request and one that overtook it, differ by less than this.
constexpr int64_t kClockSlack = 5'000'000;

// What keeps one tenant's keys and nodes apart from another's, where windows are separate: it is
// combined with their digests by exclusive or. The default tenant's is all zeros.
using TenantMask = std::array<char, kKeyDigestBytes>;
TenantMask mask_of_tenant(std::string_view tenant);
std::string window_key(std::string_view digest, const TenantMask& mask, int64_t series,
                       SummaryKind kind = {});
graph::NodeKey masked_node(graph::NodeKey node, const TenantMask& mask);

// What a request or an event does to one key of one series.
struct KeyAccess {
  int64_t series = 0;  // A digest of its definition.
  std::string key;     // A digest of the decision, the series and the key.
  int64_t span = 0;
  std::optional<double> adds;
  std::optional<int64_t> reads_from;
  std::string adds_text;
};

// A request or an event, as a store sees it: all that is personal is a digest.
struct Operation {
  std::string decision;
  std::string tenant;
  TenantMask tenant_mask{};
  int64_t id_key = 0;     // As the log has it.
  std::string event_key;  // Of the decision, the event type, the tenant and the id.
  std::string request;    // Of the inputs.
  std::string customer;   // Empty if there is none.
  int64_t time = 0;
  std::vector<KeyAccess> accesses;
  std::vector<SeriesEdge> edges;  // Without their time and id.
  // Other versions' series that could not read it, and so are complete only after it.
  std::vector<int64_t> missed_series;

  // Where tenants share ids: the key that this one would have had before they did.
  bool shares_ids = false;
  std::string former_event_key;

  // For an event that needs no decision: what the log keeps of it.
  std::string version;
  std::string sealed_record;
  bool must_be_known = false;      // If it is new, that is a conflict.
  int64_t sequence = 0;            // Of its entry, for one that is read back from the log.
  std::optional<int64_t> arrival;  // By the clock. Without it, that is now.
  // For a request that goes by the clock: the latest time that the clock is known to have shown.
  std::optional<int64_t> latest_arrival;
  int64_t order = 0;  // As next_arrival() gave it. It orders events of one time.

  bool is_own_type = true;
  int64_t keep_ids = 0;
  int64_t max_lateness = 0;
  TimePoint deadline = kNever;
  bool needs_shared_answer = false;  // An answer that a shared store did not take is not given.

  // For a shared store: the time and the look-ups, from which a retry elsewhere will decide.
  std::string snapshot;

  // Words that its answer is likely to have, by which a shared store makes it small.
  std::shared_ptr<const std::string> phrases;
  // For the log of a process that shares its windows: what a shared store was given of an event.
  std::string shared_events;

  // The keys of its windows, as far as they have been digested.
  struct KeyDigest {
    std::string key;
    Digest digest;
  };
  std::vector<KeyDigest> key_digests;

  Position position() const { return {time, unpack(event_key)}; }
  // In seconds, for an event that is kept for this span.
  int64_t expiry(int64_t span) const;
  Event event(const KeyAccess& access) const;
  std::vector<SeriesEdge> dated_edges() const;
  Entry entry(EntryKind kind, std::string its_version, std::string sealed_body,
              int64_t answer_size = 0) const;
  IdHolder as_holder() const { return {time, request, owner_of(customer)}; }
  EventJudgement judge_as_event(const IdHolders& holders) const;
};

// Gets the answer once it is durable, on any thread.
using OnAnswer = std::function<void(const Status& status, std::string answer)>;

// Gets a key's events, and how far back those are all. It may be run more than once.
using ReadEvents = FunctionRef<void(Timeline& events, Coverage coverage)>;

// A decision's hold on its id and its keys: others that access them come wholly before it or wholly
// after. Ending without a commit leaves no trace.
class Transaction {
 public:
  virtual ~Transaction() = default;

  virtual IdState id_state() const = 0;
  // For one that is Resumed: what the first replica found.
  virtual std::string_view snapshot() const { return {}; }
  // For one that is OtherTime, and in memory for one that is Answered: the time of the first.
  virtual int64_t other_time() const { return 0; }

  // By access. The first is for those that read.
  virtual void read(size_t access, ReadEvents reader) = 0;
  virtual Coverage coverage(size_t access) const = 0;

  // Records the decision and adds its events, as the operation then has them. `answer` is what the
  // caller gets, unless another replica was first.
  virtual void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) = 0;
  // For one that is Answered.
  virtual void repeat(OnAnswer done) = 0;
};

using OnAdded = std::function<void(const Status& status, std::vector<Addition> additions)>;

// What other replicas have left under an id.
struct SharedId {
  std::optional<Entry> decided;  // It has no place in a chain.
  bool is_claimed = false;       // By an event, or by claim().
};

// From when a series is complete if it has all the events there ever were.
constexpr int64_t kAlwaysComplete = INT64_MIN;

// The events of one series, to be given to another that differs only in its length, in its
// kind, or in keeping tenants apart.
struct SeriesCopy {
  std::string decision;
  int64_t from = 0;
  int64_t to = 0;
  int64_t longer_by = 0;
  SummaryKind kind;             // Of the one that gets them.
  bool is_as_complete = false;  // A shared store then trusts that one as far back as the other.

  // Whether they go to one tenant, and whether some of them are other tenants'.
  bool is_to_tenant = false;
  bool is_divided = false;
  TenantMask mask{};
  std::function<bool(int64_t event)> takes = [](int64_t) { return true; };
};

// Where ids, windows' events and records are kept. Safe to share among threads. A store that cannot
// be read throws Unavailable.
class Store {
 public:
  virtual ~Store() = default;

  // Gives an operation its former event key, if that is the one under which its id is held.
  virtual void settle_id(Operation& /*operation*/) {}

  // The operation must outlive the transaction.
  virtual std::unique_ptr<Transaction> begin(const Operation& operation) = 0;

  // Reads as begin() would, for a shadow, and holds and changes nothing.
  virtual void peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) = 0;

  // Adds events that need no decision, once for each id. History also gives an event that is known
  // to the series that lack it.
  virtual void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) = 0;

  // Gives events that are on record to the series that lack them, whatever holds their ids. These
  // two return once that is durable, and the series may be read once the log has resumed them.
  virtual void restore_events(std::span<const Operation> operations) = 0;
  virtual void copy_series(const SeriesCopy& copy) = 0;
  // Makes the keys that those two, or history, have made busy as quick to read as any other.
  virtual void summarise() {}
  // Runs `load`, which adds much history, from this thread, while no process decides. A store may
  // put off making that durable until it ends, and keep only some of it if it throws.
  virtual void in_bulk(FunctionRef<void()> load) { load(); }

  virtual void note_history(const LoadedHistory& history) = 0;
  // The times that those covered. For the requests, also all time from the first that came live.
  virtual std::vector<TimeSpan> histories(const std::string& decision,
                                          const std::string& event_type) = 0;
  // From now on the decision adds events to these series, and to no others.
  virtual void feed_only(const std::string& decision, std::span<const int64_t> series) = 0;

  // These two are for reviews and outcomes, and a store that is not shared has no part in them.
  // Takes each id by the rules for an event's, and records nothing.
  virtual std::vector<Addition> claim(std::span<Operation> operations) {
    return std::vector(operations.size(), Addition::Added);
  }
  virtual SharedId find_shared(const Operation& /*operation*/) { return {}; }

  // Changes if the store loses everything, or another takes its place.
  virtual std::string identity() { return "embedded"; }

  virtual Graphs& graphs() = 0;
};

// Keeps events for as long as it lives, and no records. Without ids, every request is new, and only
// windows take memory.
std::unique_ptr<Store> make_memory_store(bool keeps_ids = false);

// An operation's events under its windows' keys, as the log has them.
std::vector<Posting> window_events(const Vault& vault, const Operation& operation);
EventId event_id_of(const Operation& operation);

}  // namespace tael::decision
