#include "jobs/decide.h"

#include <condition_variable>
#include <deque>

#include "api/backends.h"
#include "jobs/answer_table.h"
#include "jobs/id_scope.h"
#include "jobs/ordered_work.h"
#include "jobs/overwrite.h"

namespace tael {
namespace {

// What the threads of one run share.
struct DecidingRun {
  decision::DecisionEngine& engine;
  decision::DecisionEngine::DeploymentPtr deployment;
  decision::RequestFile& file;
  std::string file_name;
  std::string tenant;
  bool keeps_going = false;
  FunctionRef<void(const DecidedRow&)> visit;

  DecideTotals totals;
};

// Decides a block's rows without waiting for each one's sync, so that they share commits.
class BlockDecider : public OrderedWorker {
 public:
  explicit BlockDecider(DecidingRun& run) : run_(run) {}

  bool take() override {
    return at_place(run_.file_name, [&] { return run_.file.read(block_); });
  }

  void work() override {
    rows_.clear();
    fatal_ = attempt([&] {
      run_.file.for_each(block_, [&](decision::RequestRow& row) { return decide(row); });
    });
    std::unique_lock lock(mutex_);
    all_replied_.wait(lock, [&] { return unanswered_ == 0; });
  }

  void deliver() override {
    std::string problem;
    for (const DecidedRow& row : rows_) {
      ++run_.totals.rows;
      run_.totals.failed_rows += !row.status.ok();
      if (row.status.ok() || run_.keeps_going)
        run_.visit(row);
      else if (problem.empty())
        problem =
            fmt::format("{}: {} {}: {}", run_.file_name, row.unit, row.line, row.status.message);
    }
    if (!problem.empty()) throw Error(ErrorCode::InvalidArgument, problem);
    if (!fatal_.ok()) fail(ErrorCode::InvalidArgument, "{}: {}", run_.file_name, fatal_.message);
  }

 private:
  bool decide(decision::RequestRow& given) {
    DecidedRow& row =
        rows_.emplace_back(DecidedRow{given.line, run_.file.unit(), std::move(given.id)});
    if (!given.problem.empty()) {
      row.status = {Status::InvalidArgument, given.problem};
      return run_.keeps_going;
    }
    std::unique_lock lock(mutex_);
    ++unanswered_;
    lock.unlock();
    run_.engine.decide(run_.deployment, {.tenant = run_.tenant, .typed = &given.body},
                       [this, &row](decision::Reply reply) {
                         const std::lock_guard replying(mutex_);
                         has_failed_ |= !reply.status.ok();
                         row.status = std::move(reply.status);
                         row.answer = std::move(reply.answer);
                         if (--unanswered_ == 0) all_replied_.notify_one();
                       });
    lock.lock();
    return run_.keeps_going || !has_failed_;
  }

  DecidingRun& run_;
  Block block_;
  std::deque<DecidedRow> rows_;  // A deque never moves them.
  Status fatal_;

  std::mutex mutex_;
  std::condition_variable all_replied_;
  int64_t unanswered_ = 0;
  bool has_failed_ = false;
};

}  // namespace

DecideTotals decide_table(const DecideJob& job, FunctionRef<void(const DecidedRow&)> visit) {
  decision::DecisionEngine engine(job.stores, make_backend(parse_device(job.device)));
  const FilesRead loaded;
  const decision::DecisionEngine::DeploymentPtr deployment = engine.open(job.folder);
  refuse_to_overwrite(loaded, job.output);
  refuse_to_overwrite(job.stores.state.path, job.output);
  if (job.stores.state.path.empty()) return decide_table(engine, deployment, job, visit);

  IdScope scope(job.input, deployment->live->decision(), job.reading, job.tenant, engine.stores());
  DecideJob scoped = job;
  scoped.reading.ids_are_kept = true;
  scoped.reading.id_scope = scope.text();
  try {
    DecideTotals totals = decide_table(engine, deployment, scoped, [&](const DecidedRow& row) {
      if (row.status.ok()) scope.note_answered(row.line);
      visit(row);
    });
    scope.finish(totals.failed_rows == 0);
    if (scope.is_known_file()) {
      totals.notes.push_back(job.input +
                             ": its rows have no ids, and it was decided before, so those that "
                             "were answered then got the same answers and no new record. If they "
                             "are new requests, give the file another name");
    }
    return totals;
  } catch (const Error&) {
    attempt([&] { scope.finish(false); });
    throw;
  }
}

DecideTotals decide_table(decision::DecisionEngine& engine,
                          const decision::DecisionEngine::DeploymentPtr& deployment,
                          const DecideJob& job, FunctionRef<void(const DecidedRow&)> visit) {
  const decision::Decision& decision = deployment->live->decision();
  const std::string name = table_name(job.input);
  const auto file = at_place(name, [&] {
    return std::make_unique<decision::RequestFile>(job.input, decision.features.requests(),
                                                   job.reading);
  });
  std::optional<AnswerTable> answers;
  if (!job.output.empty()) {
    refuse_to_overwrite(job.input, job.output);
    answers.emplace(decision, job.output, file->id_column(), job.keep_going);
  }
  const auto deliver = [&](const DecidedRow& row) {
    if (answers) answers->add(row.id, row.status, row.answer);
    visit(row);
  };
  DecidingRun run{engine, deployment, *file, name, job.tenant, job.keep_going, deliver};
  const bool needs_order = engine.stores().log() != nullptr || !decision.features.series.empty();
  std::deque<BlockDecider> workers;
  run_in_order(needs_order ? 1 : job.threads,
               [&](int /*index*/) -> OrderedWorker& { return workers.emplace_back(run); });
  if (answers) answers->commit();

  for (const std::string& note : file->notes()) run.totals.notes.push_back(name + ": " + note);
  if (run.totals.rows == 0) run.totals.notes.push_back(name + " has no rows");
  return std::move(run.totals);
}

}  // namespace tael
