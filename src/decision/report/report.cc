#include "decision/report/report.h"

#include <algorithm>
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

// What tells a model file from every other, under whatever name and in whichever version.
std::string identity_of(const ModelFile& file) {
  return fmt::format("{} {}", file.digest, file.adverse == Adverse::High);
}

// What the report needs to know of one version's model.
struct ModelOfVersion {
  struct File {
    std::string name;
    std::string identity;
    bool high_is_bad = true;
    bool ranks_risk =
        true;  // The score of several classes is that of the likeliest, which does not.
  };
  std::vector<File> files;

  explicit ModelOfVersion(const DecisionModel& model) {
    for (const ModelFile& file : model.files)
      files.push_back({file.file, identity_of(file), file.adverse == Adverse::High, !file.winner});
  }
  bool is_same_as(const ModelOfVersion& other) const {
    return std::ranges::equal(files, other.files, {}, &File::identity, &File::identity);
  }
};
using ModelsOfVersion = std::map<std::string, ModelOfVersion, std::less<>>;

// The labelled scores that one file gave under one model's name.
struct ScoresOfFile {
  std::string model;
  ModelOfVersion::File file;
  std::set<std::string> versions;
  std::vector<LabelledScore> scores;
};

// Picks the half of some records that took place first, as they go by in the order of the log.
class EarlierHalf {
 public:
  explicit EarlierHalf(std::vector<int64_t> times) {
    const auto middle = times.begin() + std::ssize(times) / 2;
    std::ranges::nth_element(times, middle);
    median_ = *middle;
    ties_ = std::count(times.begin(), middle, median_);
  }
  bool takes(int64_t time) { return time < median_ || (time == median_ && ties_-- > 0); }

 private:
  int64_t median_ = 0;
  int64_t ties_ = 0;
};

class Reporter {
 public:
  Reporter(LogReader& reader, ReportOptions options)
      : reader_(reader),
        options_(std::move(options)),
        since_(std::exchange(options_.filter.since, INT64_MIN)),
        // The filter's own end makes each pass see the same records of a log that is being written.
        until_(std::exchange(options_.filter.until, wall_time() + 1)) {}

  Report make() && {
    std::vector<int64_t> times = survey();
    Drift drift(*decision_, options_.drift);
    read_baseline(drift);
    std::optional<EarlierHalf> half;
    if (drift.baseline_count() == 0) {
      report_.baseline = "the earlier half of these records";
      half.emplace(std::move(times));
      EarlierHalf first_pass = *half;
      for_each_record(since_, until_, [&](const JsonValue& record, const Entry& entry) {
        if (first_pass.takes(entry.time)) drift.add_baseline(record, other_models(entry));
      });
    }
    for_each_record(since_, until_, [&](const JsonValue& record, const Entry& entry) {
      if (!half || !half->takes(entry.time)) drift.add_recent(record, other_models(entry));
      count(record, entry);
    });

    report_.drift_options = options_.drift;
    report_.baseline_count = drift.baseline_count();
    report_.recent_count = drift.recent_count();
    report_.shifts = drift.shifts();
    if (std::min(drift.baseline_count(), drift.recent_count()) < kLeastForPsi)
      report_.notes.emplace_back("With so few records, chance alone can make PSI large.");
    for (const auto& [what, count] : shortfalls_) {
      report_.notes.push_back(fmt::format("The feature '{}' was {} in {} of the {}.", what.first,
                                          what.second, count,
                                          counted(report_.cases.count, "record")));
    }
    if (options_.labels != nullptr) measure_models();
    return std::move(report_);
  }

 private:
  // By the times of the requests, which are those that the report shows.
  void for_each_record(int64_t since, int64_t until,
                       FunctionRef<void(const JsonValue&, const Entry&)> visit) {
    reader_.for_each(options_.filter, [&](const LogRecord& record) {
      const Entry& entry = record.entry;
      if (!entry.is_erased && entry.time >= since && entry.time < until)
        visit(document_.parse(record.json), entry);
    });
  }

  std::shared_ptr<const Decision> load(const std::string& version) const {
    return load_version_copy(reader_.version_copy(version), {options_.backend, report_.decision});
  }

  const ModelsOfVersion& models_of(const std::string& version) {
    const auto [known, is_new] = models_.try_emplace(version);
    if (!is_new) return known->second;
    const auto decision = version == decision_->version ? decision_ : load(version);
    for (const DecisionModel& model : decision->models)
      known->second.try_emplace(model.name, model);
    return known->second;
  }

  // The newest version's models that were other models, or none, when this record was made.
  std::vector<std::string> other_models(const Entry& entry) {
    std::vector<std::string> names;
    for (const auto& [name, model] : models_of(decision_->version)) {
      const ModelsOfVersion& then = models_of(entry.version);
      if (const auto same = then.find(name); same != then.end() && same->second.is_same_as(model))
        continue;
      names.push_back(name);
      add_note(
          fmt::format("Not every record was scored by the model '{}' of version {:.12}. The PSI of "
                      "its scores covers only those that were.",
                      name, decision_->version),
          report_.notes);
    }
    return names;
  }

  // Loads the newest version, and returns the times of the records that can be read.
  std::vector<int64_t> survey() {
    std::set<std::string> names;
    std::string newest;
    std::vector<int64_t> times;
    reader_.for_each(options_.filter, [&](const LogRecord& record) {
      if (record.entry.time < since_ || record.entry.time >= until_) return;
      names.insert(record.entry.decision);
      report_.erased += record.entry.is_erased;
      if (record.entry.is_erased) return;
      newest = record.entry.version;
      times.push_back(record.entry.time);
    });
    if (times.empty()) fail(ErrorCode::NotFound, "there is no such record to report on");
    if (names.size() > 1) {
      fail(ErrorCode::InvalidArgument, "these records are of {}: choose one with --decision",
           list_in_quotes(std::vector(names.begin(), names.end())));
    }
    report_.decision = options_.filter.decision = *names.begin();
    decision_ = load(newest);
    for (const Rule& rule : decision_->rules) report_.rules[rule.name];
    return times;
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
                    drift.add_baseline(document_.parse(record), {});
                  });
    } else if (since_ != INT64_MIN) {
      report_.baseline = "the records before " + format_timestamp(since_);
      for_each_record(INT64_MIN, since_, [&](const JsonValue& record, const Entry& entry) {
        drift.add_baseline(record, other_models(entry));
      });
    }
  }

  void count(const JsonValue& record, const Entry& entry) {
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
    if (const JsonValue* notes = record.find("notes")) {
      for (const JsonValue& note : *notes) {
        if (note.text() == flaw_name(Flaw::Incomplete) || note.text() == flaw_name(Flaw::Lost))
          ++shortfalls_[{std::string(note.key()), std::string(note.text())}];
      }
    }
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

    if (is_bad) add_scores(record, entry.version, *is_bad);
  }

  // Two models' scores have no common scale, so each file's are kept apart.
  void add_scores(const JsonValue& record, const std::string& version, bool is_bad) {
    for (const auto& [name, model] : models_of(version)) {
      const JsonValue* results = record.require("scores", "the record").find(name);
      const JsonValue* score = results != nullptr ? results->find("score") : nullptr;
      const std::optional<double> number =
          score != nullptr ? score->to_number<double>() : std::nullopt;
      auto file = model.files.begin();
      if (model.files.size() > 1) {
        // A cached score does not say which file gave it.
        const JsonValue* choices = record.find("chosen");
        const JsonValue* chosen = choices != nullptr ? choices->find(name) : nullptr;
        file = std::ranges::find(model.files, chosen != nullptr ? chosen->text() : "",
                                 &ModelOfVersion::File::name);
      }
      if (!number || file == model.files.end() || !file->ranks_risk) continue;
      auto kept = std::ranges::find_if(scores_, [&, &model_name = name](const ScoresOfFile& each) {
        return each.model == model_name && each.file.identity == file->identity;
      });
      if (kept == scores_.end()) kept = scores_.insert(kept, {name, *file});
      kept->versions.insert(version);
      kept->scores.push_back({*number, is_bad});
    }
  }

  void measure_models() {
    report_.has_labels = true;
    report_.notes.push_back(fmt::format(
        "{} of the {} match a record. Those who were declined seldom get one, so AUC and KS speak "
        "only of the others.",
        report_.cases.labelled, counted(options_.labels->size(), "label")));
    for (ScoresOfFile& each : scores_) {
      ModelPower& power = report_.models.emplace_back(each.model, std::move(each.scores),
                                                      each.file.high_is_bad, options_.drift.bins);
      power.file = each.file.name;
      power.versions.assign(each.versions.begin(), each.versions.end());
    }
  }

  LogReader& reader_;
  ReportOptions options_;
  int64_t since_;
  int64_t until_;
  std::shared_ptr<const Decision> decision_;
  std::map<std::string, ModelsOfVersion> models_;  // By version.
  JsonDocument document_;
  std::vector<ScoresOfFile> scores_;
  std::map<std::pair<std::string, std::string>, int64_t> shortfalls_;  // By window and note.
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
