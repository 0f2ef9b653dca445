// Ships a log to a fleet's database. The position moves in the transaction that adds the entries,
// so each arrives exactly once, whatever fails.

#include <array>
#include <filesystem>
#include <set>

#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/hex.h"
#include "decision/log/list_revisions.h"
#include "decision/rules/value.h"
#include "decision/shipping/fleet_upkeep.h"
#include "decision/shipping/sink.h"

namespace tael::decision {
namespace {

void write_row(const std::string& log, const ShippedEntry& shipped, CopyWriter& rows) {
  const Entry& entry = shipped.entry;
  rows.text(log).integer(entry.sequence).integer(static_cast<int64_t>(entry.kind));
  rows.integer(entry.is_erased ? 1 : 0);
  rows.text(format_timestamp(entry.recorded)).text(format_timestamp(entry.time));
  rows.text(entry.decision).text(entry.version).text(entry.tenant).text(shipped.id);
  rows.text(shipped.outcome).json(shipped.scores).json(shipped.reasons).json(shipped.record);
  rows.integer(entry.id_key).integer(entry.answer_size);
  // An erased entry keeps its length in a state folder, and need not here.
  const auto unless_erased = [&](const std::string& bytes) {
    return entry.is_erased ? std::string_view() : bytes;
  };
  rows.bytes(unless_erased(entry.customer)).bytes(unless_erased(entry.request));
  rows.bytes(unless_erased(entry.salt)).bytes(entry.digest).bytes(entry.hash);
  rows.bytes(unless_erased(entry.body)).bytes(unless_erased(entry.events));
  (shipped.repeat_key.empty() ? rows.null() : rows.bytes(shipped.repeat_key)).end_row();
}

constexpr const char* kCopyEntries =
    "COPY tael.entries (log, seq, kind, erased, recorded, time, decision, version, tenant, id, "
    "outcome, "
    "scores, reasons, record, id_key, answer_size, customer, request, salt, digest, hash, body, "
    "events, "
    "repeat_key) FROM STDIN";

class PostgresSink final : public Sink {
 public:
  PostgresSink(const SinkOptions& options, const StateFolder& folder, std::string log)
      : folder_(folder),
        own_(folder.connect()),
        fleet_(options.target, &folder.vault()),
        database_(fleet_.database()),
        root_(std::move(log)),
        retention_(options.retention),
        is_server_(options.is_server) {
    fleet_.require_key(folder.vault());
  }

  Pace pace() const override { return {.knows_position = true}; }

  // A state folder that was restored from a backup goes on from an earlier entry, with other
  // records than it had. Both continuations are true, so the new one becomes a branch: a log of its
  // own, which starts where they part. The branches of a folder have ids that begin with the
  // folder's.
  int64_t position(int64_t /*noted*/) override {
    log_ = {.id = root_};
    is_branching_ = false;
    for (const ShippedLog& each : fleet_.logs()) {
      if (!each.id.starts_with(root_)) continue;
      const int64_t common = last_in_common(each);
      if (common < log_.through || (common == log_.through && common < each.through && common > 0))
        continue;
      log_ = {.id = each.id, .through = common};
      is_branching_ = common < each.through;
    }
    if (!is_branching_) keep_up_row();
    return log_.through;
  }

  void ship(std::span<const ShippedEntry> entries) override {
    const Entry& first = entries.front().entry;
    if (std::exchange(is_branching_, false))
      log_.id = root_ + "-" + to_hex(first.hash.substr(0, 4));
    if (first.sequence > log_.through + 1) expire_shipped_log(fleet_, log_.id, log_.through);
    database_.run_script("BEGIN");
    begin_at(first.sequence - 1);
    CopyWriter rows;
    std::set<std::string> versions;
    for (const ShippedEntry& each : entries) {
      write_row(log_.id, each, rows);
      if (!each.entry.version.empty()) versions.insert(each.entry.version);
    }
    database_.copy(kCopyEntries, rows.rows());
    for (const std::string& version : versions) ship_version(version);
    bool has_new_lists = !std::exchange(has_shipped_lists_, true);
    for (const ShippedEntry& each : entries) {
      if (each.entry.kind == EntryKind::Note) has_new_lists |= heed_note(each.record) == "lists";
    }
    if (has_new_lists) ship_lists();
    const Entry& last = entries.back().entry;
    database_.query(
        "UPDATE tael.logs SET through = $2, head = $3, shipped_at = now() WHERE log = $1", log_.id,
        last.sequence, as_bytea(last.hash));
    database_.run_script("COMMIT");
    log_.through = last.sequence;
    if (std::exchange(needs_keeping_up_, false)) keep_up_row();
  }

  void expire(int64_t now) override { apply_retentions(fleet_, now); }

 private:
  // Empty if the folder no longer has it.
  std::string own_hash(int64_t sequence) const {
    if (sequence == expired_through(*own_))
      return from_hex(read_setting(*own_, "expired_hash").value_or("")).value_or("");
    Rows rows = own_->query("SELECT hash FROM log WHERE seq = ?", sequence);
    return rows.next() ? std::string(rows.bytes(0)) : "";
  }

  // -1 for a branch that this folder has no part in.
  int64_t last_in_common(const ShippedLog& log) const {
    const int64_t expired = expired_through(*own_);
    if (log.through < expired || own_hash(log.through) == log.head) return log.through;
    const auto is_common = [&](int64_t sequence) {
      return database_
                 .query("SELECT FROM tael.entries WHERE log = $1 AND seq = $2 AND hash = $3",
                        log.id, sequence, as_bytea(own_hash(sequence)))
                 ->size() > 0;
    };
    // A hash covers all the entries before it, so the common ones come first.
    int64_t common = std::min(std::max(log.start, expired), last_sequence(*own_));
    for (int64_t other = log.through; other - common > 1;) {
      const int64_t middle = common + (other - common) / 2;
      (is_common(middle) ? common : other) = middle;
    }
    return log.id != root_ && common <= log.start ? -1 : common;
  }

  // Locks the log's row, and makes sure that it ends just where the batch begins.
  void begin_at(int64_t sequence) {
    const std::optional<ShippedLog> log = fleet_.lock(log_.id);
    if (log && log->through != log_.through)
      fail(ErrorCode::Unavailable, "another process has shipped this log meanwhile");
    if (log && log->through == sequence) return;
    // It is new, or the entries in between have expired before they could be shipped.
    database_.query(
        "INSERT INTO tael.logs (log, start, start_hash, through, head) VALUES ($1, $2, $3, $2, $3) "
        "ON CONFLICT (log) DO UPDATE SET start = $2, start_hash = $3",
        log_.id, sequence, as_bytea(own_hash(sequence)));
    needs_keeping_up_ = true;
  }

  // What the row says of the replica, and the folder's own expiry.
  void keep_up_row() {
    expire_shipped_log(fleet_, log_.id, expired_through(*own_));
    if (!is_server_) return;
    std::array<char, 256> machine{};
    gethostname(machine.data(), machine.size() - 1);
    database_.query(
        "UPDATE tael.logs SET machine = $2, retention = nullif($3::bigint, 0) * interval '1 "
        "microsecond' "
        "WHERE log = $1",
        log_.id, std::string(machine.data()), retention_.value_or(0));
  }

  // Returns what it is about.
  std::string_view heed_note(const std::string& text) {
    const JsonValue& note = document_.parse(text);
    const std::string_view about = note.require("note", "a note").text();
    needs_keeping_up_ |= about == "expiry";
    if (about == "erasure") {
      std::string entries;
      for (const JsonValue& entry : note.require("entries", "a note"))
        entries.append(entries.empty() ? "" : ",").append(entry.text());
      blank_shipped_entries(fleet_, log_.id, "{" + entries + "}");
    }
    return about;
  }

  void ship_version(const std::string& version) {
    const auto is_there = [&] {
      return database_.query("SELECT FROM tael.versions WHERE version = $1 LIMIT 1", version)
                 ->size() > 0;
    };
    if (is_there()) return;
    // Two replicas' copies may differ in their engines, so only one of them must go in.
    database_.run_script("LOCK tael.versions IN EXCLUSIVE MODE");
    if (is_there()) return;
    const std::string root = folder_.version_path(version);
    std::error_code absent;  // Of a version that only added history.
    for (const auto& file : std::filesystem::recursive_directory_iterator(root, absent)) {
      if (file.is_regular_file())
        ship_file(version, file.path().lexically_relative(root), map_file(file.path()).text());
    }
  }

  // In pieces, since PostgreSQL takes no row of a large model's size. An empty file has one.
  void ship_file(const std::string& version, const std::string& name, std::string_view bytes) {
    constexpr int64_t kPieceBytes = 4 << 20;
    for (int64_t start = 0; start == 0 || start < std::ssize(bytes); start += kPieceBytes) {
      CopyWriter row;
      row.text(version)
          .bytes(name)
          .integer(start)
          .bytes(bytes.substr(start, kPieceBytes))
          .end_row();
      database_.copy("COPY tael.versions FROM STDIN", row.rows());
    }
  }

  void ship_lists() {
    const auto ship_setting = [&](const std::string& name, const std::string& value) {
      database_.query(
          "INSERT INTO tael.settings VALUES ($1, $2, $3) ON CONFLICT (log, name) DO UPDATE SET "
          "value = $3",
          log_.id, name, as_bytea(value));
    };
    for (const auto& [decision, note] : read_settings_below(*own_, list_note_setting(""))) {
      const std::optional<std::string> shipped =
          fleet_.setting(log_.id, list_note_setting(decision));
      const int64_t last = ListNote::parse(note).revision;
      for (int64_t revision = shipped ? ListNote::parse(*shipped).revision + 1 : 1;
           revision <= last; ++revision) {
        const std::string name = list_revision_setting(decision, revision);
        ship_setting(name, read_setting(*own_, name).value_or(""));
      }
      if (shipped != note) ship_setting(list_note_setting(decision), note);
    }
  }

  const StateFolder& folder_;
  const std::unique_ptr<Database> own_;
  const FleetLog fleet_;
  PostgresConnection& database_;
  const std::string root_;
  const std::optional<int64_t> retention_;
  const bool is_server_;

  ShippedLog log_;  // Its id, and how far it has got.
  bool is_branching_ = false;
  bool has_shipped_lists_ = false;
  bool needs_keeping_up_ = false;
  JsonDocument document_;
};

}  // namespace

std::unique_ptr<Sink> open_postgres_sink(const SinkOptions& options, const StateFolder& folder,
                                         const std::string& log) {
  return std::make_unique<PostgresSink>(options, folder, log);
}

}  // namespace tael::decision
