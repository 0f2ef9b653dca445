#include "jobs/backfill.h"

#include "cli/commands.h"
#include "cli/request_flags.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class BackfillCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"FOLDER", &job_.folder, "", "A decision folder", true},
               {"HISTORY", &job_.history, "", "Past requests, as 'tael decide' takes them"},
               {"--events", &event_files_, "NAME=FILE",
                "Past events of this name, such as repayments; may be repeated"},
               {"-o,--output", &output_, "OUT",
                "Where to write the features, as CSV or OUT.parquet (default: standard output, "
                "unless they are "
                "loaded into a store)"},
               {"--tensors,--subgraphs", &job_.outputs.tensors, "DIR",
                "Write the tensors of each subgraph and sequence here, as NPY, in the order of "
                "the features"},
               {"--only", &job_.only, "FILE",
                "Write only the requests whose ids are lines of this file"},
               {"--id", &id_, "COL",
                "The column that names each row (default: id, or else its line)"},
               {"--time", &time_, "COL",
                "The column of times, where the decision has no input for them"},
               {"--arrived", &arrived_, "COL",
                "The column that says when a row became known, in the files that have it; no "
                "earlier request sees the row"},
               {"--outcome", &outcome_, "COL",
                "The column that says how each request was decided, for windows over outcomes"},
               {.names = "--order",
                .target = &order_,
                .value = "time|arrival",
                .help =
                    "Whether a row sees all that took place before it (the default), or only the "
                    "rows above it, as a server that got them in this order would have",
                .choices = {"time", "arrival"}},
               {.names = "--threads",
                .target = &job_.threads,
                .value = "N",
                .help = "Default: one a core",
                .least = 1,
                .most = 1024},
               {.names = "--memory",
                .target = &job_.memory_megabytes,
                .value = "MB",
                .help = "How much of the work is held in memory (default 64). The rest goes to a "
                        "temporary file, in TMPDIR",
                .least = 0,
                .most = BackfillJob::kMostMegabytes},
           } +
           stores_.options("Add the events to this folder's windows, once for each id") +
           Options{{"--tenant", &job_.tenant, "NAME", "Whose ids they are (default: default)"}} +
           requests_.options("Reading a table");
  }

  std::string notes() const override {
    return "Examples:\n  tael backfill fraud payments.csv -o features.csv\n"
           "  tael backfill fraud payments.csv --events chargebacks=chargebacks.csv --state state";
  }

  Exit run() override {
    for (const std::string& given : event_files_) {
      const size_t equals = given.find('=');
      if (equals == given.npos)
        fail(ErrorCode::InvalidArgument, "--events takes NAME=FILE, not '{}'", given);
      job_.events.emplace_back(given.substr(0, equals), given.substr(equals + 1));
    }
    job_.reading = requests_.resolve(id_, time_);
    job_.reading.arrived = arrived_;
    job_.reading.outcome = outcome_;
    if (order_ == "arrival") job_.order = decision::HistoryOrder::Arrival;
    job_.stores = stores_.resolve();
    if (!job_.loads() || !output_.empty() || !job_.outputs.tensors.empty())
      job_.outputs.tables = {output_.empty() ? "-" : output_};
    print_notes(backfill(job_));
    return Exit::Success;
  }

 private:
  BackfillJob job_;
  std::vector<std::string> event_files_;
  std::string output_;
  std::string id_;
  std::string time_;
  std::string arrived_;
  std::string outcome_;
  std::string order_ = "time";
  StoreFlags stores_;
  RequestFlags requests_;
};

}  // namespace

std::unique_ptr<Command> make_backfill_command() { return std::make_unique<BackfillCommand>(); }

}  // namespace tael::cli
