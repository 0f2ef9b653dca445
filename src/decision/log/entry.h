#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "decision/crypto/vault.h"
#include "decision/log/database.h"

namespace tael::decision {

// The log stores these numbers.
enum class EntryKind : uint8_t {
  Decision = 0,
  Shadow = 1,  // What a version that does not answer would have said.
  Note = 2,    // A deployment, an erasure or an expiry. It names no person, and is never sealed.
  Event = 3,   // An event that needed no decision, or a row of history.
  Review = 4,  // These two follow a decision up: see follow_up.h.
  Outcome = 5,
};

// The columns that Entry::from reads.
#define TAEL_ENTRY_COLUMNS                                                                        \
  "seq, kind, erased, recorded, time, decision, version, tenant, id_key, answer_size, customer, " \
  "request, salt, digest, hash, body, events"

// A row of the log. docs/reference/decision-log.md gives the format.
struct Entry {
  static constexpr size_t kKeyBytes = 16;  // Of the digests of a customer, a request and a key.

  int64_t sequence = 0;
  EntryKind kind = EntryKind::Decision;
  bool is_erased = false;
  int64_t recorded = 0;  // By the clock.
  int64_t time = 0;      // Of the event.
  std::string decision;
  std::string version;
  std::string tenant;
  int64_t id_key = 0;
  int64_t answer_size = 0;
  std::string customer;  // Empty if the decision names none.
  std::string request;
  std::string salt;
  std::string digest;
  std::string hash;
  std::string body;          // Sealed.
  std::string events;        // What it added to the windows, as pack_events() gave it.
  bool is_unshared = false;  // When it is appended: a shared store has yet to be given it.

  static Entry from(const Rows& rows);
  static std::optional<Entry> at(Database& database, int64_t sequence);

  // Takes the time and a fresh salt, and sets the digest. The writer adds the rest.
  void stamp();
  Digest compute_digest() const;
  Digest compute_hash(std::string_view previous_hash) const;
  // Whether it is as it was written. One that is erased has nothing left to check.
  bool is_intact() const { return is_erased || compute_digest().view() == digest; }
  // Whether windows count it.
  bool is_event() const { return kind == EntryKind::Decision || kind == EntryKind::Event; }
  bool is_follow_up() const { return kind == EntryKind::Review || kind == EntryKind::Outcome; }
};

int64_t id_key_of(const Vault& vault, std::string_view id);
// Stands for an id among one tenant's events of one type. The requests' own type has no name here.
std::string event_key_of(const Vault& vault, std::string_view decision, std::string_view event_type,
                         std::string_view tenant, std::string_view id);
std::string customer_key_of(const Vault& vault, std::string_view customer);

}  // namespace tael::decision
