#include "engine/score.h"

#include <cstdio>
#include <optional>

#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/table_scorer.h"
#include "jobs/label_power.h"
#include "jobs/overwrite.h"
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

// The columns that --explain adds, in the order of an explanation.
std::vector<std::string> attribution_columns(const TableScorer& scorer) {
  std::vector<std::string> names;
  const int32_t outputs = scorer.explainer() != nullptr ? scorer.explainer()->output_count() : 0;
  for (int32_t output = 0; output < outputs; ++output) {
    const std::string suffix = outputs == 1 ? "" : fmt::format("_{}", output);
    for (const Field& field : scorer.schema().fields())
      names.push_back(fmt::format("shap{}_{}", suffix, field.name));
    names.push_back("bias" + suffix);
  }
  return names;
}

class CsvSink : public ScoreSink {
 public:
  CsvSink(const TableScorer& scorer, Destination& destination, LabelPower* power)
      : has_id_(scorer.table().columns().id.has_value()),
        scores_in_row_(scorer.scores_in_row()),
        attributions_in_row_(std::ssize(attribution_columns(scorer))),
        destination_(destination),
        power_(power) {}

  void add(const RowInfo& row, const TensorView& scores,
           std::span<const double> attributions) override {
    const size_t start = csv_.size();
    if (has_id_) append_csv_cell(row.id, csv_);
    for (int64_t i = 0; i < scores_in_row_; ++i) {
      if (has_id_ || i > 0) csv_ += ',';
      if (i < scores.shape[0]) append_csv_cell(scores, i, csv_);
    }
    const auto numbers = TensorView::of(attributions.data(), {std::ssize(attributions)});
    for (int64_t i = 0; i < attributions_in_row_; ++i) {
      csv_ += ',';
      if (!attributions.empty()) append_csv_cell(numbers, i, csv_);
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
  int64_t attributions_in_row_;
  Destination& destination_;
  LabelPower* power_;
  std::string csv_;
  LabelPower::Part labelled_;
};

class ScoreCommand : public Command {
 public:
  Options options() override {
    return scoring_.options(
        Options{
            {"-o,--output", &output_, "OUT.csv",
             "Where to write the scores, whole or not at all (default: standard output)"},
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
    if (!positive_.empty() && scoring_.label.empty())
      fail(ErrorCode::InvalidArgument, "--positive needs --label");
    const FilesRead read;
    TableScorer scorer(scoring_);
    refuse_to_overwrite(read, output_);
    Destination destination(output_, header(scorer));
    std::optional<LabelPower> power;
    if (!scoring_.label.empty())
      power.emplace(positive_, scorer.output().labels, scorer.scores_in_row(), scorer.score_type(),
                    higher_is_better(scorer.graph()));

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
    for (int64_t i = 0; i < scorer.scores_in_row(); ++i)
      text += scorer.scores_in_row() == 1 ? "score," : fmt::format("score_{},", i);
    for (const std::string& name : attribution_columns(scorer)) {
      append_csv_cell(name, text);
      text += ',';
    }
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
