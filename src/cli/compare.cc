#include <filesystem>

#include "api/backends.h"
#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/state_flags.h"
#include "decision/engine/archive.h"
#include "decision/report/comparison.h"
#include "jobs/overwrite.h"

namespace tael::cli {
namespace {

class CompareCommand : public Command {
 public:
  Options options() override {
    Options state = log_.folder_options();
    for (Option& option : state) option.required = false;
    return Options{
               {"OLD", &old_, "", "A decision folder, or the first digits of a version in the log",
                true},
               {"NEW", &new_, "", "Another", true},
               {"INPUT", &input_, "", "Requests, as 'tael decide' takes them (default: the log's)"},
           } +
           state +
           Options{
               {"--json", &json_, "", "Print one JSON object in place of the tables"},
               {"--html", &html_, "OUT.html", "Also write one page with charts"},
               {"--swaps", &swaps_, "OUT.csv", "List the requests whose outcome would change"},
               {"--time", &time_, "COL",
                "INPUT's column of times, where the decision has no input for them"},
           } +
           labels_.options() + log_.filter_options() + table_.options("Reading INPUT as a table");
  }

  std::string notes() const override {
    return "Decides the same requests by both, and records nothing. With INPUT, --id names its "
           "column of ids.\nExamples:\n"
           "  tael compare credit credit-next --state state --since 30d\n"
           "  tael compare credit credit-next applicants.csv --id ref --swaps swaps.csv";
  }

  Exit run() override {
    if (input_.empty() && log_.folders().empty())
      fail(ErrorCode::InvalidArgument, "name the requests: an INPUT file, or a log with --state");
    if (!input_.empty() && !std::filesystem::is_regular_file(input_) &&
        (input_ == "-" || std::filesystem::exists(input_))) {
      fail(ErrorCode::InvalidArgument, "INPUT is read once for each version, so it must be a file");
    }
    decision::LogFilter filter = log_.filter();
    // With a file, --id can only mean its column, as it does to the other commands.
    std::string id_column;
    if (!input_.empty() && filter.ids.size() == 1) id_column = std::exchange(filter.ids, {})[0];
    if (!input_.empty() && filter != decision::LogFilter())
      fail(ErrorCode::InvalidArgument,
           "the options that choose records are for the log, not for INPUT");
    for (const std::string& input : {input_, labels_.path(), log_.key_file()}) {
      for (const std::string& output : {swaps_, html_}) refuse_to_overwrite(input, output);
    }

    const std::optional<decision::Labels> labels = labels_.read();
    decision::LogReader reader = log_.open();
    backend_ = make_backend({});
    const FilesRead loaded;
    decision::Comparison comparison(load(old_, reader), load(new_, reader),
                                    {labels ? &*labels : nullptr, !swaps_.empty()});
    for (const std::string& output : {swaps_, html_}) refuse_to_overwrite(loaded, output);
    refuse_same_output(swaps_, html_);
    if (input_.empty())
      comparison.add_log(reader, filter, backend_);
    else
      comparison.add_file(input_, {.table = table_.resolve(id_column, ""), .time = time_});

    for (const std::string& note : comparison.notes()) fmt::print(stderr, "tael: {}\n", note);
    if (!swaps_.empty()) write_result(swaps_, comparison.swaps_csv());
    if (!html_.empty()) write_result(html_, comparison.html());
    print_text(json_ ? comparison.json() : comparison.text());
    return Exit::Success;
  }

 private:
  std::shared_ptr<const decision::Decision> load(const std::string& given,
                                                 decision::LogReader& reader) const {
    const bool is_hash =
        !given.empty() && given.find_first_not_of("0123456789abcdef") == given.npos;
    if (!is_hash || log_.folders().empty() || std::filesystem::exists(given))
      return decision::load_decision(given, {backend_});
    // A kept copy does not know its name, which its records do.
    std::string name;
    for (const decision::StateFolder& folder : reader.folders()) {
      decision::scan_log(folder, {.version = given}, {}, [&](const decision::LogRecord& record) {
        name = record.entry.decision;
        return false;
      });
    }
    return decision::load_kept_version(reader.folders(), given, {backend_, name});
  }

  std::string old_;
  std::string new_;
  std::string input_;
  bool json_ = false;
  std::string html_;
  std::string swaps_;
  std::string time_;
  LogFlags log_;
  LabelFlags labels_;
  TableFlags table_;
  std::shared_ptr<const Backend> backend_;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace tael::cli
