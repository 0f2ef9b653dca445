#include "decision/log/posting.h"

#include <tuple>
#include <utility>

#include "base/error.h"

namespace tael::decision {
namespace {

// A value of this length or more has this byte, and then its length in eight.
constexpr int64_t kLongValue = 255;

// `shared` has what the events have in common with their entry. False if the bytes are damaged.
// The entry's id is packed as an event with no key, which comes first.
bool unpack_events(std::string_view packed, const Posting& shared, std::vector<Posting>& postings) {
  bool is_whole = true;
  const auto take = [&](size_t count) {
    is_whole &= count <= packed.size();
    return std::exchange(packed, packed.substr(std::min(count, packed.size()))).substr(0, count);
  };
  while (!packed.empty()) {
    Posting& event = postings.emplace_back(shared);
    event.key = take(unpack(take(1)));
    event.id = unpack(take(8));
    event.expires = unpack(take(8));
    const int64_t size = unpack(take(1));
    event.value = take(size == kLongValue ? unpack(take(8)) : size);
  }
  return is_whole;
}

}  // namespace

bool Posting::is_under_same_key(const Posting& other) const {
  return index == other.index && key == other.key && (index != Index::Ids || id == other.id);
}

bool Posting::operator<(const Posting& other) const {
  return std::tie(index, key, time, id, sequence) <
         std::tie(other.index, other.key, other.time, other.id, other.sequence);
}

Posting event_in_row(const Rows& rows) {
  return {.key = std::string(rows.bytes(0)),
          .time = rows.integer(1),
          .id = rows.integer(2),
          .expires = rows.integer(3),
          .customer = rows.is_null(4) ? std::nullopt : std::optional(rows.integer(4))};
}

std::string scope_of_scores(std::string_view decision, std::string_view tenant) {
  return fmt::format("{}/{}", decision, tenant);
}

void file_posting(Database& database, const Posting& posting) {
  const Blob key{posting.key};
  switch (posting.index) {
    case Posting::Index::Ids:
      database.run("INSERT OR IGNORE INTO ids VALUES (?, ?)", posting.id, posting.sequence);
      break;
    case Posting::Index::Events:
      database.run(
          "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
          "ON CONFLICT DO UPDATE SET expires = ?4 WHERE expires < ?4",
          key, posting.time, posting.id, posting.expires, posting.customer, Blob{posting.value});
      break;
    case Posting::Index::LastScores:
      database.run(
          "INSERT INTO last_scores VALUES (?1, ?2, ?3) "
          "ON CONFLICT DO UPDATE SET seq = ?3 WHERE seq < ?3",
          key, posting.value, posting.sequence);
      break;
  }
}

std::string pack_events(const EventId& id, std::span<const Posting> events) {
  std::string packed;
  const auto pack = [&](const Posting& event) {
    packed.append(1, static_cast<char>(event.key.size())).append(event.key);
    packed.append(Packed(event.id)).append(Packed(event.expires));
    packed += static_cast<char>(std::min(std::ssize(event.value), kLongValue));
    if (std::ssize(event.value) >= kLongValue) packed += Packed(std::ssize(event.value));
    packed += event.value;
  };
  // Zero is for no time, and so the others are kept as twice themselves and one.
  pack(
      {.id = id.shared_time ? 2 * *id.shared_time + 1 : 0, .expires = id.expires, .value = id.key});
  for (const Posting& event : events) pack(event);
  return packed;
}

std::optional<EventId> event_id_in(const Entry& entry) {
  std::vector<Posting> events;
  if (entry.is_erased || !unpack_events(entry.events, {}, events) || events.empty() ||
      !events[0].key.empty())
    return std::nullopt;
  const Posting& id = events[0];
  return EventId{id.value, id.expires, id.id == 0 ? std::nullopt : std::optional(id.id >> 1)};
}

std::vector<Posting> events_in(const Entry& entry) {
  std::vector<Posting> events;
  if (entry.is_erased) return events;
  unpack_events(entry.events, {.time = entry.time, .customer = owner_of(entry.customer)}, events);
  std::erase_if(events, [](const Posting& event) { return event.key.empty(); });
  return events;
}

void file_event_id(Database& database, const Entry& entry) {
  const std::optional<EventId> id = event_id_in(entry);
  if (!id) return;
  database.run(
      "INSERT INTO event_ids VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE "
      "SET time = ?2, expires = ?3, customer = ?4, request = ?5 WHERE expires <= ?3",
      Blob{id->key}, entry.time, id->expires, owner_of(entry.customer), Blob{entry.request});
}

std::optional<int64_t> owner_of(std::string_view customer) {
  return customer.empty() ? std::nullopt : std::optional(unpack(customer));
}

int64_t read_postings_after(Database& database, int64_t sequence, std::vector<Posting>& postings,
                            int64_t last) {
  Rows rows = database.query(
      "SELECT seq, kind, erased, id_key, time, customer, decision, has_scores, events, tenant "
      "FROM log WHERE seq > ? AND seq <= ? ORDER BY seq",
      sequence, last);
  while (rows.next()) {
    sequence = rows.integer(0);
    // An event that needs no decision is filed as it is written.
    const auto kind = static_cast<EntryKind>(rows.integer(1));
    if (kind == EntryKind::Note || kind == EntryKind::Event) continue;
    postings.push_back({.index = Posting::Index::Ids, .id = rows.integer(3), .sequence = sequence});
    if (rows.integer(2) != 0) continue;
    const std::string_view customer = rows.bytes(5);
    const Posting event{
        .time = rows.integer(4), .sequence = sequence, .customer = owner_of(customer)};
    const auto first = std::ssize(postings);
    if (!unpack_events(rows.bytes(8), event, postings))
      database.report_damage(fmt::format("the events of entry {} are cut short", sequence));
    if (first < std::ssize(postings) && postings[first].key.empty()) {
      const bool is_shared = postings[first].id != 0;
      postings.erase(postings.begin() + first,
                     is_shared ? postings.end() : postings.begin() + first + 1);
    }
    if (rows.integer(7) == 0 || customer.empty()) continue;
    postings.push_back({.index = Posting::Index::LastScores,
                        .key = std::string(customer),
                        .sequence = sequence,
                        .value = scope_of_scores(rows.bytes(6), rows.bytes(9))});
  }
  return sequence;
}

}  // namespace tael::decision
