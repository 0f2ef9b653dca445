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
           group_options() + labels_.options() + outcome_options() + filters +
           baseline_.options("");
  }

  std::string notes() const override {
    return "Gives the rates of outcomes, rules, reasons and overrides, and PSI, in all and by "
           "month. With\n"
           "recorded outcomes or labels, it adds bad rates, AUC, calibration and "
           "cut-offs.\nExample:\n"
           "  tael report --state state --maturity 365d --groups people.csv --by sex --html "
           "report.html";
  }

  Exit run() override {
    job_.log = {log_.folders(), log_.key_file(), log_.filter()};
    job_.labels = labels_.resolve();
    job_.baseline_reading = baseline_.resolve("", time_);
    job_.groups.table = groups_.resolve(groups_id_, "");
    refuse_same_output(output_ == "-" ? "" : output_, html_);
    for (const std::string& input :
         {job_.baseline, job_.labels.path, job_.groups.file, log_.key_file()}) {
      for (const std::string& output : {output_, html_}) refuse_to_overwrite(input, output);
    }
    const decision::Report report = report_on_log(job_);
    print_notes(report.notes);
    if (!html_.empty()) write_result(html_, report.html());
    write_result(output_, report.json());
    return Exit::Success;
  }

 private:
  Options group_options() {
    decision::GroupOptions& groups = job_.groups;
    Options own = {
        {"--by", &groups.by, "COL",
         "Split by this input, feature or column of --groups; age:25,62 cuts a number there. May "
         "be repeated"},
        {"--groups", &groups.file, "FILE",
         "A table of each request's groups, which only the report reads"},
        {"--groups-id", &groups_id_, "COL",
         "Its column of request ids, or one named as the decision's customer (default: id)"},
        {"--reference", &groups.references, "COL=GROUP",
         "The group that the others are set against (default: the most approved)"},
        {.names = "--min-group",
         .target = &groups.least_size,
         .value = "N",
         .help = "A smaller group is marked as too small to judge (default 30)",
         .least = 1},
        {"--approve", &job_.approvals, "OUTCOME",
         "An outcome that is an approval (default: approve, accept)"},
    };
    for (Option& option : own) option.group = "Groups";
    return own + groups_.options("");
  }

  Options outcome_options() {
    Options own = {
        {"--maturity", &job_.maturity, "AGE",
         "Count only the outcomes of months this old, as 365d (default: 90d, for the figures by "
         "month)"},
        {"--as-of", &job_.as_of, "TIME", "The time that ages are counted to (default: now)"},
        {"--assume-good", &job_.assumes_good, "",
         "A matured case with no outcome is good, unless it was declined"},
        {"--capacity", &job_.capacities, "N|N%",
         "Give precision and recall if so many cases a day, or this share, are reviewed. May be "
         "repeated"},
        {"--amount", &job_.amount, "INPUT", "The input that weighs a case there (default: amount)"},
    };
    for (Option& option : own) option.group = "Outcomes";
    return own;
  }

  ReportJob job_;
  TableFlags groups_{"--groups-"};
  std::string groups_id_ = "id";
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
