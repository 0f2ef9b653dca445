#include "decision/log/backlog.h"

#include <algorithm>

namespace tael::decision {
namespace {

std::vector<int64_t> merge_sequences(const std::vector<Posting>& unfiled, Rows filed) {
  std::vector<int64_t> sequences;
  for (const Posting& posting : unfiled) sequences.push_back(posting.sequence);
  while (filed.next()) sequences.push_back(filed.integer(0));
  std::ranges::sort(sequences);
  sequences.erase(std::unique(sequences.begin(), sequences.end()), sequences.end());
  return sequences;
}

}  // namespace

Backlog::Backlog(Database& database) {
  follow(database);
  settle(true);
}

std::vector<int64_t> Backlog::entries_with_id(Database& database, int64_t id_key) const {
  const std::vector<Posting> unfiled = postings_.find({.index = Posting::Index::Ids, .id = id_key});
  return merge_sequences(unfiled, database.query("SELECT seq FROM ids WHERE id_key = ?", id_key));
}

std::vector<int64_t> Backlog::entries_with_scores(Database& database, std::string_view scope,
                                                  std::string_view customer) const {
  std::vector<Posting> unfiled =
      postings_.find({.index = Posting::Index::LastScores, .key = std::string(customer)});
  std::erase_if(unfiled, [&](const Posting& posting) { return posting.value != scope; });
  return merge_sequences(
      unfiled, database.query("SELECT seq FROM last_scores WHERE customer = ? AND scope = ?",
                              Blob{customer}, scope));
}

std::vector<Posting> Backlog::events_of(std::string_view key, int64_t from) const {
  return postings_.find({.key = std::string(key), .time = from, .id = INT64_MIN});
}

std::vector<Posting> Backlog::take_events(std::string_view key) {
  std::vector<Posting> events = events_of(key, INT64_MIN);
  taken_.insert(taken_.end(), events.begin(), events.end());
  return events;
}

void Backlog::drop_filed(Database& database) {
  const int64_t through = decision::filed_through(database);
  if (through <= filed_through_) return;
  postings_.erase_of_entries(0, through);
  note_filed_through(through);
}

void Backlog::note_filed_through(int64_t sequence) {
  int64_t known = filed_through_;
  while (known < sequence && !filed_through_.compare_exchange_weak(known, sequence)) continue;
}

void Backlog::follow(Database& database) {
  drop_filed(database);
  std::vector<Posting> arrived;
  progress_.followed_through = read_postings_after(
      database, std::max(progress_.followed_through, filed_through_.load()), arrived);
  for (Posting& posting : arrived) postings_.insert(std::move(posting));
}

void Backlog::file(Database& database, size_t count) {
  if (!progress_.filed_past) progress_.pass_covers = progress_.followed_through;
  being_filed_ = postings_.after(progress_.filed_past, count + 1);
  const bool ends_pass = being_filed_.size() <= count;
  if (!ends_pass) being_filed_.pop_back();

  for (const Posting& posting : being_filed_) file_posting(database, posting);
  progress_.filed_past = ends_pass ? std::nullopt : std::optional(being_filed_.back());
  if (!ends_pass || progress_.pass_covers <= filed_through_) return;
  declared_filed_ = progress_.pass_covers;
  write_setting(database, "filed_through", std::to_string(declared_filed_));
}

void Backlog::settle(bool is_committed) {
  if (is_committed) {
    committed_ = progress_;
    for (const Posting& posting : being_filed_) postings_.erase(posting);
    for (const Posting& posting : taken_) postings_.erase(posting);
    note_filed_through(declared_filed_);
  } else {
    progress_ = committed_;
    postings_.erase_of_entries(committed_.followed_through + 1, INT64_MAX);
  }
  being_filed_.clear();
  taken_.clear();
  declared_filed_ = 0;
}

void file_backlog(Writer& writer, Backlog& backlog) {
  constexpr size_t kPostingsInStep = 1000;
  const int64_t last = last_sequence(writer.database());
  try {
    while (backlog.filed_through() < last) {
      writer.transact([&](LogTransaction& transaction) {
        backlog.follow(transaction.database);
        backlog.file(transaction.database, kPostingsInStep);
      });
      backlog.settle(true);
    }
  } catch (...) {
    backlog.settle(false);
    throw;
  }
}

}  // namespace tael::decision
