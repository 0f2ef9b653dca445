#include "engine/score.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/scoring_flags.h"
#include "jobs/models/score.h"
#include "jobs/overwrite.h"

namespace tael::cli {
namespace {

class ScoreCommand : public Command {
 public:
  Options options() override {
    return scoring_.options(
        Options{
            {"-o,--output", &output_, "OUT",
             "Where to write the scores, as CSV or OUT.parquet, whole or not at all (default: "
             "standard output)"},
            {"--positive", &positive_, "TEXT",
             "For AUC and KS, the label that the model predicts, such as a default (default 1)"},
            {"--keep-going", &keep_going_, "",
             "Report each bad row and leave its score empty, then exit with status 3"},
        } +
        scoring_.explain.options("Add each column's share of the margin, and the bias"));
  }

  std::string notes() const override {
    return "Writes the id and the score of each row, in order. With --label, prints AUC and KS.\n"
           "Example:\n  tael score model.json applicants.csv --id id -o scores.csv";
  }

  Exit run() override {
    refuse_to_overwrite(scoring_.input, output_);
    if (!scoring_.explain.reference.empty())
      refuse_to_overwrite(scoring_.explain.reference, output_);
    const FilesRead read;
    const bool scores_fill_terminal = output_ == "-" && isatty(STDOUT_FILENO) != 0;
    ProgressBar progress(!scores_fill_terminal);
    FileScorer file = scoring_.open(progress, keep_going_);
    refuse_to_overwrite(read, output_);
    const ScoreResult totals = write_scores(file, output_, positive_);
    progress.erase();

    if (totals.rows == 0) print_note(table_name(scoring_.input) + " has no rows");
    if (!totals.power_summary.empty()) print_note(totals.power_summary);
    if (totals.failed_rows == 0) return Exit::Success;
    fmt::print(stderr, "tael: no score for {} of {}\n", totals.failed_rows,
               counted(totals.rows, "row"));
    return Exit::CheckFailed;
  }

 private:
  ScoringFlags scoring_;
  std::string output_ = "-";
  std::string positive_;
  bool keep_going_ = false;
};

}  // namespace

std::unique_ptr<Command> make_score_command() { return std::make_unique<ScoreCommand>(); }

}  // namespace tael::cli
