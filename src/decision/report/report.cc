#include "decision/report/report.h"

#include <set>

#include "decision/engine/archive.h"
#include "decision/folder/record.h"
#include "decision/report/file_decisions.h"

namespace tael::decision {
namespace {

// The version of the report's JSON.
constexpr int kReportFormat = 1;
// With fewer on a side, chance alone often takes the PSI of ten bins over 0.10.
constexpr int64_t kLeastForPsi = 300;

class Reporter {
 public:
  Reporter(LogReader& reader, ReportOptions options)
      : reader_(reader), options_(std::move(options)) {
    // So that each pass sees the same records of a log that is being written.
    options_.filter.until = std::min(options_.filter.until, wall_time() + 1);
  }

  Report make() && {
    const int64_t records = survey();
    Drift drift(*decision_, options_.drift);
    read_baseline(drift);
    const int64_t earlier_half = drift.baseline_count() == 0 ? records / 2 : 0;
    if (drift.baseline_count() == 0) report_.baseline = "the earlier half of these records";
    for_each_record(options_.filter, [&](const JsonValue& record) {
      if (report_.cases.count < earlier_half)
        drift.add_baseline(record);
      else
        drift.add_recent(record);
      count(record);
    });

    report_.drift_options = options_.drift;
    report_.baseline_count = drift.baseline_count();
    report_.recent_count = drift.recent_count();
    report_.shifts = drift.shifts();
    if (std::min(drift.baseline_count(), drift.recent_count()) < kLeastForPsi)
      report_.notes.emplace_back("With so few records, chance alone can make PSI large.");
    if (options_.labels != nullptr) measure_models();
    return std::move(report_);
  }

 private:
  void for_each_record(const LogFilter& filter, FunctionRef<void(const JsonValue&)> visit) {
    reader_.for_each(filter, [&](const LogRecord& record) {
      if (!record.entry.is_erased) visit(document_.parse(record.json));
    });
  }

  // Loads the newest version, and returns the number of records that can be read.
  int64_t survey() {
    std::set<std::string> names;
    std::string newest;
    const int64_t all = reader_.for_each(options_.filter, [&](const LogRecord& record) {
      names.insert(record.entry.decision);
      newest = record.entry.version;
      report_.erased += record.entry.is_erased;
    });
    if (all == report_.erased) fail(ErrorCode::NotFound, "there is no such record to report on");
    if (names.size() > 1) {
      fail(ErrorCode::InvalidArgument, "these records are of {}: choose one with --decision",
           list_in_quotes(std::vector(names.begin(), names.end())));
    }
    report_.decision = options_.filter.decision = *names.begin();
    decision_ = load_kept_version(reader_.folders(), newest, {options_.backend, report_.decision});
    for (const Rule& rule : decision_->rules) report_.rules[rule.name];
    scores_.resize(decision_->models.size());
    return all - report_.erased;
  }

  void read_baseline(Drift& drift) {
    if (!options_.baseline.empty()) {
      report_.baseline =
          fmt::format("{}, as version {:.12} decides it", options_.baseline, decision_->version);
      std::string record;
      decide_file(decision_, options_.baseline, options_.baseline_options, report_.notes,
                  [&](size_t /*row*/, const std::string& id, const Evaluator& evaluator) {
                    record.clear();
                    write_record(evaluator, {id}, record);
                    drift.add_baseline(document_.parse(record));
                  });
    } else if (options_.filter.since != INT64_MIN) {
      report_.baseline = "the records before " + format_timestamp(options_.filter.since);
      LogFilter before = options_.filter;
      before.until = std::exchange(before.since, INT64_MIN);
      for_each_record(before, [&](const JsonValue& record) { drift.add_baseline(record); });
    }
  }

  void count(const JsonValue& record) {
    const auto member = [&](std::string_view key) -> const JsonValue& {
      return record.require(key, "the record");
    };
    const std::optional<bool> is_bad =
        options_.labels != nullptr ? options_.labels->is_bad(member("id").text()) : std::nullopt;
    report_.cases.add(is_bad);
    report_.versions[member("version").text()].add(is_bad);
    report_.outcomes[member("outcome").text()].add(is_bad);
    if (const JsonValue* fallback = record.find("fallback"))
      report_.fallbacks[fallback->require("cause", "the fallback").text()].add(is_bad);
    for (const JsonValue& rule : member("rules")) report_.rules[rule.text()].add(is_bad);
    for (const JsonValue& reason : member("reasons")) {
      const std::string_view code = reason.require("code", "a reason").text();
      report_.reasons[code].add(is_bad);
      report_.reason_texts[std::string(code)] = reason.require("text", "a reason").text();
    }

    const int64_t time = parse_timestamp(member("time").text()).value_or(0);
    report_.first_time = std::min(report_.first_time, time);
    report_.last_time = std::max(report_.last_time, time);
    report_.days[std::string(member("time").text().substr(0, 10))][member("outcome").text()].add(
        is_bad);

    for (size_t i = 0; is_bad && i < scores_.size(); ++i) {
      const JsonValue* results = member("scores").find(decision_->models[i].name);
      const JsonValue* score = results != nullptr ? results->find("score") : nullptr;
      if (const auto number = score ? score->to_number<double>() : std::nullopt)
        scores_[i].push_back({*number, *is_bad});
    }
  }

  void measure_models() {
    report_.has_labels = true;
    report_.notes.push_back(fmt::format(
        "{} of the {} match a record. Those who were declined seldom get one, so AUC and KS speak "
        "only of the others.",
        report_.cases.labelled, counted(options_.labels->size(), "label")));
    for (size_t i = 0; i < scores_.size(); ++i) {
      const DecisionModel& model = decision_->models[i];
      // The score of several classes is that of the likeliest, which ranks no risk.
      if (scores_[i].empty() || model.files[0].winner) continue;
      report_.models.emplace_back(model.name, std::move(scores_[i]),
                                  model.files[0].adverse == Adverse::High, options_.drift.bins);
    }
  }

  LogReader& reader_;
  ReportOptions options_;
  std::shared_ptr<const Decision> decision_;
  JsonDocument document_;
  std::vector<std::vector<LabelledScore>> scores_;  // By model.
  Report report_;
};

void write_tally(std::string_view key, const Tally& tally, int64_t total, JsonWriter& json) {
  json.key(key).begin_object();
  for (const auto& [name, cases] : tally.rows()) {
    cases.write(total, json.key(name).begin_object());
    json.end_object();
  }
  json.end_object();
}

}  // namespace

Report make_report(LogReader& reader, ReportOptions options) {
  return Reporter(reader, std::move(options)).make();
}

std::string Report::json() const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("format", kReportFormat).member("decision", decision);
  json.member("records", cases.count).member("erased", erased);
  json.member("from", format_timestamp(first_time)).member("to", format_timestamp(last_time));
  write_tally("versions", versions, cases.count, json);
  write_tally("outcomes", outcomes, cases.count, json);
  write_tally("fallbacks", fallbacks, cases.count, json);
  write_tally("rules", rules, cases.count, json);
  write_tally("reasons", reasons, cases.count, json);
  json.key("days").begin_object();
  for (const auto& [day, tally] : days) {
    json.key(day).begin_object();
    for (const auto& [outcome, some] : tally.rows()) json.member(outcome, some.count);
    json.end_object();
  }
  json.end_object();

  json.key("stability").begin_object().member("baseline", baseline);
  json.member("baseline_records", baseline_count).member("recent_records", recent_count);
  json.member("bins", drift_options.bins).member("floor", drift_options.psi_floor);
  json.key("values").begin_array();
  for (const Shift& shift : shifts) shift.write(json);
  json.end_array().end_object();

  if (has_labels) {
    json.member("labelled", cases.labelled).key("power").begin_array();
    for (const ModelPower& model : models) model.write(json);
    json.end_array();
  }
  json.key("notes").array(notes).end_object();
  return text + '\n';
}

}  // namespace tael::decision
