#include "cli/commands.h"
#include "cli/model_options.h"
#include "cli/request_flags.h"
#include "cli/state_flags.h"
#include "jobs/new_folder.h"

namespace tael::cli {
namespace {

class InitCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"MODEL", &job_.model, "", "A model with one score", true},
               {"DATA", &job_.data, "", "A table of past applicants, with the model's columns",
                true},
               {"-o,--output", &job_.folder, "FOLDER", "The decision folder to make", true},
               {.names = "--decline-share",
                .target = &job_.decline_share,
                .value = "X",
                .help = "The share of those applicants that the cut-off declines (default 0.2)",
                .least = 0,
                .most = 1},
               {.names = "--higher-is",
                .target = &job_.higher_is,
                .value = "WHAT",
                .help = "Whether a higher score is worse or better for the applicant",
                .choices = {"worse", "better"}},
               {"--id", &id_, "COL", "A column of ids, which the model does not read"},
               {"--label", &label_, "COL", "A column of labels, likewise"},
           } +
           import_options(job_.import) + table_.options("Reading the table");
  }

  std::string notes() const override {
    return "Example:\n  tael init model.json applicants.csv -o credit && tael test credit";
  }

  Exit run() override {
    job_.table = table_.resolve(id_, label_);
    const NewFolder made = write_new_folder(job_);
    print_notes(made.notes);
    print_text(fmt::format(
        "Wrote {0}. Its rule, {1}, declines {2} of the {3}.\n"
        "Its reference.csv and tests/first.yaml hold rows of your table.\n"
        "Next, reword the reasons in decision.yaml, choose your cut-off, and run: tael test {0}\n",
        job_.folder, made.rule, made.declined, counted(made.rows, "row")));
    return Exit::Success;
  }

 private:
  NewFolderJob job_;
  TableFlags table_;
  std::string id_;
  std::string label_;
};

}  // namespace

std::unique_ptr<Command> make_init_command() { return std::make_unique<InitCommand>(); }

}  // namespace tael::cli
