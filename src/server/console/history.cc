#include <algorithm>
#include <unordered_map>

#include "decision/log/follow_up.h"
#include "decision/rules/calendar.h"
#include "server/console/log_views.h"

namespace tael::server::console {
namespace {

using decision::kMicrosPerDay;
using decision::kMicrosPerHour;

// The steps in which a stretch of time is charted. The year 1 began on a Monday, and so do weeks.
struct Steps {
  static constexpr int64_t kMost = 100;

  int64_t start = 0;
  int64_t width = 0;
  size_t count = 0;

  Steps(int64_t first, int64_t last) : width(LogSummary::stretch_at(first)) {
    constexpr int64_t kWidths[] = {kMicrosPerHour, 6 * kMicrosPerHour, kMicrosPerDay,
                                   7 * kMicrosPerDay};
    while ((last - first) / width > kMost) {
      const int64_t* wider = std::ranges::upper_bound(kWidths, width);
      width = wider != std::end(kWidths) ? *wider : 4 * width;
    }
    start = floor(first, width);
    count = at(last) + 1;
  }

  static int64_t floor(int64_t time, int64_t unit) {
    return time - (time - decision::kEarliestTimestamp) % unit;
  }
  size_t at(int64_t time) const { return static_cast<size_t>((time - start) / width); }
};

// A tag's counts, with those of its namesakes in the other tenants.
struct HistoryRow {
  std::vector<int64_t> counts;
  std::vector<double> totals;
};

constexpr std::array<std::string_view, LogSummary::kTopics> kTopicNames = {
    "outcome", "rule", "reason", "fallback", "value", "live_value", "move", "label"};

std::string_view kind_name(decision::EntryKind kind) {
  return kind == decision::EntryKind::Decision ? "answer"
         : kind == decision::EntryKind::Shadow ? "shadow"
                                               : "follow_up";
}

}  // namespace

LogViews::LogViews(decision::Stores& stores, const std::string& fleet_url)
    : stores_(stores),
      reader_(fleet_url.empty()
                  ? decision::LogReader(make_folder_source(*stores.folder()))
                  : decision::LogReader(make_fleet_sources(fleet_url, stores.vault()))),
      summary_(reader_) {
  if (!fleet_url.empty()) fleet_.emplace(fleet_url);
}

bool LogViews::is_outdated() const {
  size_t logs = 0;
  if (fleet_) attempt([&] { logs = fleet_->logs().size(); });
  return fleet_ && logs != reader_.source_count();
}

std::string LogViews::history(const decision::LogFilter& filter, const decision::Decision& live) {
  const bool has_start = filter.requested_since != INT64_MIN;
  // The summaries know no finer start than this.
  const int64_t asked =
      std::clamp(filter.requested_since, decision::kEarliestTimestamp, decision::kLatestTimestamp);
  const int64_t since = Steps::floor(asked, LogSummary::stretch_at(asked));
  const double read = summary_.catch_up(Clock::now() + kLongestTurn, since - live.service.max_lead);
  const auto for_each_count = [&](FunctionRef<void(const LogSummary::Count&)> visit) {
    summary_.for_each([&](size_t /*source*/, const LogSummary::Block& block) {
      if (block.last_time < since) return;
      for (const LogSummary::Count& count : block.counts) {
        if (count.time() >= since && count.time() < filter.requested_until &&
            count.tag->scope->is_within(filter))
          visit(count);
      }
    });
  };

  int64_t first = has_start ? since : INT64_MAX;
  int64_t last = has_start
                     ? std::max(since, std::min(decision::wall_time(), filter.requested_until - 1))
                     : INT64_MIN;
  for_each_count([&](const LogSummary::Count& count) {
    first = std::min(first, count.time());
    last = std::max(last, count.time());
  });
  if (first > last) first = last = decision::wall_time();
  const Steps steps(first, last);

  using Name = std::tuple<decision::EntryKind, std::string_view, LogSummary::Topic,
                          std::string_view, std::string_view>;
  std::map<Name, HistoryRow> rows;
  std::unordered_map<const LogSummary::Tag*, HistoryRow*> row_of_tag;
  for_each_count([&](const LogSummary::Count& count) {
    const LogSummary::Tag& tag = *count.tag;
    HistoryRow*& row = row_of_tag[&tag];
    if (row == nullptr) {
      row = &rows[{tag.scope->kind, tag.scope->version, tag.topic, tag.name, tag.other}];
      row->counts.resize(steps.count);
      row->totals.resize(steps.count);
    }
    row->counts[steps.at(count.time())] += count.count;
    row->totals[steps.at(count.time())] += count.total;
  });

  std::string text;
  JsonWriter json(text);
  json.begin_object().member("read", read);
  if (has_start) json.member("since", decision::format_timestamp(since));
  json.member("start", decision::format_timestamp(steps.start));
  json.member("step", steps.width / 1'000'000)
      .member("steps", steps.count)
      .key("rows")
      .begin_array();
  for (const auto& [name, row] : rows) {
    const auto& [kind, version, topic, first_name, other_name] = name;
    json.begin_object().member("kind", kind_name(kind)).member("version", version);
    json.member("topic", kTopicNames[static_cast<size_t>(topic)]);
    json.member("name", first_name).member("other", other_name).key("counts").array(row.counts);
    json.member("is_referral", decision::is_referral(first_name));
    if (topic == LogSummary::Topic::Value || topic == LogSummary::Topic::LiveValue) {
      json.key("totals").begin_array();
      for (const double total : row.totals) write_value(decision::Value::of_number(total), json);
      json.end_array();
    }
    json.end_object();
  }
  json.end_array().end_object();
  return text;
}

}  // namespace tael::server::console
