#include "decision/shipping/fleet_upkeep.h"

#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/hex.h"
#include "base/status.h"
#include "decision/features/wall_clock.h"
#include "decision/log/chain_check.h"
#include "decision/log/version_copies.h"
#include "decision/rules/value.h"

namespace tael::decision {
namespace {

constexpr int64_t kShippedRowsInStep = 5000;

constexpr const char* kBlankEntries =
    "UPDATE tael.entries SET erased = true, id = NULL, outcome = NULL, scores = NULL, reasons = "
    "NULL, "
    "record = NULL, customer = '', request = '', salt = '', body = '', events = '', repeat_key = "
    "NULL";

class FleetVerifier {
 public:
  explicit FleetVerifier(const FleetLog& fleet) : fleet_(fleet), database_(fleet.database()) {}

  Verification verify(const ShippedLog& log) {
    ChainCheck chain(log.start, to_hex(log.start_hash), to_hex(log.head));
    chain.excuse_start();
    std::set<std::string> used;
    for (int read = kShippedRowsInStep; read == kShippedRowsInStep;) {
      const auto rows = database_.query(
          "SELECT " + FleetLog::kEntryColumns +
              ", erased_here FROM tael.entries WHERE log = $1 AND seq > $2 ORDER BY seq LIMIT $3",
          log.id, chain.last(), kShippedRowsInStep);
      for (read = 0; read < rows->size(); ++read) {
        const Entry entry = FleetLog::entry_in(*rows, read);
        chain.add(entry);
        if (rows->integer(read, kErasedHereColumn) != 0) chain.excuse_blank(entry.sequence);
        if (entry.kind == EntryKind::Decision) used.insert(entry.version);
      }
    }
    if (chain.last() < log.through)
      chain.report("the entries from {} to {} are missing", chain.last() + 1, log.through);
    chain.finish();
    chain.result.has_sound_chain = false;  // There are no indexes of ours to repair.
    for (const auto& [decision, note] : chain.list_notes) {
      const auto find = [&](std::string_view name) { return fleet_.setting(log.id, name); };
      chain.check_lists(decision, find);
    }
    for (const auto& [version, files] : chain.versions) noted_[version].insert(files);
    used_.push_back(std::move(used));
    return std::move(chain.result);
  }

  // The database has one replica's copy of each version, so it is checked against the notes of all.
  void check_versions(size_t log, Verification& result) {
    for (const std::string& version : used_[log]) {
      const std::string& files = digest_of(version);
      if (files.empty() || (noted_.contains(version) && !noted_[version].contains(files)))
        result.problems.push_back(
            fmt::format("the copy of the version {} was altered or removed", version));
    }
  }

 private:
  static constexpr int kErasedHereColumn = 17;

  // Empty if there is no copy.
  const std::string& digest_of(const std::string& version) {
    const auto [digest, is_new] = digests_.try_emplace(version);
    if (!is_new) return digest->second;
    const ScratchFolder copy;
    fleet_.write_copy(version, copy.path());
    if (!std::filesystem::is_empty(copy.path()))
      digest->second = FolderDigester().digest(copy.path());
    return digest->second;
  }

  const FleetLog& fleet_;
  PostgresConnection& database_;
  std::vector<std::set<std::string>> used_;  // By log.
  std::map<std::string, std::set<std::string>> noted_;
  std::map<std::string, std::string> digests_;
};

int64_t expire_before(const FleetLog& fleet, const std::string& log, int64_t before) {
  const auto rows = fleet.database().query(
      "SELECT coalesce((SELECT seq - 1 FROM tael.entries WHERE log = $1 AND recorded >= $2 "
      "ORDER BY seq LIMIT 1), through) FROM tael.logs WHERE log = $1",
      log, format_timestamp(before));
  return expire_shipped_log(fleet, log, rows->integer(0, 0));
}

}  // namespace

std::vector<std::pair<std::string, Verification>> verify_fleet_log(const FleetLog& fleet) {
  // One snapshot, as the replicas go on shipping.
  fleet.database().run_script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  FleetVerifier verifier(fleet);
  std::vector<std::pair<std::string, Verification>> results;
  for (const ShippedLog& log : fleet.logs()) results.emplace_back(log.id, verifier.verify(log));
  for (size_t i = 0; i < results.size(); ++i) verifier.check_versions(i, results[i].second);
  fleet.database().run_script("COMMIT");
  return results;
}

int64_t erase_from_fleet_log(const FleetLog& fleet, const Vault& vault, const Subject& subject) {
  fleet.require_key(vault);
  return fleet.database()
      .query(fmt::format(
                 "WITH blanked AS ({}, erased_here = true WHERE customer = $1 AND customer <> '' "
                 "AND ($2 = '' OR tenant = $2) RETURNING kind) "
                 "SELECT count(*) FROM blanked WHERE kind = 0",
                 kBlankEntries),
             as_bytea(customer_key_of(vault, subject.customer)), subject.tenant)
      ->integer(0, 0);
}

void blank_shipped_entries(const FleetLog& fleet, const std::string& log,
                           const std::string& entries) {
  fleet.database().query(
      fmt::format("{} WHERE log = $1 AND seq = ANY ($2::bigint[])", kBlankEntries), log, entries);
}

// Each step is one statement, and so the log's start always matches the rows that are left.
int64_t expire_shipped_log(const FleetLog& fleet, const std::string& log, int64_t through) {
  int64_t decisions = 0;
  for (bool is_first = true;; is_first = false) {
    const auto step = fleet.database().query(
        "WITH gone AS (DELETE FROM tael.entries WHERE log = $1 AND seq <= least($2::bigint, "
        "  (SELECT min(seq) + $3 FROM tael.entries WHERE log = $1)) RETURNING seq, kind, hash), "
        "moved AS (UPDATE tael.logs SET start = last.seq, start_hash = last.hash "
        "  FROM (SELECT * FROM gone ORDER BY seq DESC LIMIT 1) last WHERE log = $1) "
        "SELECT count(*), count(*) FILTER (WHERE kind = 0) FROM gone",
        log, through, kShippedRowsInStep);
    decisions += step->integer(0, 1);
    if (step->integer(0, 0) > 0) continue;
    if (is_first) return 0;
    fleet.database().run_script(
        "DELETE FROM tael.versions kept WHERE NOT EXISTS "
        "(SELECT FROM tael.entries WHERE version = kept.version)");
    return decisions;
  }
}

// No id rests on this copy, so there is no keep_ids to respect. But "84m" is minutes, and not
// months.
void check_cut_off(const FleetLog& fleet, int64_t before) {
  constexpr int64_t kDay = int64_t{86'400} * 1'000'000;
  if (before <= wall_time() - kDay) return;
  fail(ErrorCode::InvalidArgument,
       "nothing was removed: {} is less than a day ago, and {} may hold the only copy",
       format_timestamp(before), fleet.address());
}

int64_t expire_fleet_log(const FleetLog& fleet, int64_t before) {
  int64_t decisions = 0;
  for (const ShippedLog& log : fleet.logs()) decisions += expire_before(fleet, log.id, before);
  return decisions;
}

// Both clocks must agree that an entry is old, so that one which has jumped ahead removes nothing.
int64_t apply_retentions(const FleetLog& fleet, int64_t now) {
  const auto logs = fleet.database().query(
      "SELECT log, (1e6 * extract(epoch FROM least($1::timestamptz, now()) - retention))::bigint "
      "FROM tael.logs WHERE retention IS NOT NULL AND start < through",
      format_timestamp(now));
  int64_t decisions = 0;
  for (int row = 0; row < logs->size(); ++row)
    decisions += expire_before(fleet, logs->text(row, 0), logs->integer(row, 1));
  return decisions;
}

}  // namespace tael::decision
