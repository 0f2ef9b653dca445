#include <condition_variable>
#include <deque>

#include "api/backends.h"
#include "base/thread_pool.h"
#include "cli/commands.h"
#include "cli/state_flags.h"
#include "cli/table_flags.h"
#include "decision/engine/decision_engine.h"
#include "decision/engine/request_file.h"
#include "jobs/ordered_work.h"
#include "table/table.h"

namespace tael::cli {
namespace {

// What the threads of one run share.
struct DecidingRun {
  decision::DecisionEngine& engine;
  decision::DecisionEngine::DeploymentPtr deployment;
  decision::RequestFile& file;
  std::string file_name;
  std::string tenant;
  bool keeps_going = false;

  int64_t rows = 0;
  int64_t failed_rows = 0;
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
    for (const Row& row : rows_) {
      ++run_.rows;
      if (row.status.ok()) {
        print_text(row.answer);
        print_text("\n");
        continue;
      }
      const std::string message =
          fmt::format("{}: line {}: {}", run_.file_name, row.line, row.status.message);
      if (run_.keeps_going)
        report(row, message);
      else if (problem.empty())
        problem = message;
    }
    if (!problem.empty()) throw Error(ErrorCode::InvalidArgument, problem);
    if (!fatal_.ok()) fail(ErrorCode::InvalidArgument, "{}: {}", run_.file_name, fatal_.message);
  }

 private:
  struct Row {
    int64_t line = 0;
    std::string id;
    Status status;
    std::string answer;
  };

  bool decide(decision::RequestRow& given) {
    Row& row = rows_.emplace_back(Row{given.line, std::move(given.id)});
    if (!given.problem.empty()) {
      row.status = {Status::InvalidArgument, given.problem};
      return run_.keeps_going;
    }
    std::unique_lock lock(mutex_);
    ++unanswered_;
    lock.unlock();
    run_.engine.decide(run_.deployment, {given.body, run_.tenant},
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

  void report(const Row& row, const std::string& message) {
    ++run_.failed_rows;
    fmt::print(stderr, "tael: {}\n", message);
    std::string line;
    JsonWriter(line)
        .begin_object()
        .member("id", row.id)
        .member("error", row.status.message)
        .end_object();
    print_text(line + '\n');
  }

  DecidingRun& run_;
  Block block_;
  std::deque<Row> rows_;  // A deque never moves them.
  Status fatal_;

  std::mutex mutex_;
  std::condition_variable all_replied_;
  int64_t unanswered_ = 0;
  bool has_failed_ = false;
};

class DecideCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"FOLDER", &folder_, "", "A decision folder", true},
               {"INPUT", &input_, "",
                "Requests in JSON, or a table of inputs in CSV or JSON Lines; - is standard input",
                true},
           } +
           stores_.options(
               "Record each decision here, and keep windows and ids (default: nowhere)") +
           Options{
               {"--id", &id_, "COL",
                "The column that names each row (default: id, or else its line)"},
               {"--tenant", &tenant_, "NAME", "Whose requests they are (default: default)"},
               {"--keep-going", &keep_going_, "",
                "Print an error in place of each answer that fails, then exit with status 3"},
               {"--device", &device_, "DEVICE", "cpu (the default), cuda, cuda:N or auto"},
               {.names = "--threads",
                .target = &threads_,
                .value = "N",
                .help =
                    "Default: one a core. With windows or --state, rows go one at a time, in order",
                .least = 1,
                .most = 1024},
           } +
           table_.options("Reading a table");
  }

  std::string notes() const override {
    return "Prints a line of JSON for each answer, in order.\nExample:\n"
           "  tael decide examples/credit examples/credit/request.json --state state";
  }

  Exit run() override {
    const decision::StoreOptions stores = stores_.resolve();
    const bool keeps_state = !stores.state.path.empty();
    if (!keeps_state && !stores.state.key_file.empty())
      fail(ErrorCode::InvalidArgument, "--key-file needs --state");
    decision::DecisionEngine engine(stores, make_backend(parse_device(device_)));
    const decision::DecisionEngine::DeploymentPtr deployment = engine.open(folder_);
    const decision::FeatureSet& features = deployment->live->decision().features;

    const std::string name = table_name(input_);
    const auto file = at_place(name, [&] {
      return std::make_unique<decision::RequestFile>(
          input_, features.requests(),
          decision::RequestFileOptions{.table = table_.resolve(id_, ""),
                                       .ids_are_kept = keeps_state});
    });
    DecidingRun run{engine, deployment, *file, name, tenant_, keep_going_};
    std::deque<BlockDecider> workers;
    const int threads = keeps_state || !features.series.empty() ? 1 : threads_;
    run_in_order(threads,
                 [&](int /*index*/) -> OrderedWorker& { return workers.emplace_back(run); });

    for (const std::string& note : file->notes()) fmt::print(stderr, "tael: {}: {}\n", name, note);
    if (run.rows == 0) fmt::print(stderr, "tael: {} has no rows\n", name);
    if (run.failed_rows == 0) return Exit::Success;
    fmt::print(stderr, "tael: no answer for {} of {}\n", run.failed_rows, counted(run.rows, "row"));
    return Exit::CheckFailed;
  }

 private:
  std::string folder_;
  std::string input_;
  StoreFlags stores_;
  TableFlags table_;
  std::string id_;
  std::string tenant_ = "default";
  bool keep_going_ = false;
  std::string device_ = "cpu";
  int threads_ = available_cores();
};

}  // namespace

std::unique_ptr<Command> make_decide_command() { return std::make_unique<DecideCommand>(); }

}  // namespace tael::cli
