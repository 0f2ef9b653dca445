#include "decision/log/entry.h"

#include "decision/features/frame.h"

namespace tael::decision {

Entry Entry::from(const Rows& rows) {
  const auto text = [&](int column) { return std::string(rows.bytes(column)); };
  return {.sequence = rows.integer(0),
          .kind = static_cast<EntryKind>(rows.integer(1)),
          .is_erased = rows.integer(2) != 0,
          .recorded = rows.integer(3),
          .time = rows.integer(4),
          .decision = text(5),
          .version = text(6),
          .tenant = text(7),
          .id_key = rows.integer(8),
          .answer_size = rows.integer(9),
          .customer = text(10),
          .request = text(11),
          .salt = text(12),
          .digest = text(13),
          .hash = text(14),
          .body = text(15),
          .events = text(16)};
}

std::optional<Entry> Entry::at(Database& database, int64_t sequence) {
  Rows rows = database.query("SELECT " TAEL_ENTRY_COLUMNS " FROM log WHERE seq = ?", sequence);
  return rows.next() ? std::optional(from(rows)) : std::nullopt;
}

void Entry::stamp() {
  recorded = wall_time();
  salt = random_bytes(kKeyBytes);
  digest = compute_digest().view();
}

Digest Entry::compute_digest() const {
  return sha256_of_parts({salt, Packed(time), Packed(answer_size), customer, request, body});
}

Digest Entry::compute_hash(std::string_view previous_hash) const {
  return sha256_of_parts({previous_hash, Packed(sequence), Packed(static_cast<int64_t>(kind)),
                          Packed(recorded), decision, version, tenant, Packed(id_key), digest});
}

int64_t id_key_of(const Vault& vault, std::string_view id) {
  return vault.digest({"id", id}).number();
}

std::string event_key_of(const Vault& vault, std::string_view decision, std::string_view event_type,
                         std::string_view tenant, std::string_view id) {
  return std::string(
      vault.digest({"event", decision, event_type, tenant, id}).view(Entry::kKeyBytes));
}

std::string customer_key_of(const Vault& vault, std::string_view customer) {
  return std::string(vault.digest({"customer", customer}).view(Entry::kKeyBytes));
}

}  // namespace tael::decision
