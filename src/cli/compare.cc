#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/request_flags.h"
#include "cli/state_flags.h"
#include "jobs/overwrite.h"

namespace tael::cli {
namespace {

class CompareCommand : public Command {
 public:
  Options options() override {
    Options state = log_.folder_options();
    for (Option& option : state) option.required = false;
    return Options{
               {"OLD", &job_.old_version, "",
                "A decision folder, or the first digits of a version in the log", true},
               {"NEW", &job_.new_version, "", "Another", true},
               {"INPUT", &job_.input, "",
                "Requests, as 'tael decide' takes them (default: the log's)"},
           } +
           state +
           Options{
               {"--json", &json_, "", "Print one JSON object in place of the tables"},
               {"--html", &html_, "OUT.html", "Also write one page with charts"},
               {"--swaps", &swaps_, "OUT",
                "List the requests whose outcome or outputs would change, as CSV or OUT.parquet"},
               {"--time", &time_, "COL",
                "INPUT's column of times, where the decision has no input for them"},
           } +
           labels_.options() + log_.filter_options() +
           requests_.options("Reading INPUT as a table");
  }

  std::string notes() const override {
    return "Decides the same requests by both, and records nothing. With INPUT, --id names its "
           "column of ids.\nExamples:\n"
           "  tael compare credit credit-next --state state --since 30d\n"
           "  tael compare credit credit-next applicants.csv --id ref --swaps swaps.csv";
  }

  Exit run() override {
    job_.log = {log_.folders(), log_.key_file(), log_.filter()};
    // With a file, --id can only mean its column, as it does to the other commands.
    std::vector<std::string>& ids = job_.log.filter.ids;
    const bool names_column = !job_.input.empty() && ids.size() == 1;
    job_.reading = requests_.resolve(names_column ? std::exchange(ids, {})[0] : "", time_);
    job_.labels = labels_.resolve();
    job_.lists_swaps = !swaps_.empty();
    for (const std::string& input : {job_.input, job_.labels.path, log_.key_file()}) {
      for (const std::string& output : {swaps_, html_}) refuse_to_overwrite(input, output);
    }
    refuse_same_output(swaps_, html_);

    const FilesRead loaded;
    const decision::Comparison comparison = compare_versions(job_);
    for (const std::string& output : {swaps_, html_}) refuse_to_overwrite(loaded, output);
    print_notes(comparison.notes());
    if (!swaps_.empty()) comparison.write_swaps(swaps_);
    if (!html_.empty()) write_result(html_, comparison.html());
    print_text(json_ ? comparison.json() : comparison.text());
    return Exit::Success;
  }

 private:
  CompareJob job_;
  bool json_ = false;
  std::string html_;
  std::string swaps_;
  std::string time_;
  LogFlags log_;
  LabelFlags labels_;
  RequestFlags requests_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace tael::cli
