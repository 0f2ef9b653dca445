#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/request_flags.h"
#include "cli/state_flags.h"
#include "jobs/overwrite.h"

namespace tael::cli {
namespace {

class ReportCommand : public Command {
 public:
  Options options() override {
    Options filters = log_.filter_options();
    for (Option& option : filters) {
      if (option.names == "--since")
        option.help = "The requests of this time or later, or of this long ago, as 24h";
      if (option.names == "--until") option.help = "The requests before it";
    }
    return log_.folder_options() +
           Options{
               {"-o,--output", &output_, "OUT.json",
                "Where to write the JSON (default: standard output)"},
               {"--html", &html_, "OUT.html",
                "Also write one page with charts, which needs no other file"},
               {"--baseline", &job_.baseline, "FILE",
                "The development sample, as requests (default: the records before --since, or else "
                "the earlier half)"},
               {"--time", &time_, "COL",
                "The baseline's column of times, where the decision has no input for them"},
               {.names = "--bins",
                .target = &job_.drift.bins,
                .value = "N",
                .help = "Quantiles, for PSI and for predicted against actual (default 10)",
                .least = 2,
                .most = 100},
               {.names = "--psi-floor",
                .target = &job_.drift.psi_floor,
                .value = "X",
                .help = "The least share that a bin counts as; 0 skips empty bins (default 0.0001)",
                .least = 0,
                .most = 0.01},
           } +
           labels_.options() + filters + baseline_.options("");
  }

  std::string notes() const override {
    return "Gives the rates of outcomes, fallbacks, rules and reasons, and PSI for scores and "
           "features.\n"
           "With labels, it adds AUC, KS and predicted against actual.\nExample:\n"
           "  tael report --state state --since 30d --labels defaults.csv --html report.html";
  }

  Exit run() override {
    job_.log = {log_.folders(), log_.key_file(), log_.filter()};
    job_.labels = labels_.resolve();
    job_.baseline_reading = baseline_.resolve("", time_);
    for (const std::string& input : {job_.baseline, job_.labels.path, log_.key_file()}) {
      for (const std::string& output : {output_, html_}) refuse_to_overwrite(input, output);
    }
    const decision::Report report = report_on_log(job_);
    print_notes(report.notes);
    if (!html_.empty()) write_result(html_, report.html());
    write_result(output_, report.json());
    return Exit::Success;
  }

 private:
  ReportJob job_;
  LogFlags log_;
  LabelFlags labels_;
  RequestFlags baseline_{"--baseline-"};
  std::string time_;
  std::string output_ = "-";
  std::string html_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace tael::cli
