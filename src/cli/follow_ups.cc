// `tael review` and `tael outcomes`.

#include "jobs/follow_ups.h"

#include "cli/commands.h"
#include "cli/state_flags.h"
#include "cli/table_flags.h"
#include "table/table.h"

namespace tael::cli {
namespace {

class CaseFlags {
 public:
  Options options() {
    Options stores = stores_.options("");
    std::erase_if(stores, [](const Option& option) { return option.names == "--state"; });
    return Options{
               {"--state", &cases_.state, "DIR", "The state folder; give each replica's", true},
               {"--decision", &cases_.decision, "NAME", "Which decision, if two have used an id"},
               {"--tenant", &cases_.tenant, "NAME", "Which tenant, if two have used an id"},
           } +
           stores;
  }

  CaseSource resolve() {
    cases_.stores = stores_.resolve();
    return cases_;
  }

 private:
  CaseSource cases_;
  StoreFlags stores_;
};

class ReviewCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"ID", &id_, "", "The request whose case it is", true},
               {"--outcome", &review_.outcome, "OUTCOME", "Such as approve or decline", true},
               {"--by", &review_.by, "NAME", "Who reviewed it", true},
               {"--reason", &review_.reason, "TEXT", "Why", true},
           } +
           cases_.options();
  }

  std::string notes() const override {
    return "A case is reviewed once, and its first answer stays as it was.\nExample:\n"
           "  tael review app-17 --outcome approve --by ann --reason 'Payslips seen' --state state";
  }

  Exit run() override {
    print_text(record_review(cases_.resolve(), id_, review_) + '\n');
    return Exit::Success;
  }

 private:
  std::string id_;
  decision::Review review_;
  CaseFlags cases_;
};

class OutcomesCommand : public Command {
 public:
  Options options() override {
    return Options{
               {"INPUT", &job_.input, "", "A table of ids and labels; - is standard input", true},
               {"--id", &id_, "COL", "Its column of request ids (default: id)"},
               {"--label", &label_, "COL", "Its column of labels (default: label)"},
               {"--positive", &job_.positive, "TEXT", "The label of a bad case (default: 1)"},
               {"--time", &job_.time, "COL", "The column that says when each befell"},
               {"--amount", &job_.amount, "COL", "The column of the amounts that were lost"},
               {"--replace", &job_.may_replace, "",
                "Let a row take the place of another outcome that its case has"},
           } +
           cases_.options() + table_.options("Reading the table");
  }

  std::string notes() const override {
    return "Each outcome is recorded once, so a file may be given again. The exit status is 3 if "
           "a\n"
           "row is refused.\nExample:\n  tael outcomes defaults.csv --state state";
  }

  Exit run() override {
    constexpr int kMostShown = 20;
    job_.cases = cases_.resolve();
    job_.table = table_.resolve(id_, label_);
    job_.on_refusal = [this, shown = 0](const std::string& problem) mutable {
      if (++shown <= kMostShown)
        fmt::print(stderr, "tael: {}: {}\n", table_name(job_.input), problem);
    };
    const OutcomeTotals totals = record_outcomes(job_);
    if (!totals.good_labels.empty()) {
      fmt::print(stderr, "tael: these labels were taken as good: {}\n",
                 list_in_quotes(std::vector(totals.good_labels.begin(), totals.good_labels.end())));
    }
    std::string summary = "recorded " + counted(totals.added, "outcome");
    if (totals.known > 0) summary += fmt::format("; {} known already", totals.known);
    if (totals.unlabelled > 0) summary += fmt::format("; {} with no label", totals.unlabelled);
    if (totals.refused > 0) summary += fmt::format("; {} refused", totals.refused);
    print_text(summary + '\n');
    return totals.refused == 0 ? Exit::Success : Exit::CheckFailed;
  }

 private:
  OutcomesJob job_;
  std::string id_ = "id";
  std::string label_ = "label";
  CaseFlags cases_;
  TableFlags table_;
};

}  // namespace

std::unique_ptr<Command> make_review_command() { return std::make_unique<ReviewCommand>(); }
std::unique_ptr<Command> make_outcomes_command() { return std::make_unique<OutcomesCommand>(); }

}  // namespace tael::cli
