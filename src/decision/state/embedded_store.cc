#include "decision/state/embedded_store.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "decision/features/wall_clock.h"
#include "decision/log/reader.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {
namespace {

constexpr int64_t kMicrosInSecond = 1'000'000;

// All the edges of a series have one key, and so need no backlog to share their pages.
void insert_edges(Database& database, const Vault& vault, const Operation& operation) {
  for (const Posting& edge : edge_postings(vault, operation)) file_posting(database, edge);
}

// The log is where a later process learns the latest time that the clock has shown, so an entry is
// never recorded before it arrived, even if the clock was set back in between.
void stamp_after_arrival(Entry& entry, const Operation& operation) {
  entry.stamp();
  entry.recorded = std::max(entry.recorded, operation.arrival.value_or(0));
}

void insert_events(Database& database, const Vault& vault, const Operation& operation) {
  for (const Posting& event : window_events(vault, operation)) file_posting(database, event);
  insert_edges(database, vault, operation);
}

void begin_its_series(Database& database, const Operation& operation, int64_t since) {
  for (const KeyAccess& access : operation.accesses)
    begin_series(database, operation.decision, access.series, since);
}

void note_missed_series(Database& database, const Operation& operation) {
  for (const int64_t series : operation.missed_series)
    note_missed(database, operation.decision, series, operation.time);
}

// The latest of these entries that is a record of the operation's decision, is not erased, and
// fits.
std::optional<Entry> latest_among(Database& database, std::span<const int64_t> sequences,
                                  const Operation& operation,
                                  FunctionRef<bool(const Entry&)> fits) {
  for (auto sequence = sequences.rbegin(); sequence != sequences.rend(); ++sequence) {
    std::optional<Entry> entry = Entry::at(database, *sequence);
    if (entry && !entry->is_intact())
      database.report_damage(fmt::format("entry {} is not as it was written", *sequence));
    if (entry && entry->kind == EntryKind::Decision && !entry->is_erased &&
        entry->decision == operation.decision && fits(*entry))
      return entry;
  }
  return std::nullopt;
}

// Tenants that share ids now may each have used this one before, so a tenant's own comes first.
std::optional<Entry> find_with_id(Database& database, const Backlog& backlog,
                                  const Operation& operation,
                                  FunctionRef<bool(const Entry&)> fits) {
  const std::vector<int64_t> sequences = backlog.entries_with_id(database, operation.id_key);
  const auto find = [&](bool is_any_tenants) {
    return latest_among(database, sequences, operation, [&](const Entry& entry) {
      return entry.id_key == operation.id_key &&
             (is_any_tenants || entry.tenant == operation.tenant) && fits(entry);
    });
  };
  std::optional<Entry> own = find(false);
  return own || !operation.shares_ids ? own : find(true);
}

// The decision that holds an operation's id or, for history, that held it at the operation's time.
std::optional<Entry> find_decided(Database& database, const Backlog& backlog,
                                  const Operation& operation, bool is_history = false) {
  const int64_t near = std::max(operation.keep_ids, operation.max_lateness);
  return find_with_id(database, backlog, operation, [&](const Entry& entry) {
    return entry.recorded > wall_time() - operation.keep_ids ||
           (is_history && std::abs(entry.time - operation.time) < near);
  });
}

IdHolder holder_in(const Entry& entry) {
  return {entry.time, entry.request, owner_of(entry.customer)};
}

std::optional<IdHolder> find_event(Database& database, std::string_view event_key) {
  Rows rows =
      database.query("SELECT time, request, customer FROM event_ids WHERE key = ? AND expires > ?",
                     Blob{event_key}, wall_time() / kMicrosInSecond);
  if (!rows.next()) return std::nullopt;
  return IdHolder{rows.integer(0), std::string(rows.bytes(1)),
                  rows.is_null(2) ? std::nullopt : std::optional(rows.integer(2))};
}

}  // namespace

class EmbeddedStore::EmbeddedTransaction final : public Transaction {
 public:
  EmbeddedTransaction(EmbeddedStore& store, const Operation& operation)
      : store_(store), operation_(operation) {
    store.folder_.health().require_running();
    lock_stripes();
    const Pool<Database>::Loan database = store.readers_.borrow();
    id_state_ = judge_request(operation.as_holder(), find_holders(*database));
    if (id_state_ != IdState::New) return;
    for (const KeyAccess& access : operation.accesses) {
      CachedKey& cached = store.stripe_of(access.key).key(access.key);
      if (access.reads_from)
        store.despite_lost_pages([&] { store.load(*database, access, changes_, cached); });
      const std::optional<Coverage> known = store.known_coverage(operation, access);
      begins_series_ |= !known;
      keys_.push_back({&cached, known.value_or(Coverage{operation.time})});
    }
  }

  IdState id_state() const override { return id_state_; }
  int64_t other_time() const override { return other_time_; }
  void read(size_t access, ReadEvents reader) override {
    CachedKey& cached = *keys_[access].cached;
    int tries = 0;
    store_.despite_lost_pages([&] {
      if (tries++ > 0) {
        cached.unload();
        store_.load(*store_.readers_.borrow(), operation_.accesses[access], changes_, cached);
      }
      reader(cached.events, keys_[access].coverage);
    });
  }
  Coverage coverage(size_t access) const override { return keys_[access].coverage; }

  void commit(Entry entry, bool has_scores, std::string answer, OnAnswer done) override {
    stamp_after_arrival(entry, operation_);
    const Vault& vault = store_.folder_.vault();
    if (entry.events.empty())
      entry.events = pack_events(event_id_of(operation_), window_events(vault, operation_));
    // Nearly always the entry is all that is written, and the operation is slow to copy.
    const bool writes_more =
        begins_series_ || !operation_.edges.empty() || !operation_.missed_series.empty();
    auto apply = [&vault, operation = writes_more ? operation_ : Operation(),
                  entry = std::move(entry), has_scores,
                  begins_series = begins_series_](LogTransaction& transaction) mutable {
      transaction.append(entry, has_scores);
      insert_edges(transaction.database, vault, operation);
      if (begins_series) begin_its_series(transaction.database, operation, operation.time);
      note_missed_series(transaction.database, operation);
    };
    if (begins_series_) {  // The next request may come before this one is on the disk.
      const std::lock_guard lock(store_.since_mutex_);
      for (const KeyAccess& access : operation_.accesses)
        store_.since_.try_emplace(access.series, Coverage{operation_.time});
    }
    if (!operation_.edges.empty()) {
      done = [&graphs = store_.graphs_,
              ticket = store_.graphs_.add_pending(operation_.dated_edges()),
              reply = std::move(done)](const Status& status, std::string text) {
        graphs.settle(ticket, status.ok());
        reply(status, std::move(text));
      };
    }
    const uint64_t write =
        store_.journal_.submit(epoch_, {std::move(apply), reply_with(answer, std::move(done))});

    store_.stripe_of(operation_.event_key)
        .answers.push_back({write, operation_.event_key, operation_.request, std::move(answer)});
    for (size_t i = 0; i < keys_.size(); ++i) {
      CachedKey& cached = *keys_[i].cached;
      if (operation_.accesses[i].adds) {
        cached.pending.push_back({write, operation_.event(operation_.accesses[i])});
        cached.add(cached.pending.back().event);
      }
      store_.fold_if_due(cached, epoch_);
    }
  }

  void repeat(OnAnswer done) override {
    if (!is_answer_pending_) return done({}, std::move(answer_));
    // It follows the first request's write, and shares its fate.
    store_.journal_.submit(epoch_, {[](LogTransaction&) {}, reply_with(answer_, std::move(done))});
  }

 private:
  struct Key {
    CachedKey* cached;
    Coverage coverage;
  };

  static std::function<void(const Status&)> reply_with(std::string answer, OnAnswer done) {
    return [answer = std::move(answer), done = std::move(done)](const Status& status) mutable {
      done(status, status.ok() ? std::move(answer) : "");
    };
  }

  void lock_stripes() {
    std::vector<Stripe*> stripes{&store_.stripe_of(operation_.event_key)};
    for (const KeyAccess& access : operation_.accesses)
      stripes.push_back(&store_.stripe_of(access.key));
    std::ranges::sort(stripes);
    stripes.erase(std::unique(stripes.begin(), stripes.end()), stripes.end());
    while (true) {
      for (Stripe* stripe : stripes) locks_.emplace_back(stripe->mutex);
      // This request may be that event, and only its commit will tell.
      const std::vector<std::string>& arriving =
          store_.stripe_of(operation_.event_key).arriving_events;
      if (std::ranges::count(arriving, operation_.event_key) == 0) break;
      locks_.clear();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    // These are read before the disk is, so what is dropped from memory is sure to be found there.
    // A commit after a failure is in a later epoch, so the epoch is read last.
    changes_ = store_.outside_changes_.read();
    const uint64_t committed = store_.journal_.committed();
    epoch_ = store_.journal_.epoch();
    for (Stripe* stripe : stripes) stripe->catch_up(epoch_, committed);
  }

  IdHolders find_holders(Database& database) {
    const std::vector<PendingAnswer>& pending = store_.stripe_of(operation_.event_key).answers;
    const auto same = std::ranges::find(pending, operation_.event_key, &PendingAnswer::event_key);
    if (same != pending.end()) {
      is_answer_pending_ = true;
      answer_ = same->answer;
      return {.decision = IdHolder{.request = same->request}};
    }
    store_.heed_outside_changes(database, changes_);
    if (const auto entry = find_decided(database, store_.journal_.backlog(), operation_)) {
      answer_ = store_.folder_.vault().open(entry->body).substr(0, entry->answer_size) + '}';
      return {.decision = holder_in(*entry)};
    }
    IdHolders holders{.event = find_event(database, operation_.event_key)};
    if (holders.event) other_time_ = holders.event->time;
    return holders;
  }

  EmbeddedStore& store_;
  const Operation& operation_;
  std::vector<std::unique_lock<std::mutex>> locks_;
  uint64_t epoch_ = 0;
  uint64_t changes_ = 0;
  IdState id_state_ = IdState::New;
  int64_t other_time_ = 0;
  std::vector<Key> keys_;
  bool begins_series_ = false;
  std::string answer_;
  bool is_answer_pending_ = false;
};

EmbeddedStore::EmbeddedStore(const StateFolder& folder, bool decides)
    : folder_(folder),
      decides_(decides),
      outside_changes_(folder),
      readers_([&folder] { return folder.connect(); }),
      graphs_(Graphs::Disk{[this](int64_t series, FunctionRef<void(const graph::Edge&)> visit) {
                             read_edges(*readers_.borrow(), folder_.vault(), series, visit);
                           },
                           [this] { return outside_changes_.read(); }}),
      journal_(folder, decides) {
  for (const char* name : {"state.db", "state.db-wal", "state.db-shm", "turn.lock", "changes.lock"})
    folder.health().watch(fmt::format("{}/{}", folder.path(), name));
  if (decides) folder.health().watch(folder.path() + "/deciding.lock");
}

void EmbeddedStore::settle_id(Operation& operation) {
  if (find_event(*readers_.borrow(), operation.former_event_key))
    operation.event_key = operation.former_event_key;
}

std::unique_ptr<Transaction> EmbeddedStore::begin(const Operation& operation) {
  return std::make_unique<EmbeddedTransaction>(*this, operation);
}

void EmbeddedStore::heed_outside_changes(Database& database, uint64_t changes) {
  if (changes == heeded_changes_) return;
  journal_.backlog().drop_filed(database);
  heeded_changes_ = changes;
}

std::optional<Coverage> EmbeddedStore::known_coverage(const Operation& operation,
                                                      const KeyAccess& access) {
  const std::lock_guard lock(since_mutex_);
  // Expiry moves these times on, and tells nobody.
  if (const uint64_t changes = outside_changes_.read();
      changes != since_read_at_ || Clock::now() > since_lapses_) {
    since_read_at_ = changes;
    since_lapses_ = Clock::now() + std::chrono::seconds(1);
    since_.clear();
  }
  if (const auto known = since_.find(access.series); known != since_.end()) return known->second;
  const Pool<Database>::Loan database = readers_.borrow();
  const std::optional<int64_t> since = series_since(*database, operation.decision, access.series);
  if (!since) return std::nullopt;
  return since_[access.series] = {
             *since, series_lost_until(*database, access.series),
             read_number_setting(*database, "respelt_until").value_or(INT64_MIN)};
}

bool EmbeddedStore::insert_once(LogTransaction& transaction, Operation& operation, bool is_history,
                                std::vector<Addition>& additions) {
  Database& database = transaction.database;
  IdHolders holders{.event = find_event(database, operation.event_key)};
  if (!holders.event && operation.is_own_type) {
    if (const auto entry = find_decided(database, journal_.backlog(), operation, is_history)) {
      holders.decision = holder_in(*entry);
      if (is_history && operation.shares_ids) operation.event_key = event_key_in(folder_, *entry);
    }
  }
  const auto [addition, time] = operation.judge_as_event(holders);
  operation.time = time;
  if (addition == Addition::Added) {
    Entry entry = operation.entry(EntryKind::Event, operation.version, operation.sealed_record);
    entry.events = operation.shared_events.empty() ? pack_events(event_id_of(operation), {})
                                                   : operation.shared_events;
    stamp_after_arrival(entry, operation);
    transaction.append(entry);
    file_event_id(database, entry);
    // One late event says nothing of the others of its time.
    if (!is_history) begin_its_series(database, operation, std::max(time, entry.recorded));
    note_missed_series(database, operation);
    if (!is_history && operation.is_own_type && !operation.accesses.empty()) {
      database.run("INSERT OR IGNORE INTO settings VALUES ('first live ' || ?, ?)",
                   operation.decision, time);
    }
  }
  additions.push_back(addition);
  return addition == Addition::Added || (addition == Addition::Duplicate && is_history);
}

void EmbeddedStore::note_added(const Operation& operation) {
  graphs_.add(operation.dated_edges());
  for (const KeyAccess& access : operation.accesses) {
    if (!access.adds) continue;
    Stripe& stripe = stripe_of(access.key);
    const std::lock_guard lock(stripe.mutex);
    const uint64_t committed = journal_.committed();
    const uint64_t epoch = journal_.epoch();
    stripe.catch_up(epoch, committed);
    CachedKey& cached = stripe.key(access.key);
    cached.add(operation.event(access));
    fold_if_due(cached, epoch);
  }
}

void EmbeddedStore::mark_arriving(std::span<const Operation> operations, bool are_arriving) {
  for (const Operation& operation : operations) {
    if (!operation.is_own_type) continue;
    Stripe& stripe = stripe_of(operation.event_key);
    const std::lock_guard lock(stripe.mutex);
    if (are_arriving)
      stripe.arriving_events.push_back(operation.event_key);
    else
      stripe.arriving_events.erase(std::ranges::find(stripe.arriving_events, operation.event_key));
  }
}

void EmbeddedStore::add_events(std::vector<Operation> operations, bool are_history, OnAdded done) {
  if (bulk_ != nullptr) return add_in_bulk(operations, done);
  struct Work {
    std::vector<Operation> operations;
    std::vector<Addition> additions;
  };
  const auto work = std::make_shared<Work>(Work{std::move(operations)});
  const auto apply = [this, work, are_history](LogTransaction& transaction) {
    journal_.backlog().follow(transaction.database);
    for (Operation& operation : work->operations) {
      if (insert_once(transaction, operation, are_history, work->additions))
        insert_events(transaction.database, folder_.vault(), operation);
    }
  };
  const auto finish = [this, work, are_history, done = std::move(done)](const Status& status) {
    if (status.ok() && (are_history || !decides_)) {
      outside_changes_.advance();
    } else if (status.ok()) {
      for (size_t i = 0; i < work->operations.size(); ++i) {
        if (work->additions[i] == Addition::Added) note_added(work->operations[i]);
      }
    }
    if (!are_history) mark_arriving(work->operations, false);
    done(status, std::move(work->additions));
  };
  if (!are_history) mark_arriving(work->operations, true);
  journal_.submit(journal_.epoch(), {apply, finish});
}

void EmbeddedStore::restore_events(std::span<const Operation> operations) {
  journal_.write_now([&](LogTransaction& transaction) {
    for (const Operation& operation : operations) {
      // The customer may have been erased since the entry was read.
      if (transaction.database.integer("SELECT erased FROM log WHERE seq = ?",
                                       operation.sequence) != 1)
        insert_events(transaction.database, folder_.vault(), operation);
    }
  });
}

std::optional<Entry> EmbeddedStore::last_scores(const Operation& operation) {
  const Pool<Database>::Loan database = readers_.borrow();
  const std::vector<int64_t> sequences = journal_.backlog().entries_with_scores(
      *database, scope_of_scores(operation.decision, operation.tenant), operation.customer);
  return latest_among(*database, sequences, operation, [&](const Entry& entry) {
    return entry.customer == operation.customer && entry.tenant == operation.tenant;
  });
}

void EmbeddedStore::record_shadow(Operation operation, Entry entry,
                                  std::function<void(const Status&)> done) {
  entry.stamp();
  auto apply = [this, operation = std::move(operation),
                entry = std::move(entry)](LogTransaction& transaction) mutable {
    if (find_with_id(transaction.database, journal_.backlog(), operation,
                     [](const Entry&) { return true; }))
      transaction.append(entry);
  };
  journal_.submit(journal_.epoch(), {std::move(apply), std::move(done)});
}

}  // namespace tael::decision
