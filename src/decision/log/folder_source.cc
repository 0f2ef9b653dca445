// A state folder as a RecordSource.

#include "decision/log/backlog.h"
#include "decision/log/record_source.h"
#include "decision/log/version_copies.h"

namespace tael::decision {
namespace {

class FolderSource final : public RecordSource {
 public:
  explicit FolderSource(StateFolder folder)
      : folder_(std::move(folder)), database_(folder_.connect()) {}

  const std::string& name() const override { return folder_.path(); }
  const Vault& vault() const override { return folder_.vault(); }

  SequenceRange extent() override {
    const SequenceRange range{expired_through(*database_) + 1, last_sequence(*database_)};
    is_backlog_behind_ = true;
    expired_ = range.first - 1;
    return range;
  }

  std::vector<Entry> entries(SequenceRange range, const std::set<EntryKind>& kinds,
                             std::string_view customer) override {
    int64_t kind_bits = 0;
    for (const EntryKind kind : kinds) kind_bits |= int64_t{1} << static_cast<int>(kind);
    std::vector<Entry> found;
    Rows rows = database_->query(
        "SELECT " TAEL_ENTRY_COLUMNS
        " FROM log WHERE seq BETWEEN ? AND ? AND (? >> kind) & 1 AND (? OR customer = ?) "
        "ORDER BY seq",
        range.first, range.last, kind_bits, int64_t{customer.empty()}, Blob{customer});
    while (rows.next()) found.push_back(Entry::from(rows));
    return found;
  }

  std::vector<int64_t> entries_with_id(int64_t id_key) override {
    if (!backlog_) {
      backlog_.emplace(*database_);
    } else if (is_backlog_behind_) {
      backlog_->follow(*database_);
      backlog_->settle(true);
    }
    is_backlog_behind_ = false;
    std::vector<int64_t> found = backlog_->entries_with_id(*database_, id_key);
    std::erase_if(found, [&](int64_t sequence) { return sequence <= expired_; });
    return found;
  }

  bool has_event(const Entry& event) override {
    const std::optional<EventId> id = event_id_in(event);
    return id && database_->integer("SELECT time FROM event_ids WHERE key = ?", Blob{id->key}) ==
                     event.time;
  }

  std::optional<std::string> setting(std::string_view name) const override {
    return read_setting(*database_, name);
  }

  std::optional<std::string> version_copy(std::string_view version) override {
    return find_version_copy(folder_, version);
  }

 private:
  StateFolder folder_;
  std::unique_ptr<Database> database_;
  int64_t expired_ = 0;
  std::optional<Backlog> backlog_;  // Only a search by id needs it.
  bool is_backlog_behind_ = false;
};

}  // namespace

std::unique_ptr<RecordSource> make_folder_source(StateFolder folder) {
  return std::make_unique<FolderSource>(std::move(folder));
}

}  // namespace tael::decision
