// The embedded store's part in reviews and outcomes.

#include <algorithm>

#include "base/error.h"
#include "decision/state/embedded_store.h"

namespace tael::decision {
namespace {

std::vector<Entry> live_entries_with_id(Database& database, const Backlog& backlog,
                                        int64_t id_key) {
  const int64_t expired = expired_through(database);
  std::vector<Entry> entries;
  for (const int64_t sequence : backlog.entries_with_id(database, id_key)) {
    std::optional<Entry> entry = Entry::at(database, sequence);
    if (!entry || entry->is_erased || entry->id_key != id_key || sequence <= expired) continue;
    if (!entry->is_intact())
      database.report_damage(fmt::format("entry {} is not as it was written", sequence));
    entries.push_back(std::move(*entry));
  }
  return entries;
}

// Writers take turns, in whatever process, so what this finds still holds when it commits.
void append_once(LogTransaction& transaction, Backlog& backlog, FollowUp& follow_up) {
  Entry& entry = follow_up.entry;
  backlog.follow(transaction.database);
  bool has_decision = follow_up.decided_at == 0;
  for (Entry& other : live_entries_with_id(transaction.database, backlog, entry.id_key)) {
    has_decision |= other.sequence == follow_up.decided_at;
    if (other.kind == entry.kind && are_of_one_case(other, entry))
      follow_up.standing = std::move(other);
  }
  const std::optional<Entry>& earlier = follow_up.standing;
  if (!has_decision) {
    follow_up.result = FollowUp::Result::Erased;
  } else if (earlier && earlier->request == entry.request) {
    follow_up.result = FollowUp::Result::Duplicate;
  } else if (earlier && earlier->sequence != follow_up.replaces) {
    follow_up.result = FollowUp::Result::Conflict;
  } else if (follow_up.result != FollowUp::Result::Conflict) {
    entry.stamp();
    transaction.append(entry);
    follow_up.standing = entry;
  }
}

}  // namespace

std::vector<Entry> EmbeddedStore::entries_with_id(int64_t id_key) {
  return live_entries_with_id(*readers_.borrow(), journal_.backlog(), id_key);
}

void EmbeddedStore::record_follow_ups(std::vector<FollowUp> follow_ups, OnFollowedUp done) {
  const auto all = std::make_shared<std::vector<FollowUp>>(std::move(follow_ups));
  const auto apply = [this, all](LogTransaction& transaction) {
    for (FollowUp& follow_up : *all) append_once(transaction, journal_.backlog(), follow_up);
  };
  journal_.submit(journal_.epoch(), {apply, [all, done = std::move(done)](const Status& status) {
                                       done(status, std::move(*all));
                                     }});
}

}  // namespace tael::decision
