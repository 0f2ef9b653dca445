#include "jobs/decide.h"

#include "base/thread_pool.h"
#include "cli/commands.h"
#include "cli/request_flags.h"
#include "cli/state_flags.h"

namespace tael::cli {
namespace {

class DecideCommand : public Command {
 public:
  DecideCommand() { job_.threads = available_cores(); }

  Options options() override {
    return Options{
               {"FOLDER", &job_.folder, "", "A decision folder", true},
               {"INPUT", &job_.input, "",
                "Requests in JSON, or a table of inputs as 'tael score' takes it; - is standard "
                "input",
                true},
           } +
           stores_.options(
               "Record each decision here, and keep windows and ids (default: nowhere)") +
           Options{
               {"-o,--output", &job_.output, "OUT",
                "Write the answers as a table, in CSV or OUT.parquet, in place of lines of JSON"},
               {"--id", &id_, "COL",
                "The column that names each row (default: id, or else its line)"},
               {"--tenant", &job_.tenant, "NAME", "Whose requests they are (default: default)"},
               {"--keep-going", &job_.keep_going, "",
                "Print an error in place of each answer that fails, then exit with status 3"},
               {"--device", &job_.device, "DEVICE", "cpu (the default), cuda, cuda:N or auto"},
               {.names = "--threads",
                .target = &job_.threads,
                .value = "N",
                .help =
                    "Default: one a core. With windows or --state, rows go one at a time, in order",
                .least = 1,
                .most = 1024},
           } +
           requests_.options("Reading a table");
  }

  std::string notes() const override {
    return "Prints a line of JSON for each answer, in order.\nExample:\n"
           "  tael decide examples/credit examples/credit/request.json --state state";
  }

  Exit run() override {
    job_.stores = stores_.resolve();
    if (job_.stores.state.path.empty() && !job_.stores.state.key_file.empty())
      fail(ErrorCode::InvalidArgument, "--key-file needs --state");
    job_.reading = requests_.resolve(id_, "");
    const DecideTotals totals = decide_table(job_, [&](const DecidedRow& row) { print(row); });
    print_notes(totals.notes);
    if (totals.failed_rows == 0) return Exit::Success;
    fmt::print(stderr, "tael: no answer for {} of {}\n", totals.failed_rows,
               counted(totals.rows, "row"));
    return Exit::CheckFailed;
  }

 private:
  void print(const DecidedRow& row) const {
    std::string error;
    if (!row.status.ok()) {
      fmt::print(stderr, "tael: {}: {} {}: {}\n", table_name(job_.input), row.unit, row.line,
                 row.status.message);
      JsonWriter(error)
          .begin_object()
          .member("id", row.id)
          .member("error", row.status.message)
          .end_object();
    }
    if (!job_.output.empty()) return;
    print_text(row.status.ok() ? row.answer : error);
    print_text("\n");
  }

  DecideJob job_;
  StoreFlags stores_;
  RequestFlags requests_;
  std::string id_;
};

}  // namespace

std::unique_ptr<Command> make_decide_command() { return std::make_unique<DecideCommand>(); }

}  // namespace tael::cli
