#include "jobs/decide.h"

#include <condition_variable>
#include <deque>
#include <filesystem>

#include "api/backends.h"
#include "decision/engine/decision_engine.h"
#include "jobs/ordered_work.h"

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
        problem = fmt::format("{}: line {}: {}", run_.file_name, row.line, row.status.message);
    }
    if (!problem.empty()) throw Error(ErrorCode::InvalidArgument, problem);
    if (!fatal_.ok()) fail(ErrorCode::InvalidArgument, "{}: {}", run_.file_name, fatal_.message);
  }

 private:
  bool decide(decision::RequestRow& given) {
    DecidedRow& row = rows_.emplace_back(DecidedRow{given.line, std::move(given.id)});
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
  const bool keeps_state = !job.stores.state.path.empty();
  decision::DecisionEngine engine(job.stores, make_backend(parse_device(job.device)));
  const decision::DecisionEngine::DeploymentPtr deployment = engine.open(job.folder);
  const decision::FeatureSet& features = deployment->live->decision().features;

  const std::string name = table_name(job.input);
  decision::RequestFileOptions reading = job.reading;
  reading.ids_are_kept = keeps_state;
  if (job.input != "-") reading.id_scope = std::filesystem::path(job.input).filename();
  const auto file = at_place(name, [&] {
    return std::make_unique<decision::RequestFile>(job.input, features.requests(), reading);
  });
  DecidingRun run{engine, deployment, *file, name, job.tenant, job.keep_going, visit};
  std::deque<BlockDecider> workers;
  run_in_order(keeps_state || !features.series.empty() ? 1 : job.threads,
               [&](int /*index*/) -> OrderedWorker& { return workers.emplace_back(run); });

  for (const std::string& note : file->notes()) run.totals.notes.push_back(name + ": " + note);
  if (run.totals.rows == 0) run.totals.notes.push_back(name + " has no rows");
  return std::move(run.totals);
}

}  // namespace tael
