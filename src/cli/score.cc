#include <cstdio>
#include <optional>

#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/label_power.h"
#include "cli/overwrite.h"
#include "cli/table_scorer.h"
#include "table/csv_writer.h"

namespace tael::cli {
namespace {

// The file of scores, or standard output. The header waits for the first rows, so that a table
// which fails at once prints nothing.
class Destination {
 public:
  Destination(const std::string& path, std::string header) : header_(std::move(header)) {
    if (path != "-") file_.emplace(path);
  }

  void write(std::string_view rows) {
    if (!header_.empty()) write(std::exchange(header_, {}));
    if (file_)
      file_->write(rows);
    else if (std::fwrite(rows.data(), 1, rows.size(), stdout) != rows.size() ||
             std::fflush(stdout) != 0)
      fail_from_errno("write", "standard output");
  }

  void commit() {
    write("");
    if (file_) file_->commit();
  }

 private:
  std::string header_;
  std::optional<OutputFile> file_;
};

class CsvSink : public ScoreSink {
 public:
  CsvSink(const TableScorer& scorer, Destination& destination, LabelPower* power)
      : has_id_(scorer.table().columns().id.has_value()),
        scores_in_row_(scorer.scores_in_row()),
        destination_(destination),
        power_(power) {}

  void add(const RowInfo& row, const TensorView& scores) override {
    const size_t start = csv_.size();
    if (has_id_) append_csv_cell(row.id, csv_);
    for (int64_t i = 0; i < scores_in_row_; ++i) {
      if (has_id_ || i > 0) csv_ += ',';
      if (i < scores.shape[0]) append_csv_cell(scores, i, csv_);
    }
    if (csv_.size() == start) csv_ += "\"\"";  // Readers skip a blank line.
    csv_ += '\n';
    if (power_ != nullptr) power_->add(row, scores, labelled_);
  }

  void deliver() override {
    destination_.write(csv_);
    csv_.clear();
    if (power_ != nullptr) power_->deliver(labelled_);
  }

 private:
  bool has_id_;
  int64_t scores_in_row_;
  Destination& destination_;
  LabelPower* power_;
  std::string csv_;
  LabelPower::Part labelled_;
};

class ScoreCommand : public Command {
 public:
  Options options() override {
    return scoring_.options({
        {"-o,--output", &output_, "OUT.csv",
         "Where to write the scores, whole or not at all (default: standard output)"},
        {"--positive", &positive_, "TEXT",
         "For AUC and KS, the label that high scores stand for (default 1)"},
        {"--keep-going", &keep_going_, "",
         "Report each bad row and leave its score empty, then exit with status 3"},
    });
  }

  std::string notes() const override {
    return "Writes the id and the score of each row, in order. With --label, prints AUC and KS.\n"
           "Example:\n  tael score model.json applicants.csv --id id -o scores.csv";
  }

  Exit run() override {
    refuse_to_overwrite(scoring_.input, output_);
    refuse_to_overwrite(scoring_.model.path, output_);
    if (!positive_.empty() && scoring_.label.empty())
      fail(ErrorCode::InvalidArgument, "--positive needs --label");
    TableScorer scorer(scoring_);
    Destination destination(output_, header(scorer));
    std::optional<LabelPower> power;
    if (!scoring_.label.empty())
      power.emplace(positive_, scorer.output().labels, scorer.scores_in_row(), scorer.score_type());

    const bool scores_fill_terminal = output_ == "-" && isatty(STDOUT_FILENO) != 0;
    const ScoringTotals totals = scorer.run(
        [&] { return std::make_unique<CsvSink>(scorer, destination, power ? &*power : nullptr); },
        keep_going_, !scores_fill_terminal);
    destination.commit();

    if (totals.rows == 0) fmt::print(stderr, "tael: {} has no rows\n", table_name(scoring_.input));
    if (power) fmt::print(stderr, "tael: {}\n", power->finish());
    if (totals.failed_rows == 0) return Exit::Success;
    fmt::print(stderr, "tael: no score for {} of {}\n", totals.failed_rows,
               counted(totals.rows, "row"));
    return Exit::CheckFailed;
  }

 private:
  std::string header(const TableScorer& scorer) const {
    std::string text;
    if (!scoring_.id.empty()) {
      append_csv_cell(scorer.id_name(), text);
      text += ',';
    }
    if (scorer.scores_in_row() == 1) return text + "score\n";
    for (int64_t i = 0; i < scorer.scores_in_row(); ++i) text += fmt::format("score_{},", i);
    text.back() = '\n';
    return text;
  }

  ScoringOptions scoring_;
  std::string output_ = "-";
  std::string positive_;
  bool keep_going_ = false;
};

}  // namespace

std::unique_ptr<Command> make_score_command() { return std::make_unique<ScoreCommand>(); }

}  // namespace tael::cli
