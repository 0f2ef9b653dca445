// Finding cases: by what they hold, for export, and for review.

#include <algorithm>
#include <charconv>
#include <ranges>

#include "decision/engine/follow_ups.h"
#include "server/console/log_views.h"
#include "table/csv_writer.h"

namespace tael::server::console {
namespace {

using decision::EntryKind;
using decision::LogRanges;
using decision::LogRecord;
using Topic = LogSummary::Topic;

constexpr int64_t kCasesInPage = 25;

std::string_view outcome_in(const JsonValue& record) {
  return record.require("outcome", "the record").text();
}

bool is_sought(const JsonValue& record, const Search& search) {
  bool has_reason = search.reason.empty();
  for (const JsonValue& reason : record.require("reasons", "the record"))
    has_reason |= reason.require("code", "a reason").text() == search.reason;
  bool has_rule = search.rule.empty();
  for (const JsonValue& rule : record.require("rules", "the record"))
    has_rule |= rule.text() == search.rule;
  return has_reason && has_rule && (!search.only_fallbacks || record.find("fallback") != nullptr) &&
         (search.outcome.empty() || outcome_in(record) == search.outcome);
}

bool is_sought_move(std::string_view live, std::string_view shadow, const Search& search) {
  return (search.outcome.empty() || live == search.outcome) &&
         (search.shadow_outcome.empty() ? shadow != live : shadow == search.shadow_outcome);
}

// `filter` is the one that the scan has, and `customer` the digest of its customer.
bool may_hold(const LogSummary::Block& block, const Search& search,
              const decision::LogFilter& filter, std::string_view customer) {
  if (block.last_time < filter.requested_since || block.first_time >= filter.requested_until)
    return false;
  const auto has = [&](Topic topic, const auto& fits) {
    return std::ranges::any_of(block.counts, [&](const LogSummary::Count& count) {
      const LogSummary::Tag& tag = *count.tag;
      return tag.topic == topic && fits(tag) && filter.kinds.contains(tag.scope->kind) &&
             tag.scope->is_within(filter);
    });
  };
  const auto has_named = [&](Topic topic, std::string_view name) {
    return has(topic, [&](const LogSummary::Tag& tag) { return name.empty() || tag.name == name; });
  };
  if (!search.shadow.empty())
    return has(Topic::Move,
               [&](const auto& tag) { return is_sought_move(tag.name, tag.other, search); });
  return (customer.empty() || block.customers.may_have(customer)) &&
         has_named(Topic::Outcome, search.outcome) &&
         (search.reason.empty() || has_named(Topic::Reason, search.reason)) &&
         (search.rule.empty() || has_named(Topic::Rule, search.rule)) &&
         (!search.only_fallbacks || has_named(Topic::Fallback, ""));
}

// Searches go from the newest, so where one stopped is the last entry that it has yet to read of
// each source. The text has a dot between them.
LogRanges ranges_from(std::string_view next, LogRanges all) {
  size_t source = 0;
  for (const auto part : next | std::views::split('.')) {
    int64_t last = 0;
    if (source == all.size() ||
        std::from_chars(part.data(), part.data() + part.size(), last).ec != std::errc())
      fail(ErrorCode::InvalidArgument, "'from' must be the 'next' of an earlier page");
    all[source].last = std::min(all[source].last, last);
    ++source;
  }
  return all;
}

double entries_in(const LogRanges& ranges) {
  double count = 0;
  for (const decision::SequenceRange& range : ranges)
    count += range.empty() ? 0 : static_cast<double>(range.last - range.first + 1);
  return count;
}

// The columns of an export that come from the folder.
struct ExportColumn {
  std::string section;  // Of the record.
  std::string name;
  std::string part;  // Of a model's results.

  const JsonValue* in(const JsonValue& record) const {
    const JsonValue* members = record.find(section);
    const JsonValue* found = members != nullptr ? decision::find_input(*members, name) : nullptr;
    return found != nullptr && !part.empty() ? found->find(part) : found;
  }
};

std::vector<ExportColumn> export_columns(const decision::Decision& live) {
  std::vector<ExportColumn> columns;
  for (const decision::DecisionModel& model : live.models) {
    for (const auto& variable : model.variables)
      columns.push_back({"scores", model.name, variable.name});
  }
  for (const decision::DecisionOutput& output : live.outputs)
    columns.push_back({"outputs", output.name});
  for (const decision::InputField& field : live.features.requests().fields) {
    if (!field.is_array() && !is_nested(field.type)) columns.push_back({"inputs", field.name});
  }
  for (const auto& feature : live.features.listed) {
    if (!feature.is_tensors) columns.push_back({"features", feature.name});
  }
  return columns;
}

std::string_view cell_of(const JsonValue* json) {
  const bool is_scalar =
      json != nullptr && !json->is(JsonValue::Kind::Array) && !json->is(JsonValue::Kind::Object);
  return is_scalar ? json->text() : "";
}

void append_csv_line(std::span<const std::string> cells, std::string& csv) {
  for (const std::string& cell : cells) {
    append_csv_cell(cell, csv);
    csv += ',';
  }
  csv.back() = '\n';
}

}  // namespace

void LogViews::find(const Search& search,
                    FunctionRef<bool(const LogRecord&, const JsonValue&)> visit, std::string& next,
                    double& share_read) {
  decision::LogFilter filter = search.filter;
  if (!search.shadow.empty()) {
    filter.kinds = {EntryKind::Shadow};
    filter.version = search.shadow;
  }
  const std::string customer =
      filter.customer.empty() ? "" : customer_key_of(reader_.vault(), filter.customer);
  const LogRanges whole = reader_.extents();
  decision::LogScan how{true, ranges_from(search.from, whole), Clock::now() + kLongestTurn};
  // An id has an index, and a customer is found without opening a record, which is quicker than
  // summing one up.
  const bool may_summarise = filter.ids.empty() && customer.empty();
  std::map<std::pair<size_t, int64_t>, bool> verdicts;  // By source and block.
  how.may_hold = [&](size_t source, decision::SequenceRange batch) {
    const auto [verdict, is_new] =
        verdicts.try_emplace({source, batch.first / LogSummary::kEntriesInBlock}, true);
    const LogSummary::Block* block =
        is_new ? summary_.covering(source, batch, may_summarise) : nullptr;
    if (block != nullptr) verdict->second = may_hold(*block, search, filter, customer);
    return verdict->second;
  };

  JsonDocument document;
  const auto offer = [&](const LogRecord& record) {
    const JsonValue& body = document.parse(record.json);
    return !is_sought(body, search) || visit(record, body);
  };
  const std::optional<LogRanges> left = reader_.scan(filter, how, [&](const LogRecord& record) {
    if (record.entry.is_erased) return true;
    if (search.shadow.empty()) return offer(record);
    const std::string shadows(outcome_in(document.parse(record.json)));
    bool goes_on = true;
    reader_.for_each_of_case(record.entry, {EntryKind::Decision}, [&](const LogRecord& live) {
      if (is_sought_move(outcome_in(document.parse(live.json)), shadows, search))
        goes_on = offer(live);
    });
    return goes_on;
  });
  share_read = left ? 1 - entries_in(*left) / entries_in(whole) : 1;
  for (const decision::SequenceRange& range : left.value_or(LogRanges()))
    next += fmt::format("{}{}", next.empty() ? "" : ".", range.empty() ? 0 : range.last);
}

void LogViews::write_case(const LogRecord& record, JsonWriter& json) {
  thread_local JsonDocument document;
  json.begin_object().key("record").raw(record.line());
  json.member("is_referral", decision::is_referral(outcome_in(document.parse(record.json))));
  for (const auto& [name, kind] :
       {std::pair("shadows", EntryKind::Shadow), std::pair("reviews", EntryKind::Review),
        std::pair("outcomes", EntryKind::Outcome)}) {
    json.key(name).begin_array();
    reader_.for_each_of_case(record.entry, {kind},
                             [&](const LogRecord& other) { json.raw(other.line()); });
    json.end_array();
  }
  json.end_object();
}

std::string LogViews::search(const Search& search) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().key("cases").begin_array();
  int64_t found = 0;
  std::string next;
  double read = 0;
  const auto add = [&](const LogRecord& record, const JsonValue& /*body*/) {
    write_case(record, json);
    return ++found < kCasesInPage;
  };
  find(search, add, next, read);
  json.end_array().member("read", read);
  if (!next.empty()) json.member("next", next);
  json.end_object();
  return text;
}

std::string LogViews::export_csv(const Search& search, const decision::Decision& live) {
  constexpr size_t kMostBytes = 8 << 20;
  const std::vector<ExportColumn> columns = export_columns(live);
  std::string csv;
  std::vector<std::string> cells = {
      "id",    "time",     "tenant",         "version",   "outcome",       "reasons",
      "rules", "fallback", "review.outcome", "review.by", "review.reason", "label"};
  for (const ExportColumn& column : columns) {
    cells.push_back(column.part.empty() ? fmt::format("{}.{}", column.section, column.name)
                                        : fmt::format("{}.{}", column.name, column.part));
  }
  if (search.from.empty()) append_csv_line(cells, csv);

  JsonDocument document;
  int64_t rows = 0;
  const auto add = [&](const LogRecord& record, const JsonValue& body) {
    cells.clear();
    for (const char* key : {"id", "time", "tenant", "version", "outcome"})
      cells.emplace_back(cell_of(body.find(key)));
    std::vector<std::string> reasons;
    std::vector<std::string> rules;
    for (const JsonValue& reason : body.require("reasons", "the record"))
      reasons.emplace_back(cell_of(reason.find("code")));
    for (const JsonValue& rule : body.require("rules", "the record"))
      rules.emplace_back(rule.text());
    decision::Review review;
    std::string label;
    reader_.for_each_of_case(record.entry, {EntryKind::Review, EntryKind::Outcome},
                             [&](const LogRecord& other) {
                               const JsonValue& follow_up = document.parse(other.json);
                               if (other.entry.kind == EntryKind::Review)
                                 review = decision::Review::in(follow_up);
                               else
                                 label = cell_of(follow_up.find("label"));
                             });
    const std::string cause(cell_of(ExportColumn{"fallback", "cause"}.in(body)));
    cells.insert(cells.end(), {join(reasons, "; "), join(rules, "; "), cause, review.outcome,
                               review.by, review.reason, label});
    for (const ExportColumn& column : columns) cells.emplace_back(cell_of(column.in(body)));
    append_csv_line(cells, csv);
    ++rows;
    return csv.size() < kMostBytes;
  };
  std::string next;
  double read = 0;
  find(search, add, next, read);
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("csv", csv).member("rows", rows).member("read", read);
  if (!next.empty()) json.member("next", next);
  json.end_object();
  return text;
}

std::string LogViews::queue(const decision::LogFilter& filter, int64_t skip) {
  const double read = summary_.catch_up(Clock::now() + kLongestTurn);
  std::unordered_set<uint64_t> settled;
  summary_.for_each([&](size_t /*source*/, const LogSummary::Block& block) {
    settled.insert(block.reviewed.begin(), block.reviewed.end());
  });
  int64_t elsewhere = 0;
  std::vector<std::tuple<int64_t, size_t, int64_t>> waiting;  // Each one's time, source and entry.
  summary_.for_each([&](size_t source, const LogSummary::Block& block) {
    for (const LogSummary::Referral& referral : block.referrals) {
      if (!referral.scope->is_within(filter) || settled.contains(referral.case_number)) continue;
      if (settled_elsewhere_.contains(referral.case_number))
        ++elsewhere;
      else
        waiting.emplace_back(referral.time, source, referral.sequence);
    }
  });
  const int64_t end = std::min(skip + kCasesInPage, std::ssize(waiting));
  std::ranges::partial_sort(waiting, waiting.begin() + end);

  std::string text;
  JsonWriter json(text);
  json.begin_object().member("read", read).key("cases").begin_array();
  int64_t open = std::ssize(waiting);
  // If the shared store is away, the cases are shown all the same, and reviewing one says so.
  bool asks_shared_store = stores_.is_shared();
  for (int64_t i = skip; i < end; ++i) {
    const auto [time, source, sequence] = waiting[i];
    LogRanges within(reader_.source_count());
    within[source] = {sequence, sequence};
    reader_.scan(filter, {.within = within}, [&](const LogRecord& record) {
      bool is_settled = false;
      asks_shared_store =
          asks_shared_store &&
          attempt([&] {
            is_settled = decision::FollowUpRecorder(stores_).is_claimed_elsewhere(record.entry);
          }).ok();
      if (is_settled && settled_elsewhere_.insert(case_number(record.entry)).second) ++elsewhere;
      if (is_settled || record.entry.is_erased)
        --open;
      else
        write_case(record, json);
      return true;
    });
  }
  json.end_array().member("open", open).member("elsewhere", elsewhere).end_object();
  return text;
}

}  // namespace tael::server::console
