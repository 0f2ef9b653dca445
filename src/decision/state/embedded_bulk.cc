// Loading much history into a state folder that no server is using.
//
// Keys are digests, so each small commit would rewrite a page of the indexes for nearly every event
// in it. Here a round of many rows is one transaction. Its entries are appended as they come, and
// its events wait in memory, to be filed in the order of their keys. So each page is written once.

#include <algorithm>
#include <cstring>
#include <deque>

#include "base/arithmetic.h"
#include "decision/log/stored_timelines.h"
#include "decision/state/embedded_store.h"
#include "decision/state/stored_edges.h"

namespace tael::decision {

class EmbeddedStore::BulkLoad {
 public:
  BulkLoad(EmbeddedStore& store, Database& database)
      : store_(store), database_(database), vault_(store.folder_.vault()) {
    transaction_.emplace(database);
    store.bulk_ = this;
  }
  ~BulkLoad() { store_.bulk_ = nullptr; }
  BulkLoad(const BulkLoad&) = delete;
  BulkLoad& operator=(const BulkLoad&) = delete;

  std::vector<Addition> add(std::span<Operation> operations) {
    std::vector<Addition> additions;
    for (Operation& operation : operations) {
      if (store_.insert_once(*transaction_, operation, true, additions)) put_off(operation);
    }
    // A server that has started is waiting for the transaction to end.
    if (waiting_.size() >= kMostEvents || rows_.size() >= kMostRows ||
        store_.folder_.has_a_decider()) {
      file_events();
      database_.run("COMMIT");
      store_.outside_changes_.advance();
      const ExclusiveTurn after_others(store_.folder_);
      database_.run("BEGIN IMMEDIATE");
      transaction_.emplace(database_);
    }
    return additions;
  }

  void file_events() {
    std::ranges::sort(waiting_, [&](const Waiting& a, const Waiting& b) {
      const int order = std::memcmp(a.entity.data(), b.entity.data(), a.entity.size());
      if (order != 0) return order < 0;
      return a.series != b.series ? series_[a.series].suffix < series_[b.series].suffix
                                  : a.row < b.row;
    });
    StoredTimelines timelines(database_, vault_);
    for (auto first = waiting_.begin(), end = first; first != waiting_.end(); first = end) {
      const WaitingSeries& series = series_[first->series];
      const std::string key =
          std::string(first->entity.data(), first->entity.size()) + series.suffix;
      const bool keeps_order = kind_in_key(key).holds == SummaryKind::Ends;
      std::vector<Event> events;
      for (; end != waiting_.end() && end->entity == first->entity && end->series == first->series;
           ++end) {
        const Row& row = rows_[end->row];
        events.push_back({row.position.first, row.position.second, end->value,
                          end->text == 0 ? "" : texts_[end->text - 1], keeps_order ? row.order : 0,
                          row.expires + series.seconds, row.customer});
      }
      timelines.add(key, std::move(events));
    }
    waiting_.clear();
    rows_.clear();
    texts_.clear();
  }

 private:
  // These two keep a round within about 350 MB, and its ids within SQLite's cache.
  static constexpr size_t kMostEvents = 8 << 20;
  static constexpr size_t kMostRows = 1 << 20;

  struct Row {
    Position position;
    int64_t order = 0;
    int64_t expires = 0;  // In a window of no length.
    std::optional<int64_t> customer;
  };
  struct WaitingSeries {
    std::string suffix;  // Of its keys.
    int64_t seconds = 0;
  };
  struct Waiting {
    std::array<char, kKeyDigestBytes> entity{};
    uint32_t series = 0;
    uint32_t row = 0;
    uint32_t text = 0;  // One more than its place, or 0.
    double value = 0;
  };

  void put_off(const Operation& operation) {
    for (const Posting& edge : edge_postings(vault_, operation)) file_posting(database_, edge);
    for (const KeyAccess& access : operation.accesses) {
      if (!access.adds) continue;
      const std::string_view suffix = std::string_view(access.key).substr(kKeyDigestBytes);
      const size_t series =
          std::ranges::find(series_, suffix, &WaitingSeries::suffix) - series_.begin();
      if (series == series_.size())
        series_.push_back({std::string(suffix), ceil_div(access.span, 1'000'000)});
      Waiting& event = waiting_.emplace_back(Waiting{.series = static_cast<uint32_t>(series),
                                                     .row = static_cast<uint32_t>(rows_.size()),
                                                     .value = *access.adds});
      access.key.copy(event.entity.data(), event.entity.size());
      if (access.adds_text.empty()) continue;
      texts_.push_back(access.adds_text);
      event.text = texts_.size();
    }
    rows_.push_back(
        {operation.position(), operation.order, operation.expiry(0), owner_of(operation.customer)});
  }

  EmbeddedStore& store_;
  Database& database_;
  const Vault& vault_;
  std::optional<LogTransaction> transaction_;
  std::vector<WaitingSeries> series_;
  std::deque<Row> rows_;
  std::deque<Waiting> waiting_;
  std::vector<std::string> texts_;
};

void EmbeddedStore::in_bulk(FunctionRef<void()> load) {
  Writer writer(folder_);
  writer.database().run_script("PRAGMA cache_size = -98304");
  writer.transact([&](LogTransaction& transaction) {
    BulkLoad bulk(*this, transaction.database);
    load();
    bulk.file_events();
  });
  outside_changes_.advance();
  writer.database().empty_write_ahead_log();
}

void EmbeddedStore::add_in_bulk(std::span<Operation> operations, const OnAdded& done) {
  done({}, bulk_->add(operations));
}

}  // namespace tael::decision
