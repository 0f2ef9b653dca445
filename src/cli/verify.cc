#include "jobs/models/verify.h"

#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/scoring_flags.h"
#include "jobs/overwrite.h"
#include "jobs/verification_page.h"

namespace tael::cli {
namespace {

class VerifyCommand : public Command {
 public:
  Options options() override {
    return scoring_.options({
               {"--expect", &expected_path_, "EXPECTED.csv",
                "The scores to compare with, laid out as 'tael score' writes them", true},
               {.names = "--tolerance",
                .target = &tolerance_,
                .value = "X",
                .help = "The largest gap that passes; relative, for scores larger than 1 "
                        "(default 2e-6, and 1e-5 for ONNX)",
                .least = 0},
               {"--cutoff", &cutoff_, "X",
                "Also fail if a row's two scores are on different sides of this"},
               {"--report", &report_, "OUT.html",
                "Also write a page with the result and each file's SHA-256"},
           }) +
           expected_flags_.options("");
  }

  std::string notes() const override {
    return "Rows are paired by --id, or else in order. The exit status is 3 if any differs, is NaN "
           "or is in\nonly one file. Each flag for reading the table has a twin for EXPECTED.csv, "
           "such as --expect-decimal.\n"
           "Example:\n  tael verify model.json rows.csv --expect notebook.csv --id id --cutoff 0.2";
  }

  Exit run() override {
    if (scoring_.input == "-" && expected_path_ == "-")
      fail(ErrorCode::InvalidArgument, "only one of the two tables can be standard input");
    ProgressBar progress(true);
    const FilesRead loaded;
    FileScorer file = scoring_.open(progress, /*keep_going=*/false);
    const Evidence evidence = report_.empty() ? Evidence() : gather_evidence(loaded, file);
    const Comparison comparison =
        verify_scores(file, {expected_path_, expected_flags_, tolerance_, cutoff_});
    progress.erase();
    if (!report_.empty()) write_result(report_, verification_page(comparison, evidence));
    fmt::print("{}", comparison.report());
    return comparison.passed() ? Exit::Success : Exit::CheckFailed;
  }

 private:
  Evidence gather_evidence(const FilesRead& loaded, const FileScorer& file) const {
    const Evidence evidence{loaded.paths(),
                            scoring_.input,
                            expected_path_,
                            {{"Model's format", file.scorer().graph().format},
                             {"Output compared", file.output().name},
                             {"Column of ids", file.id_name().empty() ? "none" : file.id_name()}}};
    require_hashable(evidence);
    refuse_to_overwrite(loaded, report_);
    for (const std::string& input : {evidence.input, evidence.expected})
      refuse_to_overwrite(input, report_);
    return evidence;
  }

  std::string report_;
  ScoringFlags scoring_;
  std::string expected_path_;
  TableFlags expected_flags_{"--expect-"};
  std::optional<double> tolerance_;
  std::optional<double> cutoff_;
};

}  // namespace

std::unique_ptr<Command> make_verify_command() { return std::make_unique<VerifyCommand>(); }

}  // namespace tael::cli
