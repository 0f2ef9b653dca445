#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/log/entry.h"

namespace tael::decision {

// A row of one of the indexes: the tables that are searched by an id, a key or a customer.
struct Posting {
  enum class Index : uint8_t { Ids, Events, LastScores };
  static constexpr int kIndexes = 3;

  // The fields that each index does not use stay empty.
  Index index = Index::Events;
  std::string key;       // Of a window, or of a customer.
  int64_t time = 0;      // Of an event.
  int64_t id = 0;        // Of an event, or an entry's id_key.
  int64_t sequence = 0;  // Of the entry that it comes from.
  int64_t expires = 0;   // In seconds.
  std::optional<int64_t> customer;
  std::string value;  // An event's, sealed, or the scope of the scores.

  bool is_under_same_key(const Posting& other) const;
  // The order in which the database keeps them.
  bool operator<(const Posting& other) const;
};

// One tenant's customer 7 is not another's. A decision's name has no slash.
std::string scope_of_scores(std::string_view decision, std::string_view tenant);

// Does nothing if the index has it already, or has later scores.
void file_posting(Database& database, const Posting& posting);

// A decision's events, as its row of the log keeps them.
std::string pack_events(std::span<const Posting> events);

// Appends what the log's entries after `sequence` add to the indexes. Returns the last one's
// number, or `sequence` if there is none.
int64_t read_postings_after(Database& database, int64_t sequence, std::vector<Posting>& postings);

}  // namespace tael::decision
