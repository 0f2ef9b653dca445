#include "jobs/models/verify.h"

#include <cmath>

#include "table/convert.h"

namespace tael {
namespace {

// What Tael promises against the training libraries and against ONNX Runtime.
constexpr double kTolerance = 2e-6;
constexpr double kOnnxTolerance = 1e-5;

// The table of expected scores, read a row at a time as if it fed a model with the input "score".
class ExpectedScores {
 public:
  ExpectedScores(const std::string& path, int64_t width, const TableOptions& options)
      : name_(table_name(path)),
        schema_(graph_of(width)),
        table_(at_place(name_, [&] { return open_table(path, schema_, options); })),
        reader_(*table_, schema_) {}

  bool has_ids() const { return table_->columns().id.has_value(); }

  std::optional<ScoredRow> next() {
    if (!at_place(name_, [&] { return read_row(); })) return std::nullopt;
    const std::span<const double> scores = reader_.tensors()[0].values<double>();
    const RowInfo& row = reader_.rows()[0];
    return ScoredRow{row.id, row.line, table_->unit(), {scores.begin(), scores.end()}};
  }

  void remark(const Notify& notify) {
    notify_of_remarks(name_, *table_, reader_.remarks(), notify);
  }

 private:
  static Graph graph_of(int64_t width) {
    Graph graph;
    graph.add_input("score", {DType::F64, {Dim::symbol(kBatchSymbol), width}});
    return graph;
  }

  bool read_row() {
    while (!in_block_ || !reader_.read(1)) {
      in_block_ = table_->read(block_);
      if (!in_block_) return false;
      reader_.start(block_);
    }
    if (!reader_.problem().empty()) fail(ErrorCode::InvalidArgument, "{}", reader_.problem());
    return true;
  }

  std::string name_;
  RowSchema schema_;
  std::unique_ptr<Table> table_;
  RowReader reader_;
  Block block_;
  bool in_block_ = false;
};

// Takes an expected row for each of ours, so that files in one order leave no row waiting.
class ComparingSink : public ScoreSink {
 public:
  ComparingSink(const Table& table, ExpectedScores& expected, Comparison& comparison)
      : unit_(table.unit()),
        expected_(expected),
        comparison_(comparison),
        pairs_by_id_(expected.has_ids()) {}

  void add(const ColumnBatch& results, std::span<const RowInfo> rows) override {
    for (int64_t row = 0; row < results.rows; ++row) {
      ScoredRow& ours =
          rows_.emplace_back(ScoredRow{pairs_by_id_ ? rows[row].id : "", rows[row].line, unit_});
      const TensorView scores = results.columns[0].row(row);
      for (int64_t i = 0; i < scores.shape[0]; ++i) ours.scores.push_back(number_at(scores, i));
    }
  }

  // Its partner is then reported as being only in the expected file.
  void add_failed(const RowInfo& /*row*/) override {}

  void deliver() override {
    for (ScoredRow& ours : rows_) {
      comparison_.add_ours(std::move(ours));
      if (std::optional<ScoredRow> row = expected_.next())
        comparison_.add_expected(std::move(*row));
    }
    rows_.clear();
  }

 private:
  std::string_view unit_;
  ExpectedScores& expected_;
  Comparison& comparison_;
  bool pairs_by_id_;
  std::vector<ScoredRow> rows_;
};

}  // namespace

Comparison verify_scores(FileScorer& file, const Expectation& expectation) {
  const Notify& notify = file.settings().notify;
  if (expectation.cutoff && !std::isfinite(*expectation.cutoff))
    fail(ErrorCode::InvalidArgument, "{} takes a finite number", setting_name("--cutoff"));
  if (file.score_type() == DType::String) {
    fail(ErrorCode::Unsupported, "the output '{}' is text; {} names one of numbers",
         file.output().name, setting_name("--select"));
  }
  TableOptions options = expectation.table.resolve(file.id_name(), file.label_name());
  options.id_and_label_optional = true;
  ExpectedScores expected(expectation.path, file.scores_in_row(), options);
  if (file.table().columns().id && !expected.has_ids()) {
    notify(fmt::format("{} has no column {}, so rows are paired in order",
                       table_name(expectation.path), in_quotes(file.id_name())));
  }

  const bool is_onnx = file.scorer().graph().format == "ONNX";
  Comparison comparison(expectation.tolerance.value_or(is_onnx ? kOnnxTolerance : kTolerance),
                        expectation.cutoff, file.score_type() == DType::F32);
  file.run([&] { return std::make_unique<ComparingSink>(file.table(), expected, comparison); });
  while (std::optional<ScoredRow> row = expected.next()) comparison.add_expected(std::move(*row));
  expected.remark(notify);
  return comparison;
}

}  // namespace tael
