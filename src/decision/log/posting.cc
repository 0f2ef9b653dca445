#include "decision/log/posting.h"

#include <tuple>
#include <utility>

#include "base/error.h"

namespace tael::decision {
namespace {

// `shared` has what the events have in common with their entry.
void unpack_events(std::string_view packed, const Posting& shared, std::vector<Posting>& postings) {
  const auto take = [&](size_t count) {
    check_model(count <= packed.size(), "the events of entry {} are damaged", shared.sequence);
    return std::exchange(packed, packed.substr(count)).substr(0, count);
  };
  while (!packed.empty()) {
    Posting& event = postings.emplace_back(shared);
    event.key = take(unpack(take(1)));
    event.id = unpack(take(8));
    event.expires = unpack(take(8));
    event.value = take(unpack(take(1)));
  }
}

}  // namespace

bool Posting::is_under_same_key(const Posting& other) const {
  return index == other.index && key == other.key && (index != Index::Ids || id == other.id);
}

bool Posting::operator<(const Posting& other) const {
  return std::tie(index, key, time, id, sequence) <
         std::tie(other.index, other.key, other.time, other.id, other.sequence);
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
      database.run("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?)", key, posting.time,
                   posting.id, posting.expires, posting.customer, Blob{posting.value});
      break;
    case Posting::Index::LastScores:
      database.run(
          "INSERT INTO last_scores VALUES (?1, ?2, ?3) "
          "ON CONFLICT DO UPDATE SET seq = ?3 WHERE seq < ?3",
          key, posting.value, posting.sequence);
      break;
  }
}

std::string pack_events(std::span<const Posting> events) {
  std::string packed;
  for (const Posting& event : events) {
    packed.append(1, static_cast<char>(event.key.size())).append(event.key);
    packed.append(Packed(event.id)).append(Packed(event.expires));
    packed.append(1, static_cast<char>(event.value.size())).append(event.value);
  }
  return packed;
}

int64_t read_postings_after(Database& database, int64_t sequence, std::vector<Posting>& postings) {
  Rows rows = database.query(
      "SELECT seq, kind, erased, id_key, time, customer, decision, has_scores, events, tenant "
      "FROM log WHERE seq > ? ORDER BY seq",
      sequence);
  while (rows.next()) {
    sequence = rows.integer(0);
    if (rows.integer(1) == static_cast<int64_t>(EntryKind::Note)) continue;
    postings.push_back({.index = Posting::Index::Ids, .id = rows.integer(3), .sequence = sequence});
    if (rows.integer(2) != 0) continue;
    const std::string_view customer = rows.bytes(5);
    Posting event{.time = rows.integer(4), .sequence = sequence};
    if (!customer.empty()) event.customer = unpack(customer);
    unpack_events(rows.bytes(8), event, postings);
    if (rows.integer(7) == 0 || customer.empty()) continue;
    postings.push_back({.index = Posting::Index::LastScores,
                        .key = std::string(customer),
                        .sequence = sequence,
                        .value = scope_of_scores(rows.bytes(6), rows.bytes(9))});
  }
  return sequence;
}

}  // namespace tael::decision
