#include "decision/report/report.h"

#include <algorithm>
#include <set>

#include "base/settings.h"
#include "decision/engine/archive.h"
#include "decision/folder/record.h"
#include "decision/log/follow_up.h"
#include "decision/report/file_decisions.h"
#include "decision/report/follow_up_table.h"
#include "decision/rules/calendar.h"

namespace tael::decision {
namespace {

int32_t month_of(int64_t time) {
  const CivilTime civil = to_civil(time);
  return 12 * civil.year + civil.month - 1;
}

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

// The scores that one file gave under one model's name.
struct ScoresOfFile {
  std::string model;
  ModelOfVersion::File file;
  std::set<std::string> versions;
  std::vector<ScoredCase> scores;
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
      : reader_(reader), options_(std::move(options)), filter_(options_.filter) {
    filter_.requested_since = std::exchange(filter_.since, INT64_MIN);
    // This end makes each pass see the same records of a log that is being written.
    filter_.requested_until = std::exchange(filter_.until, wall_time() + 1);
  }

  Report make() && {
    std::vector<int64_t> times = survey();
    Splitter splitter(*decision_, options_.groups);
    choose_amount();
    read_follow_ups();
    Drift drift(*decision_, options_.drift);
    read_baseline(drift);
    std::optional<EarlierHalf> half;
    if (drift.baseline_count() == 0) {
      report_.baseline = "the earlier half of these records";
      half.emplace(std::move(times));
      EarlierHalf first_pass = *half;
      reader_.for_each(filter_, [&](const LogRecord& record) {
        if (!record.entry.is_erased && first_pass.takes(record.entry.time))
          drift.add_baseline(document_.parse(record.json), other_models(record.entry));
      });
    }
    for_each_record(filter_, [&](const JsonValue& record, const Entry& entry) {
      count(record, entry);
      const FollowUpTable::Reviewed* review = follow_ups_.review_of(entry);
      splitter.add(record, review != nullptr ? &review->prices : nullptr);
      const bool is_recent = !half || !half->takes(entry.time);
      drift.add_later(record, other_models(entry), is_recent, rows_.back().month);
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
    check_approvals();
    if (report_.has_labels) {
      note_labels();
      measure_models();
    }
    report_.splits = splitter.finish(rows_, report_.models, report_.notes);
    return std::move(report_);
  }

 private:
  void for_each_record(const LogFilter& filter,
                       FunctionRef<void(const JsonValue&, const Entry&)> visit) {
    reader_.for_each(filter, [&](const LogRecord& record) {
      if (!record.entry.is_erased) visit(document_.parse(record.json), record.entry);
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
  const std::vector<std::string>& other_models(const Entry& entry) {
    const auto [known, is_new] = other_models_.try_emplace(entry.version);
    std::vector<std::string>& names = known->second;
    if (!is_new) return names;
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

  // Loads the newest version, lists the months, and returns the times of the records that can be
  // read.
  std::vector<int64_t> survey() {
    std::set<std::string> names;
    std::string newest;
    std::vector<int64_t> times;
    reader_.scan(filter_, {.opens_records = false}, [&](const LogRecord& record) {
      names.insert(record.entry.decision);
      report_.erased += record.entry.is_erased;
      if (record.entry.is_erased) return true;
      newest = record.entry.version;
      times.push_back(record.entry.time);
      return true;
    });
    if (times.empty()) fail(ErrorCode::NotFound, "there is no such record to report on");
    if (names.size() > 1) {
      fail(ErrorCode::InvalidArgument, "these records are of {}: choose one with {}",
           list_in_quotes(std::vector(names.begin(), names.end())), setting_name("--decision"));
    }
    report_.decision = filter_.decision = *names.begin();
    decision_ = load(newest);
    for (const Rule& rule : decision_->rules) report_.rules[rule.name];
    list_months(times);
    return times;
  }

  void list_months(std::span<const int64_t> times) {
    MaturityOptions& maturity = report_.maturity = options_.maturity;
    maturity.age = maturity.age.value_or(MaturityOptions::kUsualAge);
    maturity.as_of = maturity.as_of.value_or(filter_.until);
    std::map<int32_t, int64_t> latest;
    for (const int64_t time : times) {
      int64_t& known = latest.try_emplace(month_of(time), time).first->second;
      known = std::max(known, time);
    }
    for (const auto& [month, time] : latest) {
      months_[month] = static_cast<int32_t>(report_.months.size());
      report_.months.push_back(
          {format_timestamp(time).substr(0, 7), time + *maturity.age <= *maturity.as_of});
    }
    std::tie(report_.first_time, report_.last_time) =
        std::pair(std::ranges::min(times), std::ranges::max(times));
  }

  void choose_amount() {
    if (options_.capacities.empty()) return;
    const std::string name = options_.amount.empty() ? "amount" : options_.amount;
    const InputField* field = decision_->features.requests().find(name);
    if (field != nullptr && field->type == Type::Number && !field->is_array()) {
      report_.amount = name;
    } else if (!options_.amount.empty()) {
      fail(ErrorCode::InvalidArgument, "{} takes an input that is a number, and {} is none",
           setting_name("--amount"), in_quotes(name));
    }
  }

  void read_follow_ups() {
    follow_ups_ = FollowUpTable(reader_, filter_, options_.maturity.as_of.value_or(INT64_MAX));
    report_.has_labels = options_.labels != nullptr || follow_ups_.has_outcomes();
    if (!report_.has_labels && !options_.capacities.empty()) {
      fail(ErrorCode::InvalidArgument,
           "{} needs to know which cases went bad: record outcomes, or give {}",
           setting_name("--capacity"), setting_name("--labels"));
    }
    // Whoever sends only defaults or chargebacks does not mean that every case went bad.
    report_.maturity.assumes_good |= options_.labels == nullptr && follow_ups_.has_outcomes() &&
                                     !follow_ups_.has_good_outcomes();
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
    } else if (filter_.requested_since != INT64_MIN) {
      report_.baseline = "the records before " + format_timestamp(filter_.requested_since);
      LogFilter earlier = filter_;
      earlier.requested_until = std::exchange(earlier.requested_since, INT64_MIN);
      for_each_record(earlier, [&](const JsonValue& record, const Entry& entry) {
        drift.add_baseline(record, other_models(entry));
      });
    }
  }

  bool is_approval(std::string_view outcome) const {
    if (!options_.approvals.empty()) return std::ranges::count(options_.approvals, outcome) > 0;
    return std::ranges::any_of(
        std::array{"approve", "approved", "accept", "accepted"},
        [&](const char* word) { return equal_ignoring_case(outcome, word); });
  }

  // Returns the case's last outcome.
  std::string_view settle(std::string_view first, const std::string* reviewed,
                          Settlement& counts) const {
    const std::string_view last = reviewed != nullptr ? *reviewed : first;
    counts.approved += is_approval(last) ? 1 : 0;
    if (is_referral(first)) {
      ++counts.referrals;
      counts.settled += reviewed != nullptr ? 1 : 0;
      return last;
    }
    Share& side = is_approval(first) ? counts.high_side : counts.low_side;
    ++side.total;
    side.count += is_approval(first) != is_approval(last) ? 1 : 0;
    ++counts.overrides.total;
    counts.overrides.count += first != last ? 1 : 0;
    return last;
  }

  // Whether the case went bad, as far as the report may know it.
  std::optional<bool> judge(std::string_view id, const Entry& entry, std::string_view last_outcome,
                            Vintage& vintage) {
    const FollowUpTable::Outcome* recorded = follow_ups_.outcome_of(entry);
    std::optional<bool> is_bad =
        options_.labels != nullptr ? options_.labels->is_bad(id) : std::nullopt;
    labels_matched_ += is_bad ? 1 : 0;
    if (recorded != nullptr) {
      labels_disputed_ += is_bad == !recorded->is_bad ? 1 : 0;
      is_bad = is_bad.value_or(recorded->is_bad);
    }
    const bool assumes_good = report_.maturity.assumes_good;
    if (!vintage.is_matured) {
      vintage.cases.add(std::nullopt);
      labels_too_young_ += is_bad ? 1 : 0;
      return options_.maturity.age || assumes_good ? std::nullopt : is_bad;
    }
    if (!is_bad && assumes_good && !turns_down(last_outcome)) is_bad = false;
    vintage.cases.add(is_bad);
    if (recorded != nullptr && is_bad == true) vintage.loss += recorded->loss;
    return is_bad;
  }

  void count(const JsonValue& record, const Entry& entry) {
    const auto member = [&](std::string_view key) -> const JsonValue& {
      return record.require(key, "the record");
    };
    CaseRow& row = rows_.emplace_back();
    row.day = static_cast<int32_t>((entry.time - kEarliestTimestamp) / kMicrosPerDay);
    row.month = months_.at(month_of(entry.time));
    Vintage& vintage = report_.months[row.month];
    const std::string_view first = member("outcome").text();
    const FollowUpTable::Reviewed* review = follow_ups_.review_of(entry);
    const std::string* reviewed = review != nullptr ? &review->outcome : nullptr;
    settle(first, reviewed, vintage.settlement);
    const std::string_view last = settle(first, reviewed, report_.settlement);
    row.is_approved = is_approval(last);
    const std::optional<bool> is_bad = row.is_bad =
        judge(member("id").text(), entry, last, vintage);
    if (reviewed != nullptr) report_.reviews[{std::string(first), *reviewed}].add(is_bad);
    if (const JsonValue* amount =
            report_.amount.empty() ? nullptr : find_input(member("inputs"), report_.amount))
      row.amount = std::abs(amount->to_number<double>().value_or(0));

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

    report_.days[std::string(member("time").text().substr(0, 10))][first].add(is_bad);
    if (report_.has_labels) add_scores(record, entry.version);
  }

  // Two models' scores have no common scale, so each file's are kept apart.
  void add_scores(const JsonValue& record, const std::string& version) {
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
      const JsonValue* points = results->find("points");
      kept->scores.push_back({*number,
                              points != nullptr ? points->to_number<double>().value_or(NAN) : NAN,
                              rows_.size() - 1});
    }
  }

  // Every group of a policy that calls its approvals something else would seem to be treated alike.
  void check_approvals() const {
    if (report_.settlement.approved > 0 ||
        (options_.groups.by.empty() && options_.approvals.empty()))
      return;
    std::vector<std::string> names;
    for (const auto& [name, cases] : report_.outcomes.rows()) names.push_back(name);
    fail(ErrorCode::InvalidArgument,
         "none of these records was approved: they have {}, and {} names the outcomes that are "
         "approvals",
         list_in_quotes(names), setting_name("--approve"));
  }

  void note_labels() {
    std::vector<std::string>& notes = report_.notes;
    const MaturityOptions& maturity = report_.maturity;
    notes.push_back(
        (options_.labels != nullptr
             ? fmt::format("{} of the {} match a record.", labels_matched_,
                           counted(options_.labels->size(), "label"))
             : fmt::format("{} of the {} count as good or bad.", report_.cases.labelled,
                           counted(report_.cases.count, "record"))) +
        " Those who were declined seldom have an outcome, so AUC and KS speak only of the others.");
    if (labels_disputed_ > 0) {
      notes.push_back(
          fmt::format("For {}, the labels contradict the recorded outcome, and are used.",
                      counted(labels_disputed_, "record")));
    }
    if (maturity.assumes_good) {
      notes.push_back(fmt::format(
          "{} matured case with no outcome counts as good, unless it was declined.",
          options_.maturity.assumes_good ? "A" : "Only bad outcomes are on record, so a"));
    }
    if (labels_too_young_ > 0) {
      notes.push_back(fmt::format(
          "The months that are under {:.6g} days old have not matured. They have {}, which {}. {} "
          "sets that age.",
          share_of(*maturity.age, kMicrosPerDay), counted(labels_too_young_, "outcome"),
          options_.maturity.age || maturity.assumes_good
              ? "no figure counts"
              : "the overall figures count and those by month do not",
          setting_name("--maturity")));
    }
  }

  void measure_models() {
    for (ScoresOfFile& each : scores_) {
      ModelPower power(std::move(each.scores), each.file.high_is_bad, rows_, options_.drift.bins,
                       options_.capacities);
      if (power.overall.cases.labelled == 0) continue;
      power.name = each.model;
      power.file = each.file.name;
      power.versions.assign(each.versions.begin(), each.versions.end());
      const auto by_month = power.by_part(rows_, report_.months.size(), [&](size_t row) {
        return report_.months[rows_[row].month].is_matured ? rows_[row].month : -1;
      });
      for (size_t i = 0; i < by_month.size(); ++i) report_.months[i].models.push_back(by_month[i]);
      report_.models.push_back(std::move(power));
    }
  }

  LogReader& reader_;
  const ReportOptions options_;
  LogFilter filter_;
  std::shared_ptr<const Decision> decision_;
  std::map<std::string, ModelsOfVersion> models_;  // These two are by version.
  std::map<std::string, std::vector<std::string>> other_models_;
  std::map<int32_t, int32_t> months_;  // Each one's place in the report, by month_of().
  FollowUpTable follow_ups_;
  JsonDocument document_;
  std::vector<CaseRow> rows_;
  std::vector<ScoresOfFile> scores_;
  std::map<std::pair<std::string, std::string>, int64_t> shortfalls_;  // By window and note.
  int64_t labels_matched_ = 0;
  int64_t labels_disputed_ = 0;
  int64_t labels_too_young_ = 0;
  Report report_;
};

}  // namespace

Report make_report(LogReader& reader, ReportOptions options) {
  return Reporter(reader, std::move(options)).make();
}

}  // namespace tael::decision
