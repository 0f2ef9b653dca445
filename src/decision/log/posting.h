#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/features/timeline.h"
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

// From the columns key, time, id, expires and customer.
Posting event_in_row(const Rows& rows);

// One tenant's customer 7 is not another's. A decision's name has no slash.
std::string scope_of_scores(std::string_view decision, std::string_view tenant);

// An event that the index has already keeps its value, and a customer keeps their later scores.
void file_posting(Database& database, const Posting& posting);

// The id under which the windows know an entry, and when that id may be used again, in seconds.
struct EventId {
  std::string key;
  int64_t expires = 0;
  // Where the windows are in a shared store: the time that it has for the event. The events are
  // then kept only to be given to it again, and are not filed.
  std::optional<int64_t> shared_time;
};

// What an entry adds to the windows, as its row of the log keeps it.
std::string pack_events(const EventId& id, std::span<const Posting> events);
// Nothing for an entry that was written in format 1, or is erased.
std::optional<EventId> event_id_in(const Entry& entry);
// The rest of what pack_events() was given.
std::vector<Posting> events_in(const Entry& entry);
// Notes the id of an event that needed no decision, unless a later event has it.
void file_event_id(Database& database, const Entry& entry);

// A customer as the rows of events name one. Nothing for none.
std::optional<int64_t> owner_of(std::string_view customer);

// Appends what the log's entries after `sequence`, up to `last`, add to the indexes. Returns the
// last one's number, or `sequence` if there is none.
int64_t read_postings_after(Database& database, int64_t sequence, std::vector<Posting>& postings,
                            int64_t last = INT64_MAX);

}  // namespace tael::decision
