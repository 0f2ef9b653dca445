#include "jobs/models/score.h"

#include "engine/score.h"
#include "jobs/models/label_power.h"
#include "jobs/overwrite.h"
#include "table/table_writer.h"

namespace tael {
namespace {

// Each row's id, its scores and any attributions.
std::vector<TableColumn> result_columns(const FileScorer& file) {
  std::vector<TableColumn> columns;
  if (file.table().columns().id) columns.push_back({file.id_name(), file.table().id_type()});
  for (int64_t i = 0; i < file.scores_in_row(); ++i) {
    columns.push_back(
        {file.scores_in_row() == 1 ? "score" : fmt::format("score_{}", i), file.score_type()});
  }
  const Explainer* explainer = file.scorer().explainer();
  const int32_t outputs = explainer != nullptr ? explainer->output_count() : 0;
  for (int32_t output = 0; output < outputs; ++output) {
    const std::string suffix = outputs == 1 ? "" : fmt::format("_{}", output);
    for (const Field& field : file.scorer().schema().fields())
      columns.push_back({fmt::format("shap{}_{}", suffix, field.name), DType::F64});
    columns.push_back({"bias" + suffix, DType::F64});
  }
  return columns;
}

class WritingSink : public ScoreSink {
 public:
  WritingSink(const FileScorer& file, TableWriter& writer, LabelPower* power)
      : has_id_(file.table().columns().id.has_value()),
        explains_(file.scorer().explainer() != nullptr),
        results_in_row_(std::ssize(result_columns(file)) - (has_id_ ? 1 : 0)),
        writer_(writer),
        part_(writer.make_part()),
        power_(power) {}

  void add(const ColumnBatch& results, std::span<const RowInfo> rows) override {
    start_lines(rows);
    lines_.columns.push_back(results.columns.front());
    if (explains_) lines_.columns.push_back(results.columns.back());
    part_.add(lines_);
    for (int64_t i = 0; power_ != nullptr && i < results.rows; ++i)
      power_->add(rows[i], results.columns[0].row(i), labelled_);
  }

  void add_failed(const RowInfo& row) override {
    static constexpr std::string_view kEmpty;
    start_lines({&row, 1});
    lines_.columns.push_back(
        {DType::String, reinterpret_cast<const std::byte*>(&kEmpty), 0, results_in_row_});
    part_.add(lines_);
    if (power_ != nullptr) power_->add(row, {.shape = {0}}, labelled_);
  }

  void deliver() override {
    writer_.write(part_);
    if (power_ != nullptr) power_->deliver(labelled_);
  }

 private:
  void start_lines(std::span<const RowInfo> rows) {
    lines_.rows = std::ssize(rows);
    lines_.columns.clear();
    if (!has_id_) return;
    ids_.clear();
    for (const RowInfo& row : rows) ids_.push_back(row.id.empty() ? std::string_view() : row.id);
    lines_.columns.push_back(
        {DType::String, reinterpret_cast<const std::byte*>(ids_.data()), sizeof(std::string_view)});
  }

  bool has_id_;
  bool explains_;
  int64_t results_in_row_;
  TableWriter& writer_;
  TableWriter::Part part_;
  LabelPower* power_;
  std::vector<std::string_view> ids_;
  ColumnBatch lines_;
  LabelPower::Part labelled_;
};

}  // namespace

ScoreResult write_scores(FileScorer& file, const std::string& output, const std::string& positive) {
  refuse_to_overwrite(file.settings().input, output);
  const bool has_labels = file.table().columns().label.has_value();
  if (!positive.empty() && !has_labels)
    fail(ErrorCode::InvalidArgument, "{} needs {}", setting_name("--positive"),
         setting_name("--label"));
  TableWriter writer(output, result_columns(file));
  std::optional<LabelPower> power;
  if (has_labels) {
    power.emplace(positive, file.output().labels, file.scores_in_row(), file.score_type(),
                  higher_is_better(file.scorer().graph()));
  }
  ScoreResult result{file.run(
      [&] { return std::make_unique<WritingSink>(file, writer, power ? &*power : nullptr); })};
  writer.commit();
  if (power) result.power_summary = power->finish(result.power);
  return result;
}

}  // namespace tael
