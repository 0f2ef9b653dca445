#include "jobs/follow_ups.h"

#include <cmath>
#include <future>
#include <list>

#include "api/backends.h"
#include "decision/engine/archive.h"
#include "decision/report/labels.h"
#include "table/table.h"

namespace tael {
namespace {

using decision::FollowUp;
using decision::FollowUpMessage;
using decision::FollowUpRecorder;

// A list, as stores do not move.
std::list<decision::Stores> open_replicas(const CaseSource& cases) {
  std::list<decision::Stores> replicas;
  for (const std::string& path : cases.state) {
    decision::StoreOptions options = cases.stores;
    options.state.path = path;
    // Opening the stores would make a folder whose name was misspelt.
    const decision::StateFolder existing(options.state, decision::StateFolder::Use::Read);
    replicas.emplace_back(std::move(options), false);
  }
  return replicas;
}

constexpr size_t kMostGoodLabels = 100;

struct OutcomeRow {
  std::string place;
  FollowUpMessage message;
};

std::vector<OutcomeRow> read_outcome_rows(const OutcomesJob& job, OutcomeTotals& totals) {
  TableOptions options = job.table;
  std::vector<std::string> texts = {std::exchange(options.label, {})};
  if (!job.time.empty()) texts.push_back(job.time);
  const std::span<const std::string> numbers(&job.amount, job.amount.empty() ? 0 : 1);
  std::vector<OutcomeRow> rows;
  TextMap<bool> labels;
  bool any_is_bad = false;
  const auto read_row = [&](const decision::KeyedRow& row, std::string_view place) {
    const std::optional<bool> is_bad = decision::read_label(row.texts[0], job.positive);
    totals.unlabelled += is_bad ? 0 : 1;
    if (!is_bad) return;
    if (row.id.empty()) fail(ErrorCode::InvalidArgument, "this label has no id");
    if (labels.emplace(row.id, *is_bad).first->second != *is_bad)
      fail(ErrorCode::InvalidArgument, "the id {} has another label above", in_quotes(row.id));
    any_is_bad |= *is_bad;
    if (!*is_bad && !job.positive.empty() && totals.good_labels.size() < kMostGoodLabels)
      totals.good_labels.emplace(trim(row.texts[0]));
    decision::LaterOutcome outcome{.is_bad = *is_bad};
    if (!job.positive.empty() && !is_number(trim(row.texts[0]))) outcome.kind = trim(row.texts[0]);
    if (!job.time.empty()) {
      const auto time = decision::value_from_text(row.texts[1], decision::Type::Timestamp);
      if (!time) {
        fail(ErrorCode::InvalidArgument, "{} is not {}", in_quotes(row.texts[1]),
             describe_type(decision::Type::Timestamp));
      }
      if (time->is_present()) outcome.time = time->micros();
    }
    if (!numbers.empty() && !std::isnan(row.numbers[0])) outcome.amount = row.numbers[0];
    rows.push_back(
        {std::string(place), {std::string(row.id), job.cases.tenant, outcome, job.may_replace}});
    rows.back().message.check();
  };
  decision::read_keyed_table(job.input, options, texts, numbers, read_row);
  // A misspelt word would put every case on record as good.
  if (!job.positive.empty() && !any_is_bad)
    fail(ErrorCode::InvalidArgument, "no row has the label {}", in_quotes(job.positive));
  return rows;
}

std::vector<FollowUp> record_and_wait(const FollowUpRecorder& recorder,
                                      std::vector<FollowUp> batch) {
  const auto result = std::make_shared<std::promise<std::pair<Status, std::vector<FollowUp>>>>();
  recorder.record(std::move(batch), [result](const Status& status, std::vector<FollowUp> done) {
    result->set_value({status, std::move(done)});
  });
  auto [status, recorded] = result->get_future().get();
  if (!status.ok()) throw Error(ErrorCode::Unavailable, status.message);
  return std::move(recorded);
}

// Records the outcomes of the cases that this replica decided, and returns the other rows.
std::vector<OutcomeRow> record_own_cases(const OutcomesJob& job, decision::Stores& stores,
                                         std::vector<OutcomeRow> rows, OutcomeTotals& totals) {
  // A transaction keeps a server's decisions waiting, so each is short.
  constexpr size_t kRowsInStep = 128;
  constexpr int64_t kStepsBetweenFilings = 512;
  const FollowUpRecorder recorder(stores);
  const auto refuse = [&](const OutcomeRow& row, const Status& status) {
    ++totals.refused;
    job.on_refusal(fmt::format("{}: {}", row.place, status.message));
  };
  std::vector<OutcomeRow> others;
  for (size_t next = 0, steps = 1; next < rows.size(); ++steps) {
    std::vector<FollowUp> batch;
    std::vector<const OutcomeRow*> sources;
    for (; next < rows.size() && batch.size() < kRowsInStep; ++next) {
      OutcomeRow& row = rows[next];
      const auto decided = at_place(row.place, [&] {
        std::string& id = row.message.id;
        auto found = recorder.find(job.cases.decision, job.cases.tenant, id);
        if (const std::string plain(decision::plain_id(id)); !found && plain != id) {
          found = recorder.find(job.cases.decision, job.cases.tenant, plain);
          if (found) id = plain;
        }
        return found;
      });
      // One that only the shared store knows belongs with its record, if that folder was given.
      if (!decided || (decided->decided.sequence == 0 && job.cases.state.size() > 1)) {
        others.push_back(std::move(row));
        continue;
      }
      batch.push_back(recorder.prepare(*decided, row.message));
      sources.push_back(&row);
    }
    if (batch.empty()) break;
    for (auto source = sources.begin();
         const FollowUp& done : record_and_wait(recorder, std::move(batch))) {
      const Status status = recorder.status_of(done);
      if (status.ok())
        ++(done.result == FollowUp::Result::Added ? totals.added : totals.known);
      else
        refuse(**source, status);
      ++source;
    }
    if (steps % kStepsBetweenFilings == 0) stores.log()->update_indexes();
  }
  stores.log()->update_indexes();
  return others;
}

}  // namespace

std::string record_review(const CaseSource& cases, const std::string& id, decision::Review review) {
  FollowUpMessage message{id, cases.tenant, std::move(review)};
  message.check();
  for (decision::Stores& stores : open_replicas(cases)) {
    const FollowUpRecorder recorder(stores);
    const std::optional<decision::DecidedCase> found =
        recorder.find(cases.decision, cases.tenant, id);
    if (!found || found->decided.sequence == 0) continue;
    if (!stores.is_shared() && stores.log()->setting("store").value_or("embedded") != "embedded") {
      fail(ErrorCode::InvalidArgument,
           "{} shares its cases with other replicas, so a review must be claimed there: give "
           "--store redis and --redis URL",
           stores.folder()->path());
    }
    const decision::Entry& decided = found->decided;
    auto version = decision::load_kept_version(stores.folder(), decided.version,
                                               {make_backend({}), decided.decision});
    const auto result = std::make_shared<std::promise<std::pair<Status, std::string>>>();
    const decision::LiveLists lists(decided.decision, stores);
    const auto find_version = [&](const std::string& /*hash*/) { return version; };
    recorder.record({*version, lists, find_version}, message,
                    [result](const Status& status, std::string answer) {
                      result->set_value({status, std::move(answer)});
                    });
    auto [status, answer] = result->get_future().get();
    if (status.ok()) return std::move(answer);
    throw Error(
        status.code == Status::Unavailable ? ErrorCode::Unavailable : ErrorCode::InvalidArgument,
        status.message);
  }
  fail(ErrorCode::NotFound, "no record has the id {}", in_quotes(id));
}

OutcomeTotals record_outcomes(const OutcomesJob& job) {
  OutcomeTotals totals;
  std::list<decision::Stores> replicas = open_replicas(job.cases);
  at_place(table_name(job.input), [&] {
    std::vector<OutcomeRow> rows = read_outcome_rows(job, totals);
    for (decision::Stores& stores : replicas)
      rows = record_own_cases(job, stores, std::move(rows), totals);
    for (const OutcomeRow& row : rows)
      job.on_refusal(
          fmt::format("{}: no record has the id {}", row.place, in_quotes(row.message.id)));
    totals.refused += std::ssize(rows);
  });
  return totals;
}

}  // namespace tael
