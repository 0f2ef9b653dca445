// The logs in a fleet's database as RecordSources.

#include <filesystem>

#include "base/error.h"
#include "base/hex.h"
#include "decision/log/fleet_log.h"

namespace tael::decision {
namespace {

// What the sources of one database share.
struct OpenFleetLog {
  OpenFleetLog(const std::string& url, const Vault& its_vault) : fleet(url), vault(its_vault) {}

  FleetLog fleet;
  Vault vault;
  std::optional<ScratchFolder> copies;
};

class FleetSource final : public RecordSource {
 public:
  FleetSource(std::shared_ptr<OpenFleetLog> shared, std::string log)
      : shared_(std::move(shared)), log_(std::move(log)), name_("the log " + log_) {}

  const std::string& name() const override { return name_; }
  const Vault& vault() const override { return shared_->vault; }
  bool omits_repeats() const override { return true; }

  SequenceRange extent() override {
    const auto rows = database().query("SELECT start, through FROM tael.logs WHERE log = $1", log_);
    if (rows->size() == 0) return {};
    return {rows->integer(0, 0) + 1, rows->integer(0, 1)};
  }

  std::vector<Entry> entries(SequenceRange range, const std::set<EntryKind>& kinds,
                             std::string_view customer) override {
    int64_t kind_bits = 0;
    for (const EntryKind kind : kinds) kind_bits |= int64_t{1} << static_cast<int>(kind);
    const auto rows =
        database().query("SELECT " + FleetLog::kEntryColumns +
                             " FROM tael.once WHERE log = $1 AND seq BETWEEN $2 AND $3 AND "
                             "($4::bigint >> kind) & 1 = 1 "
                             "AND ($5::bytea = '' OR customer = $5) ORDER BY seq",
                         log_, range.first, range.last, kind_bits, as_bytea(customer));
    std::vector<Entry> found;
    for (int row = 0; row < rows->size(); ++row) found.push_back(FleetLog::entry_in(*rows, row));
    return found;
  }

  std::vector<int64_t> entries_with_id(int64_t id_key) override {
    const auto rows = database().query(
        "SELECT seq FROM tael.entries WHERE id_key = $1 AND log = $2 AND kind NOT IN (2, 3) ORDER "
        "BY seq",
        id_key, log_);
    std::vector<int64_t> found;
    for (int row = 0; row < rows->size(); ++row) found.push_back(rows->integer(row, 0));
    return found;
  }

  bool has_event(const Entry& event) override {
    return database()
               .query("SELECT FROM tael.entries WHERE id_key = $1 AND log = $2 AND repeat_key = $3",
                      event.id_key, log_, as_bytea(repeat_key_of(vault(), event, "")))
               ->size() > 0;
  }

  std::optional<std::string> setting(std::string_view name) const override {
    return shared_->fleet.setting(log_, name);
  }

  std::optional<std::string> version_copy(std::string_view version) override {
    const auto rows = database().query(
        "SELECT DISTINCT version FROM tael.versions WHERE starts_with(version, $1)", version);
    if (rows->size() == 0) return std::nullopt;
    if (rows->size() > 1)
      fail(ErrorCode::InvalidArgument, "several versions begin with '{}': give more digits",
           version);
    const std::string hash = rows->text(0, 0);
    check_model(from_hex(hash).has_value(), "'{}' is not a version", hash);
    if (!shared_->copies) shared_->copies.emplace();
    std::string folder = std::filesystem::path(shared_->copies->path()) / hash;
    if (!std::filesystem::exists(folder)) shared_->fleet.write_copy(hash, folder);
    return folder;
  }

 private:
  PostgresConnection& database() const { return shared_->fleet.database(); }

  const std::shared_ptr<OpenFleetLog> shared_;
  const std::string log_;
  const std::string name_;
};

}  // namespace

std::vector<std::unique_ptr<RecordSource>> make_fleet_sources(const std::string& url,
                                                              const Vault& vault) {
  const auto shared = std::make_shared<OpenFleetLog>(url, vault);
  shared->fleet.require_key(vault);
  std::vector<std::unique_ptr<RecordSource>> sources;
  for (const ShippedLog& log : shared->fleet.logs())
    sources.push_back(std::make_unique<FleetSource>(shared, log.id));
  if (sources.empty())
    fail(ErrorCode::NotFound, "no log has been shipped to PostgreSQL at {}",
         shared->fleet.address());
  return sources;
}

}  // namespace tael::decision
