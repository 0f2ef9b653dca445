#include "jobs/models/score.h"

#include <cstdio>

#include "base/file.h"
#include "engine/score.h"
#include "jobs/models/label_power.h"
#include "jobs/overwrite.h"
#include "table/csv_writer.h"

namespace tael {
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

// The names of the columns that follow the id.
std::vector<std::string> result_columns(const FileScorer& file) {
  std::vector<std::string> names;
  for (int64_t i = 0; i < file.scores_in_row(); ++i)
    names.push_back(file.scores_in_row() == 1 ? "score" : fmt::format("score_{}", i));
  const Explainer* explainer = file.scorer().explainer();
  const int32_t outputs = explainer != nullptr ? explainer->output_count() : 0;
  for (int32_t output = 0; output < outputs; ++output) {
    const std::string suffix = outputs == 1 ? "" : fmt::format("_{}", output);
    for (const Field& field : file.scorer().schema().fields())
      names.push_back(fmt::format("shap{}_{}", suffix, field.name));
    names.push_back("bias" + suffix);
  }
  return names;
}

std::string csv_header(const FileScorer& file) {
  std::vector<std::string> names = result_columns(file);
  if (file.table().columns().id) names.insert(names.begin(), file.id_name());
  std::string text;
  for (const std::string& name : names) {
    append_csv_cell(name, text);
    text += ',';
  }
  text.back() = '\n';
  return text;
}

class CsvSink : public ScoreSink {
 public:
  CsvSink(const FileScorer& file, Destination& destination, LabelPower* power)
      : has_id_(file.table().columns().id.has_value()),
        explains_(file.scorer().explainer() != nullptr),
        results_in_row_(std::ssize(result_columns(file))),
        destination_(destination),
        power_(power) {}

  void add(const ColumnBatch& results, std::span<const RowInfo> rows) override {
    start_lines(rows);
    lines_.columns.push_back(results.columns.front());
    if (explains_) lines_.columns.push_back(results.columns.back());
    append_csv_rows(lines_, csv_);
    for (int64_t i = 0; power_ != nullptr && i < results.rows; ++i)
      power_->add(rows[i], results.columns[0].row(i), labelled_);
  }

  void add_failed(const RowInfo& row) override {
    static constexpr std::string_view kEmpty;
    start_lines({&row, 1});
    lines_.columns.push_back(
        {DType::String, reinterpret_cast<const std::byte*>(&kEmpty), 0, results_in_row_});
    append_csv_rows(lines_, csv_);
    if (power_ != nullptr) power_->add(row, {.shape = {0}}, labelled_);
  }

  void deliver() override {
    destination_.write(csv_);
    csv_.clear();
    if (power_ != nullptr) power_->deliver(labelled_);
  }

 private:
  void start_lines(std::span<const RowInfo> rows) {
    lines_.rows = std::ssize(rows);
    lines_.columns.clear();
    if (!has_id_) return;
    ids_.clear();
    for (const RowInfo& row : rows) ids_.emplace_back(row.id);
    lines_.columns.push_back(
        {DType::String, reinterpret_cast<const std::byte*>(ids_.data()), sizeof(std::string_view)});
  }

  bool has_id_;
  bool explains_;
  int64_t results_in_row_;
  Destination& destination_;
  LabelPower* power_;
  std::vector<std::string_view> ids_;
  ColumnBatch lines_;
  std::string csv_;
  LabelPower::Part labelled_;
};

}  // namespace

ScoreResult score_to_csv(FileScorer& file, const std::string& output, const std::string& positive) {
  refuse_to_overwrite(file.settings().input, output);
  const bool has_labels = file.table().columns().label.has_value();
  if (!positive.empty() && !has_labels)
    fail(ErrorCode::InvalidArgument, "{} needs {}", setting_name("--positive"),
         setting_name("--label"));
  Destination destination(output, csv_header(file));
  std::optional<LabelPower> power;
  if (has_labels) {
    power.emplace(positive, file.output().labels, file.scores_in_row(), file.score_type(),
                  higher_is_better(file.scorer().graph()));
  }
  ScoreResult result{file.run(
      [&] { return std::make_unique<CsvSink>(file, destination, power ? &*power : nullptr); })};
  destination.commit();
  if (power) result.power_summary = power->finish(result.power);
  return result;
}

}  // namespace tael
