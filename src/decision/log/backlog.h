#pragma once

#include <atomic>
#include <vector>

#include "base/function_ref.h"
#include "decision/log/posting_set.h"
#include "decision/log/writer.h"

namespace tael::decision {

// What the log's newest entries add to the indexes, held in memory until it is filed there.
//
// Keys are digests, so filing each decision as it commits would rewrite a page of every index for
// it. A pass in the order of the keys gives each page many postings at once. Nothing rests on
// memory: the entries after the setting `filed_through` hold all that the indexes may lack.
class Backlog {
 public:
  explicit Backlog(Database& database);

  // Any thread may search. Each search covers the index too, and must begin outside a transaction
  // or in the one that files, or it could miss what has just been filed.

  // In ascending order. Retention or a failed commit may have removed some of those entries.
  std::vector<int64_t> entries_with_id(Database& database, int64_t id_key) const;
  // Likewise, for the customer's latest entries that have scores.
  std::vector<int64_t> entries_with_scores(Database& database, std::string_view scope,
                                           std::string_view customer) const;
  // Those from that time on that are not filed yet. Search the tables after this, not before.
  std::vector<Posting> events_of(std::string_view key, int64_t from) const;

  // Forgets what another connection has filed, and may since have erased.
  void drop_filed(Database& database);

  // The rest is for one thread. It calls the first three in a transaction, and settle() after it.

  // Takes in the entries that are new, whoever wrote them.
  void follow(Database& database);
  // Files the pass's next postings. Once in a transaction, after follow().
  void file(Database& database, size_t count);
  // A key's events, which the caller files in its timeline. After follow().
  std::vector<Posting> take_events(std::string_view key);
  void settle(bool is_committed);

  size_t size() const { return postings_.size(); }
  // The indexes hold all of the entries up to this one.
  int64_t filed_through() const { return filed_through_; }
  int64_t followed_through() const { return progress_.followed_through; }

 private:
  struct Progress {
    int64_t followed_through = 0;
    int64_t pass_covers = 0;  // Once this pass ends, the entries up to here are filed.
    std::optional<Posting> filed_past;
  };

  void note_filed_through(int64_t sequence);

  PostingSet postings_;
  std::atomic<int64_t> filed_through_ = 0;

  Progress progress_;
  Progress committed_;
  std::vector<Posting> being_filed_;
  std::vector<Posting> taken_;
  int64_t declared_filed_ = 0;  // By the open transaction.
};

// Files all that the log held when it was called, in short transactions.
void file_backlog(Writer& writer, Backlog& backlog);

}  // namespace tael::decision
