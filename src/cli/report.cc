#include "decision/report/report.h"

#include "api/backends.h"
#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/state_flags.h"
#include "jobs/overwrite.h"

namespace tael::cli {
namespace {

class ReportCommand : public Command {
 public:
  Options options() override {
    return log_.folder_options() +
           Options{
               {"-o,--output", &output_, "OUT.json",
                "Where to write the JSON (default: standard output)"},
               {"--html", &html_, "OUT.html",
                "Also write one page with charts, which needs no other file"},
               {"--baseline", &report_.baseline, "FILE",
                "The development sample, as requests (default: the records before --since, or else "
                "the earlier half)"},
               {"--time", &report_.baseline_options.time, "COL",
                "The baseline's column of times, where the decision has no input for them"},
               {.names = "--bins",
                .target = &report_.drift.bins,
                .value = "N",
                .help = "Quantiles, for PSI and for predicted against actual (default 10)",
                .least = 2,
                .most = 100},
               {.names = "--psi-floor",
                .target = &report_.drift.psi_floor,
                .value = "X",
                .help = "The least share that a bin counts as; 0 skips empty bins (default 0.0001)",
                .least = 0,
                .most = 0.01},
           } +
           labels_.options() + log_.filter_options() + baseline_table_.options("");
  }

  std::string notes() const override {
    return "Gives the rates of outcomes, fallbacks, rules and reasons, and PSI for scores and "
           "features.\n"
           "With labels, it adds AUC, KS and predicted against actual.\nExample:\n"
           "  tael report --state state --since 30d --labels defaults.csv --html report.html";
  }

  Exit run() override {
    for (const std::string& input : {report_.baseline, labels_.path(), log_.key_file()}) {
      for (const std::string& output : {output_, html_}) refuse_to_overwrite(input, output);
    }
    const std::optional<decision::Labels> labels = labels_.read();
    report_.labels = labels ? &*labels : nullptr;
    report_.filter = log_.filter();
    report_.baseline_options.table = baseline_table_.resolve("", "");
    report_.backend = make_backend({});
    decision::LogReader reader = log_.open();
    const decision::Report report = make_report(reader, report_);
    for (const std::string& note : report.notes) fmt::print(stderr, "tael: {}\n", note);
    if (!html_.empty()) write_result(html_, report.html());
    write_result(output_, report.json());
    return Exit::Success;
  }

 private:
  LogFlags log_;
  LabelFlags labels_;
  TableFlags baseline_table_{"--baseline-"};
  decision::ReportOptions report_;
  std::string output_ = "-";
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tael::cli
