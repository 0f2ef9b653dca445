#include "decision/report/drift.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "server/console/log_views.h"

namespace tael::server::console {
namespace {

// The decision's models whose files a kept version did not have. Their scores then were on another
// scale.
std::vector<std::string> models_replaced_since(const std::filesystem::path& copy,
                                               const decision::Decision& decision) {
  std::vector<std::string> names;
  for (const decision::DecisionModel& model : decision.models) {
    const auto was_there = [&](const decision::ModelFile& file) {
      const std::filesystem::path name = std::filesystem::path(file.file).lexically_normal();
      return std::filesystem::exists(copy / name) &&
             read_file(copy / name).text() == decision.files.all().at(name).bytes.text();
    };
    if (!std::ranges::all_of(model.files, was_there)) names.push_back(model.name);
  }
  return names;
}

}  // namespace

std::string LogViews::drift(const decision::LogFilter& filter, const decision::Decision& live,
                            int64_t count) {
  struct Kept {
    int64_t time = 0;
    std::string json;
    std::string version;
  };
  std::map<int64_t, Kept> records;  // By sequence.
  int64_t earliest = 0;
  for (const bool newest_first : {false, true}) {
    earliest = std::ssize(records);
    int64_t taken = 0;
    reader_.scan(filter, {newest_first, {}, Clock::now() + 3 * kLongestTurn},
                 [&](const decision::LogRecord& record) {
                   if (record.entry.is_erased) return true;
                   records[record.entry.sequence] = {record.entry.time, std::string(record.json),
                                                     record.entry.version};
                   return ++taken < count;
                 });
  }
  // Unless the two scans met, what lies between them parts the baseline from the rest.
  const int64_t baseline = std::min<int64_t>(earliest, records.size() / 2);

  decision::Drift drift(live, {});
  JsonDocument document;
  std::map<std::string, std::vector<std::string>> replaced;  // By version.
  std::array<std::vector<int64_t>, 2> times;
  for (const auto& [sequence, record] : records) {
    const bool is_baseline = drift.baseline_count() < baseline;
    times[is_baseline ? 0 : 1].push_back(record.time);
    const auto [models, is_new] = replaced.try_emplace(record.version);
    if (is_new) models->second = models_replaced_since(reader_.version_copy(record.version), live);
    if (is_baseline)
      drift.add_baseline(document.parse(record.json), models->second);
    else
      drift.add_later(document.parse(record.json), models->second);
  }

  std::string text;
  JsonWriter json(text);
  json.begin_object();
  for (const std::vector<int64_t>& side : times) {
    json.key(&side == times.data() ? "baseline" : "recent")
        .begin_object()
        .member("records", side.size());
    if (!side.empty()) {
      json.member("from", decision::format_timestamp(std::ranges::min(side)));
      json.member("to", decision::format_timestamp(std::ranges::max(side)));
    }
    json.end_object();
  }
  json.key("values").begin_array();
  for (const decision::Shift& shift : drift.shifts()) shift.write(json);
  json.end_array().end_object();
  return text;
}

}  // namespace tael::server::console
