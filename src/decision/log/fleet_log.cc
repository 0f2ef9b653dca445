#include "decision/log/fleet_log.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/module.h"
#include "decision/log/posting.h"

namespace tael::decision {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFleetLogFormat = 1;

// The lock keeps replicas that start together from making the tables together.
constexpr const char* kFleetSchema = R"(
SELECT pg_advisory_xact_lock(1952539884);
CREATE SCHEMA IF NOT EXISTS tael;
CREATE TABLE IF NOT EXISTS tael.format (version bigint PRIMARY KEY, key text NOT NULL);
CREATE TABLE IF NOT EXISTS tael.logs (
  log text PRIMARY KEY, machine text, shipped_at timestamptz, retention interval,
  start bigint NOT NULL, start_hash bytea NOT NULL, through bigint NOT NULL, head bytea NOT NULL);
CREATE TABLE IF NOT EXISTS tael.entries (
  log text, seq bigint, kind smallint NOT NULL, erased boolean NOT NULL,
  recorded timestamptz NOT NULL, time timestamptz NOT NULL, decision text, version text, tenant text,
  id text, outcome text, scores jsonb, reasons jsonb, record jsonb,
  id_key bigint NOT NULL, answer_size bigint NOT NULL, customer bytea, request bytea, salt bytea,
  digest bytea, hash bytea, body bytea, events bytea, repeat_key bytea,
  erased_here boolean NOT NULL DEFAULT false, PRIMARY KEY (log, seq));
CREATE INDEX IF NOT EXISTS entries_by_id ON tael.entries (id_key);
CREATE INDEX IF NOT EXISTS entries_by_version ON tael.entries (version);
CREATE INDEX IF NOT EXISTS entries_by_customer ON tael.entries (customer) WHERE customer <> '';
CREATE INDEX IF NOT EXISTS entries_by_time ON tael.entries USING brin (recorded, time);
CREATE TABLE IF NOT EXISTS tael.versions (
  version text, name bytea, start bigint, bytes bytea NOT NULL, PRIMARY KEY (version, name, start));
CREATE TABLE IF NOT EXISTS tael.settings (
  log text, name text, value bytea NOT NULL, PRIMARY KEY (log, name));
CREATE OR REPLACE VIEW tael.once AS SELECT * FROM tael.entries e WHERE NOT EXISTS (
  SELECT FROM tael.entries earlier WHERE earlier.id_key = e.id_key
  AND earlier.repeat_key = e.repeat_key AND earlier.log < e.log);
CREATE OR REPLACE VIEW tael.decisions AS
  SELECT id, time, decision, version, tenant, outcome, scores, reasons, record, recorded, id_key, log, seq
  FROM tael.once WHERE kind = 0 AND NOT erased;
CREATE OR REPLACE VIEW tael.shadows AS
  SELECT id, time, decision, version, tenant, outcome, scores, reasons, record, recorded, id_key, log, seq
  FROM tael.once WHERE kind = 1 AND NOT erased;
CREATE OR REPLACE VIEW tael.notes AS SELECT recorded, record, log, seq FROM tael.entries WHERE kind = 2;
CREATE OR REPLACE VIEW tael.events AS SELECT id, time, decision, tenant, record, recorded, log, seq
  FROM tael.once WHERE kind = 3 AND NOT erased;
CREATE OR REPLACE VIEW tael.reviews AS
  SELECT id, time, decision, tenant, outcome, record, recorded, id_key, log, seq
  FROM tael.once WHERE kind = 4 AND NOT erased;
CREATE OR REPLACE VIEW tael.outcomes AS SELECT id, time, decision, tenant, record, recorded, id_key, log, seq
  FROM tael.once WHERE kind = 5 AND NOT erased;
)";

ShippedLog shipped_log_in(const PostgresRows& rows, int row) {
  return {rows.text(row, 0), rows.integer(row, 1), rows.text(row, 2), rows.integer(row, 3),
          rows.text(row, 4)};
}

}  // namespace

// A timestamptz goes over the wire as microseconds since 2000, which entry_in() corrects.
const std::string FleetLog::kEntryColumns =
    "seq, kind::bigint, erased, recorded, time, decision, version, tenant, id_key, answer_size, "
    "customer, request, salt, digest, hash, body, events";

Entry FleetLog::entry_in(const PostgresRows& rows, int row) {
  constexpr int64_t kYear2000 = 946'684'800'000'000;
  const auto text = [&](int column) { return rows.text(row, column); };
  return {.sequence = rows.integer(row, 0),
          .kind = static_cast<EntryKind>(rows.integer(row, 1)),
          .is_erased = rows.integer(row, 2) != 0,
          .recorded = rows.integer(row, 3) + kYear2000,
          .time = rows.integer(row, 4) + kYear2000,
          .decision = text(5),
          .version = text(6),
          .tenant = text(7),
          .id_key = rows.integer(row, 8),
          .answer_size = rows.integer(row, 9),
          .customer = text(10),
          .request = text(11),
          .salt = text(12),
          .digest = text(13),
          .hash = text(14),
          .body = text(15),
          .events = text(16)};
}

FleetLog::FleetLog(const std::string& url, const Vault* creates_for)
    : address_(load_module<Postgres>().address(url)),
      database_(load_module<Postgres>().connect(url)) {
  if (database_->query("SELECT to_regclass('tael.format') IS NULL")->integer(0, 0) != 0) {
    if (creates_for == nullptr)
      fail(ErrorCode::NotFound, "no log has been shipped to PostgreSQL at {}", address_);
    const std::string encoding = database_->query("SHOW server_encoding")->text(0, 0);
    if (encoding != "UTF8") {
      fail(ErrorCode::Unsupported, "PostgreSQL at {} has the encoding {}, and a log needs UTF8",
           address_, encoding);
    }
    database_->run_script(std::string("BEGIN;") + kFleetSchema);
    database_->query("INSERT INTO tael.format VALUES ($1, $2) ON CONFLICT DO NOTHING",
                     kFleetLogFormat, creates_for->fingerprint());
    database_->run_script("COMMIT");
  }
  const auto format = database_->query("SELECT max(version), max(key) FROM tael.format");
  if (format->integer(0, 0) > kFleetLogFormat) {
    fail(ErrorCode::Unsupported,
         "the log at {} has format {}, and this Tael reads up to {}: upgrade Tael", address_,
         format->integer(0, 0), kFleetLogFormat);
  }
  key_ = format->text(0, 1);
}

void FleetLog::require_key(const Vault& vault) const {
  vault.require_key_of(key_, "the log at " + address_, "database");
}

std::vector<ShippedLog> FleetLog::logs() const {
  const auto rows =
      database_->query(fmt::format("SELECT {} FROM tael.logs ORDER BY log", kLogColumns));
  std::vector<ShippedLog> found;
  for (int row = 0; row < rows->size(); ++row) found.push_back(shipped_log_in(*rows, row));
  return found;
}

std::optional<ShippedLog> FleetLog::lock(const std::string& log) const {
  const auto rows = database_->query(
      fmt::format("SELECT {} FROM tael.logs WHERE log = $1 FOR UPDATE", kLogColumns), log);
  return rows->size() > 0 ? std::optional(shipped_log_in(*rows, 0)) : std::nullopt;
}

std::optional<std::string> FleetLog::setting(const std::string& log, std::string_view name) const {
  const auto rows =
      database_->query("SELECT value FROM tael.settings WHERE log = $1 AND name = $2", log, name);
  return rows->size() > 0 ? std::optional(rows->text(0, 0)) : std::nullopt;
}

void FleetLog::write_copy(const std::string& version, const std::string& folder) const {
  const auto files = database_->query(
      "SELECT name, bytes FROM tael.versions WHERE version = $1 ORDER BY name, start", version);
  for (int row = 0; row < files->size();) {
    const std::string_view stored_name = files->bytes(row, 0);
    const fs::path name = fs::path(stored_name).lexically_normal();
    check_model(name.is_relative() && name.has_filename() && *name.begin() != "..",
                "the copy of the version {} at {} was altered", version, address_);
    fs::create_directories((folder / name).parent_path());
    OutputFile file(folder / name);
    for (; row < files->size() && files->bytes(row, 0) == stored_name; ++row)
      file.write(files->bytes(row, 1));
    file.commit();
  }
}

std::string repeat_key_of(const Vault& vault, const Entry& entry, std::string_view json) {
  if (entry.is_erased || entry.kind == EntryKind::Note) return {};
  const std::optional<EventId> id =
      entry.kind == EntryKind::Event ? event_id_in(entry) : std::nullopt;
  const std::string what = id ? id->key : std::string(json.substr(0, entry.answer_size));
  return std::string(vault
                         .digest({"repeat", Packed(static_cast<int64_t>(entry.kind)),
                                  entry.decision, entry.tenant, Packed(entry.time), what})
                         .view(Entry::kKeyBytes));
}

ScratchFolder::ScratchFolder() : path_(fs::temp_directory_path() / "tael-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail_from_errno("make", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code left_to_the_system;
  fs::remove_all(path_, left_to_the_system);
}

}  // namespace tael::decision
