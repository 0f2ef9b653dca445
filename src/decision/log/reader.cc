#include "decision/log/reader.h"

#include <algorithm>

#include "base/error.h"
#include "decision/features/value_text.h"
#include "decision/log/fleet_log.h"
#include "decision/log/follow_up.h"

namespace tael::decision {
namespace {

// A source has chosen by kind and by customer already.
bool passes(const Entry& entry, const LogFilter& filter) {
  const auto allows = [](std::string_view wanted, std::string_view found) {
    return wanted.empty() || wanted == found;
  };
  return allows(filter.decision, entry.decision) && allows(filter.tenant, entry.tenant) &&
         entry.version.starts_with(filter.version) && entry.recorded >= filter.since &&
         entry.recorded < filter.until && entry.time >= filter.requested_since &&
         entry.time < filter.requested_until;
}

std::string open_entry(const std::string& log, const Vault& vault, const Entry& entry,
                       bool tolerates_damage) {
  if (entry.is_erased) return {};
  if (!tolerates_damage && !entry.is_intact()) {
    fail(ErrorCode::Unavailable, "{}: entry {} is damaged or was altered: see 'tael log verify'",
         log, entry.sequence);
  }
  if (entry.kind == EntryKind::Note || !vault.has_key()) return entry.body;
  return at_place(fmt::format("{}: entry {}", log, entry.sequence),
                  [&] { return vault.open(entry.body); });
}

}  // namespace

std::string open_body(const StateFolder& folder, const Entry& entry) {
  return open_entry(folder.path(), folder.vault(), entry, folder.tolerates_damage());
}

std::string event_key_in(const StateFolder& folder, const Entry& entry) {
  if (std::optional<EventId> id = event_id_in(entry)) return std::move(id->key);
  // In format 1 only requests are in the log, and each id belongs to its tenant.
  thread_local JsonDocument document;
  const JsonValue& id = document.parse(open_body(folder, entry)).require("id", "the record");
  return event_key_of(folder.vault(), entry.decision, "", entry.tenant, id.text());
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

// Goes through one source from either end, a batch at a time.
class LogReader::Cursor {
 public:
  Cursor(RecordSource& source, size_t index, const LogFilter& filter, const LogScan& how)
      : source_(source), index_(index), filter_(filter), how_(how), unfetched_(source.extent()) {
    if (how.within) {
      unfetched_.first = std::max(unfetched_.first, how.within->at(index).first);
      unfetched_.last = std::min(unfetched_.last, how.within->at(index).last);
    }
    if (!filter.customer.empty()) customer_ = customer_key_of(source.vault(), filter.customer);
    for (const std::string& id : filter.ids) {
      const std::vector<int64_t> found = source.entries_with_id(id_key_of(source.vault(), id));
      with_ids_.insert(found.begin(), found.end());
    }
  }

  // Null if it must fetch first, or has come to its end.
  const Entry* head() const { return batch_.empty() ? nullptr : &batch_.back(); }
  Entry take() {
    Entry entry = std::move(batch_.back());
    batch_.pop_back();
    return entry;
  }

  bool must_fetch() const { return batch_.empty() && !unfetched_.empty(); }
  void fetch() {
    const SequenceRange range = filter_.ids.empty() ? next_batch() : next_with_id();
    if (range.empty())
      unfetched_ = {};
    else if (how_.newest_first)
      unfetched_.last = range.first - 1;
    else
      unfetched_.first = range.last + 1;
    if (range.empty() || (how_.may_hold && !how_.may_hold(index_, range))) return;
    batch_ = source_.entries(range, filter_.kinds, customer_);
    std::erase_if(batch_, [&](const Entry& entry) { return !passes(entry, filter_); });
    if (!how_.newest_first) std::ranges::reverse(batch_);
  }

  SequenceRange unread() const {
    SequenceRange range = unfetched_;
    if (head() != nullptr) (how_.newest_first ? range.last : range.first) = head()->sequence;
    return range;
  }

 private:
  SequenceRange next_batch() const {
    const int64_t next = how_.newest_first ? unfetched_.last : unfetched_.first;
    const int64_t start = next - next % LogScan::kBatch;
    return {std::max(start, unfetched_.first),
            std::min(start + LogScan::kBatch - 1, unfetched_.last)};
  }

  SequenceRange next_with_id() const {
    const auto first = with_ids_.lower_bound(unfetched_.first);
    const auto end = with_ids_.upper_bound(unfetched_.last);
    if (first == end) return {};
    const int64_t sequence = how_.newest_first ? *std::prev(end) : *first;
    return {sequence, sequence};
  }

  RecordSource& source_;
  size_t index_;
  const LogFilter& filter_;
  const LogScan& how_;
  SequenceRange unfetched_;
  std::string customer_;
  std::set<int64_t> with_ids_;
  std::vector<Entry> batch_;  // The next to be visited is last.
};

LogReader::LogReader(std::vector<std::unique_ptr<RecordSource>> sources, bool tolerates_damage)
    : sources_(std::move(sources)), tolerates_damage_(tolerates_damage) {}

LogReader::LogReader(const std::vector<std::string>& folders, const std::string& key_file,
                     bool tolerates_damage)
    : tolerates_damage_(tolerates_damage) {
  for (const std::string& path : folders) {
    if (is_postgres_url(path)) {
      std::ranges::move(make_fleet_sources(path, Vault(key_file)), std::back_inserter(sources_));
      continue;
    }
    sources_.push_back(make_folder_source(
        {{.path = path, .key_file = key_file, .tolerates_damage = tolerates_damage},
         StateFolder::Use::Read}));
  }
}

LogRanges LogReader::extents() {
  LogRanges ranges;
  for (const auto& source : sources_) ranges.push_back(source->extent());
  return ranges;
}

std::string LogReader::version_copy(std::string_view version) {
  for (const auto& source : sources_) {
    if (std::optional<std::string> copy = source->version_copy(version)) return std::move(*copy);
  }
  fail(ErrorCode::NotFound, "no state folder given has a copy of the version '{}'", version);
}

std::string LogReader::open(size_t source, const Entry& entry) const {
  return open_entry(sources_[source]->name(), sources_[source]->vault(), entry, tolerates_damage_);
}

std::optional<LogRanges> LogReader::scan(const LogFilter& filter, const LogScan& how,
                                         FunctionRef<bool(const LogRecord&)> visit) {
  std::vector<Cursor> cursors;
  for (size_t i = 0; i < sources_.size(); ++i) cursors.emplace_back(*sources_[i], i, filter, how);
  const auto unread = [&]() -> std::optional<LogRanges> {
    LogRanges ranges;
    for (const Cursor& cursor : cursors) ranges.push_back(cursor.unread());
    if (std::ranges::all_of(ranges, &SequenceRange::empty)) return std::nullopt;
    return ranges;
  };
  const auto precedes = [&](const Entry& a, const Entry& b) {
    return how.newest_first ? a.recorded > b.recorded : a.recorded < b.recorded;
  };
  // However little time there is, each source gets a batch, so that the next scan begins further
  // on.
  for (size_t fetches = 0;;) {
    std::optional<size_t> next;
    for (size_t i = 0; i < cursors.size(); ++i) {
      for (; cursors[i].must_fetch(); cursors[i].fetch()) {
        if (++fetches > cursors.size() && Clock::now() > how.stop_by) return unread();
      }
      const Entry* head = cursors[i].head();
      if (head != nullptr && (!next || precedes(*head, *cursors[*next].head()))) next = i;
    }
    if (!next) return std::nullopt;
    const Entry entry = cursors[*next].take();
    if (is_in_earlier_source(*next, entry)) continue;
    const std::string json = how.opens_records ? open(*next, entry) : "";
    if (!visit({*sources_[*next], entry, json})) return unread();
  }
}

int64_t LogReader::for_each(const LogFilter& filter, FunctionRef<void(const LogRecord&)> visit) {
  int64_t visited = 0;
  scan(filter, {}, [&](const LogRecord& record) {
    visit(record);
    ++visited;
    return true;
  });
  return visited;
}

std::vector<Entry> LogReader::entries_of_case(size_t source, const Entry& entry,
                                              const std::set<EntryKind>& kinds) {
  std::vector<Entry> found;
  for (const int64_t sequence : sources_[source]->entries_with_id(entry.id_key)) {
    for (Entry& other : sources_[source]->entries({sequence, sequence}, kinds, "")) {
      if (are_of_one_case(other, entry)) found.push_back(std::move(other));
    }
  }
  return found;
}

void LogReader::for_each_of_case(const Entry& entry, const std::set<EntryKind>& kinds,
                                 FunctionRef<void(const LogRecord&)> visit) {
  std::vector<std::pair<size_t, Entry>> found;
  for (size_t source = 0; source < sources_.size(); ++source) {
    for (Entry& other : entries_of_case(source, entry, kinds)) {
      if (!other.is_erased && !is_in_earlier_source(source, other))
        found.emplace_back(source, std::move(other));
    }
  }
  if (sources_.size() > 1)
    std::ranges::stable_sort(found, {}, [](const auto& each) { return each.second.recorded; });
  for (const auto& [source, other] : found) visit({*sources_[source], other, open(source, other)});
}

bool LogReader::is_in_earlier_source(size_t source, const Entry& entry) {
  for (size_t earlier = 0; earlier < source && entry.kind != EntryKind::Note; ++earlier) {
    if (sources_[earlier]->omits_repeats() && sources_[source]->omits_repeats()) continue;
    if (entry.kind == EntryKind::Event) {
      if (sources_[earlier]->has_event(entry)) return true;
      continue;
    }
    for (const Entry& other : entries_of_case(earlier, entry, {entry.kind})) {
      if (other.is_erased == entry.is_erased && other.version == entry.version &&
          open(earlier, other).starts_with(open(source, entry).substr(0, entry.answer_size)))
        return true;
    }
  }
  return false;
}

}  // namespace tael::decision
