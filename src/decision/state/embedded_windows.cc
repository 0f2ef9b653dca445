// How the embedded store reads a key's events, and when it folds them into the key's timeline.

#include "decision/log/stored_timelines.h"
#include "decision/state/embedded_store.h"

namespace tael::decision {

std::optional<std::string> EmbeddedStore::page(std::string_view key, int64_t number) {
  return StoredTimelines(*readers_.borrow(), folder_.vault()).page(key, number);
}

int64_t EmbeddedStore::count_values(std::string_view key, TimeSpan span,
                                    std::span<const double> except) {
  return StoredTimelines(*readers_.borrow(), folder_.vault()).count_values(key, span, except);
}

bool EmbeddedStore::has_value(std::string_view key, TimeSpan span, double value,
                              std::span<const Position> except) {
  return StoredTimelines(*readers_.borrow(), folder_.vault()).has_value(key, span, value, except);
}

Timeline EmbeddedStore::read_key(Database& database, const std::string& key, int64_t from) {
  const Vault& vault = folder_.vault();
  const std::vector<Posting> unfiled = journal_.backlog().events_of(key, from);
  Timeline events = StoredTimelines(database, vault).read(key, from, *this);
  for (const Posting& posting : unfiled) events.add(event_in(vault, posting));
  return events;
}

void EmbeddedStore::load(Database& database, const KeyAccess& access, uint64_t changes,
                         CachedKey& cached) {
  if (cached.outside_changes == changes && cached.loaded_from <= *access.reads_from) return;
  // A little more than is asked for, or each request that came out of order would read it all
  // again.
  const int64_t from = *access.reads_from - access.span / 8;
  cached.unload();
  cached.events = read_key(database, access.key, from);
  for (const CachedKey::Pending& pending : cached.pending) cached.events.add(pending.event);
  cached.loaded_from = from;
  cached.outside_changes = changes;
  cached.unfolded = cached.events.events_added();
}

void EmbeddedStore::despite_lost_pages(FunctionRef<void()> work) {
  for (int tries_left = 8;; --tries_left) {
    try {
      return work();
    } catch (const PageGone&) {
      if (tries_left == 0) throw;
    }
  }
}

void EmbeddedStore::peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) {
  const Coverage coverage = known_coverage(operation, access).value_or(Coverage{operation.time});
  const Pool<Database>::Loan database = readers_.borrow();
  heed_outside_changes(*database, outside_changes_.read());
  despite_lost_pages([&] {
    Timeline events = read_key(*database, access.key, *access.reads_from);
    reader(events, coverage);
  });
}

// The caller holds the key's stripe.
void EmbeddedStore::fold_if_due(CachedKey& cached, uint64_t epoch) {
  // Each value that the index lacks costs a request one search of it.
  constexpr int64_t kMostUnindexed = 12;
  constexpr int64_t kMostPagesOpened = 4;
  const int64_t most =
      cached.events.indexes_values() ? kMostUnindexed : StoredTimelines::kRowsToFold;
  if (cached.folding != 0 ||
      (cached.unfolded < most && cached.events.pages_opened() < kMostPagesOpened))
    return;
  cached.unfolded = 0;
  auto fold = [this, key = cached.key, edges = cached.events.edges()](LogTransaction& transaction) {
    Backlog& backlog = journal_.backlog();
    backlog.follow(transaction.database);
    StoredTimelines(transaction.database, folder_.vault())
        .fold(key, backlog.take_events(key), edges);
  };
  cached.folding = journal_.submit(epoch, {std::move(fold), [](const Status&) {}});
}

// Requests wait for each of these commits, so they are short.
void EmbeddedStore::summarise() {
  constexpr int64_t kRowsInStep = 4096;
  const Pool<Database>::Loan reader = readers_.borrow();
  StoredTimelines finder(*reader, folder_.vault());
  std::vector<std::string> busy;
  for (std::optional<std::string> key = ""; (key = finder.next_busy_key(*key));)
    busy.push_back(*key);
  while (!busy.empty()) {
    journal_.write_now([&](LogTransaction& transaction) {
      StoredTimelines timelines(transaction.database, folder_.vault());
      for (int64_t rows = 0; rows < kRowsInStep && !busy.empty();) {
        const int64_t folded = timelines.fold(busy.back());
        if (folded == 0) busy.pop_back();
        rows += folded;
      }
    });
  }
}

// Each step reads and writes in one transaction, so an erasure comes wholly before it or after.
void EmbeddedStore::copy_timelines(const SeriesCopy& copy) {
  constexpr size_t kEventsInStep = 4096;
  std::vector<std::string> keys;
  {
    const Pool<Database>::Loan reader = readers_.borrow();
    StoredTimelines finder(*reader, folder_.vault());
    for (std::optional<std::string> key = ""; (key = finder.next_key(*key));) {
      if (series_in_key(*key) == copy.from) keys.push_back(*key);
    }
  }
  constexpr Position kStart{INT64_MIN, 0};
  Position from = kStart;
  const auto copy_some = [&](StoredTimelines& timelines, size_t& room) {
    std::vector<Event> events;
    bool has_more = false;
    timelines.load(keys.back()).scan(std::exchange(from, kStart), [&](const Event& event) {
      has_more = room == 0;
      if (has_more) from = event.position();
      if (has_more) return false;
      --room;
      if (copy.takes(static_cast<int64_t>(event.id)))
        events.emplace_back(event).expires += copy.longer_by / 1'000'000;
      return true;
    });
    timelines.add(window_key(keys.back(), copy.mask, copy.to, copy.kind), std::move(events));
    if (!has_more) keys.pop_back();
  };
  while (!keys.empty()) {
    journal_.write_now([&](LogTransaction& transaction) {
      StoredTimelines timelines(transaction.database, folder_.vault());
      for (size_t room = kEventsInStep; room > 0 && !keys.empty();) copy_some(timelines, room);
    });
  }
}

}  // namespace tael::decision
