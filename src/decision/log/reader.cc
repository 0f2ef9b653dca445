#include "decision/log/reader.h"

#include <algorithm>

#include "base/error.h"
#include "decision/features/value_text.h"

namespace tael::decision {
namespace {

bool passes(const Entry& entry, const LogFilter& filter, std::string_view customer) {
  const auto allows = [](std::string_view wanted, std::string_view found) {
    return wanted.empty() || wanted == found;
  };
  return entry.kind == filter.kind && allows(filter.decision, entry.decision) &&
         allows(filter.tenant, entry.tenant) && allows(customer, entry.customer) &&
         entry.version.starts_with(filter.version) && entry.recorded >= filter.since &&
         entry.recorded < filter.until;
}

std::vector<int64_t> entries_with_ids(Database& database, const Vault& vault,
                                      const std::vector<std::string>& ids) {
  std::vector<int64_t> found;
  if (ids.empty()) return found;
  const Backlog backlog(database);
  for (const std::string& id : ids)
    std::ranges::copy(backlog.entries_with_id(database, id_key_of(vault, id)),
                      back_inserter(found));
  std::ranges::sort(found);
  return found;
}

// With no customer, every entry in the range.
std::vector<Entry> entries_between(Database& database, int64_t first, int64_t last,
                                   std::string_view customer) {
  std::vector<Entry> entries;
  Rows rows =
      database.query("SELECT " TAEL_ENTRY_COLUMNS
                     " FROM log WHERE seq BETWEEN ? AND ? AND (? OR customer = ?) ORDER BY seq",
                     first, last, int64_t{customer.empty()}, Blob{customer});
  while (rows.next()) entries.push_back(Entry::from(rows));
  return entries;
}

}  // namespace

std::string open_body(const StateFolder& folder, const Entry& entry) {
  if (entry.is_erased) return {};
  if (!folder.tolerates_damage() && !entry.is_intact()) {
    fail(ErrorCode::Unavailable, "{}: entry {} is damaged or was altered: see 'tael log verify'",
         folder.path(), entry.sequence);
  }
  if (entry.kind == EntryKind::Note) return entry.body;
  return at_place(fmt::format("{}: entry {}", folder.path(), entry.sequence),
                  [&] { return folder.vault().open(entry.body); });
}

std::string event_key_in(const StateFolder& folder, const Entry& entry) {
  if (std::optional<EventId> id = event_id_in(entry)) return std::move(id->key);
  // In format 1 only requests are in the log, and each id belongs to its tenant.
  thread_local JsonDocument document;
  const JsonValue& id = document.parse(open_body(folder, entry)).require("id", "the record");
  return event_key_of(folder.vault(), entry.decision, "", entry.tenant, id.text());
}

std::optional<int64_t> scan_log(const StateFolder& folder, const LogFilter& filter,
                                const LogScan& scan, FunctionRef<bool(const LogRecord&)> visit) {
  const std::unique_ptr<Database> database = folder.connect();
  const std::string customer =
      filter.customer.empty() ? "" : customer_key_of(folder.vault(), filter.customer);
  int64_t first = expired_through(*database) + 1;
  int64_t last = last_sequence(*database);
  const std::vector<int64_t> with_ids = entries_with_ids(*database, folder.vault(), filter.ids);
  if (!filter.ids.empty()) {
    if (with_ids.empty()) return {};
    first = std::max(first, with_ids.front());
    last = with_ids.back();
  }
  int64_t& next = scan.newest_first ? last : first;
  const int64_t step = scan.newest_first ? -1 : 1;
  if (scan.from && step * (*scan.from - next) > 0) next = *scan.from;

  while (first <= last && Clock::now() < scan.stop_by) {
    const int64_t end = std::clamp(next + 255 * step, first, last);
    std::vector<Entry> entries =
        entries_between(*database, std::min(next, end), std::max(next, end), customer);
    if (scan.newest_first) std::ranges::reverse(entries);
    for (const Entry& entry : entries) {
      const bool has_id = with_ids.empty() || std::ranges::binary_search(with_ids, entry.sequence);
      if (!has_id || !passes(entry, filter, customer)) continue;
      if (visit({folder, entry, open_body(folder, entry)})) continue;
      next = entry.sequence + step;
      return first <= last ? std::optional(next) : std::nullopt;
    }
    next = end + step;
  }
  return first <= last ? std::optional(next) : std::nullopt;
}

EntryCursor::EntryCursor(Database& database, std::optional<std::vector<int64_t>> only)
    : database_(database),
      only_(std::move(only)),
      expired_(expired_through(database)),
      fetched_through_(expired_),
      last_(last_sequence(database)) {}

const Entry* EntryCursor::peek() {
  if (next_ == batch_.size()) fetch();
  return next_ < batch_.size() ? &batch_[next_] : nullptr;
}

void EntryCursor::fetch() {
  constexpr int64_t kBatch = 256;
  batch_.clear();
  next_ = 0;
  if (only_) {
    const auto wanted = std::ranges::upper_bound(*only_, fetched_through_);
    fetched_through_ = wanted == only_->end() ? last_ : *wanted - 1;
  }
  Rows rows = database_.query("SELECT " TAEL_ENTRY_COLUMNS
                              " FROM log WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?",
                              fetched_through_, last_, only_ ? 1 : kBatch);
  while (rows.next()) fetched_through_ = batch_.emplace_back(Entry::from(rows)).sequence;
}

std::string LogRecord::line() const {
  std::string added;
  JsonWriter writer(added);
  writer.begin_object();
  if (entry.is_erased) {
    writer.member("erased", true).member("decision", entry.decision);
    writer.member("version", entry.version).member("tenant", entry.tenant);
  }
  if (entry.kind == EntryKind::Shadow) writer.member("shadow", true);
  writer.member("seq", entry.sequence).member("recorded", format_timestamp(entry.recorded));
  writer.end_object();
  if (json.empty()) return added;
  added[0] = ',';
  return std::string(json.substr(0, json.size() - 1)) + added;
}

LogReader::LogReader(const std::vector<std::string>& folders, const std::string& key_file,
                     bool tolerates_damage) {
  for (const std::string& path : folders) {
    folders_.emplace_back(
        StateOptions{.path = path, .key_file = key_file, .tolerates_damage = tolerates_damage},
        StateFolder::Use::Read);
    databases_.push_back(folders_.back().connect());
  }
}

int64_t LogReader::for_each(const LogFilter& filter, FunctionRef<void(const LogRecord&)> visit) {
  if (folders_.empty()) return 0;
  const Vault& vault = folders_[0].vault();
  const std::string customer =
      filter.customer.empty() ? "" : customer_key_of(vault, filter.customer);
  std::vector<EntryCursor> cursors;
  for (const auto& database : databases_) {
    cursors.emplace_back(*database, filter.ids.empty() ? std::nullopt
                                                       : std::optional(entries_with_ids(
                                                             *database, vault, filter.ids)));
  }
  backlogs_.clear();
  for (size_t i = 0; i + 1 < databases_.size(); ++i)
    backlogs_.push_back(std::make_unique<Backlog>(*databases_[i]));
  for (int64_t visited = 0;;) {
    std::optional<size_t> earliest;
    for (size_t i = 0; i < cursors.size(); ++i) {
      const Entry* head = cursors[i].peek();
      if (head && (!earliest || head->recorded < cursors[*earliest].peek()->recorded)) earliest = i;
    }
    if (!earliest) return visited;
    const Entry& entry = *cursors[*earliest].peek();
    const StateFolder& folder = folders_[*earliest];
    if (passes(entry, filter, customer)) {
      const std::string json = open_body(folder, entry);
      const LogRecord record{folder, entry, json};
      if (!is_in_earlier_folder(*earliest, record)) {
        visit(record);
        ++visited;
      }
    }
    cursors[*earliest].advance();
  }
}

bool LogReader::is_in_earlier_folder(size_t folder, const LogRecord& record) {
  const Entry& entry = record.entry;
  if (entry.kind == EntryKind::Note) return false;
  if (entry.kind == EntryKind::Event) {
    const std::optional<EventId> id = event_id_in(entry);
    return id && std::any_of(databases_.begin(), databases_.begin() + folder, [&](auto& database) {
             return database->integer("SELECT time FROM event_ids WHERE key = ?", Blob{id->key}) ==
                    entry.time;
           });
  }
  const auto terms_of = [](const Entry& each) {
    return std::tie(each.kind, each.is_erased, each.decision, each.version, each.tenant, each.time);
  };
  for (size_t i = 0; i < folder; ++i) {
    Database& database = *databases_[i];
    for (const int64_t sequence : backlogs_[i]->entries_with_id(database, entry.id_key)) {
      const std::optional<Entry> other = Entry::at(database, sequence);
      if (!other || terms_of(*other) != terms_of(entry) || sequence <= expired_through(database))
        continue;
      const std::string_view answer = record.json.substr(0, entry.answer_size);
      if (open_body(folders_[i], *other).starts_with(answer)) return true;
    }
  }
  return false;
}

}  // namespace tael::decision
