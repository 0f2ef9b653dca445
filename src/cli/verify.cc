#include <cmath>
#include <cstdio>

#include "cli/commands.h"
#include "cli/table_scorer.h"
#include "jobs/comparison.h"
#include "table/convert.h"

namespace tael::cli {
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
    const std::span<const double> scores = reader_.batch().tensors()[0].values<double>();
    return ScoredRow{reader_.rows()[0].id, reader_.rows()[0].line, {scores.begin(), scores.end()}};
  }

  void print_remarks() { cli::print_remarks(name_, *table_, reader_.remarks()); }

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
  ComparingSink(ExpectedScores& expected, Comparison& comparison)
      : expected_(expected), comparison_(comparison), pairs_by_id_(expected.has_ids()) {}

  void add(const RowInfo& row, const TensorView& scores,
           std::span<const double> /*attributions*/) override {
    ScoredRow& ours = rows_.emplace_back(ScoredRow{pairs_by_id_ ? row.id : "", row.line});
    for (int64_t i = 0; i < scores.shape[0]; ++i) ours.scores.push_back(number_at(scores, i));
  }

  void deliver() override {
    for (ScoredRow& ours : rows_) {
      comparison_.add_ours(std::move(ours));
      if (std::optional<ScoredRow> row = expected_.next())
        comparison_.add_expected(std::move(*row));
    }
    rows_.clear();
  }

 private:
  ExpectedScores& expected_;
  Comparison& comparison_;
  bool pairs_by_id_;
  std::vector<ScoredRow> rows_;
};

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
    if (cutoff_ && !std::isfinite(*cutoff_))
      fail(ErrorCode::InvalidArgument, "--cutoff takes a finite number");
    TableScorer scorer(scoring_);
    if (scorer.score_type() == DType::String) {
      fail(ErrorCode::Unsupported, "the output '{}' is text; --select names one of numbers",
           scorer.output().name);
    }
    TableOptions options = expected_flags_.resolve(scorer.id_name(), scorer.label_name());
    options.id_and_label_optional = true;
    ExpectedScores expected(expected_path_, scorer.scores_in_row(), options);
    if (!scoring_.id.empty() && !expected.has_ids()) {
      fmt::print(stderr, "tael: {} has no column {}, so rows are paired in order\n",
                 table_name(expected_path_), in_quotes(scorer.id_name()));
    }

    const bool is_onnx = scorer.graph().format == "ONNX";
    Comparison comparison(tolerance_.value_or(is_onnx ? kOnnxTolerance : kTolerance), cutoff_,
                          scorer.score_type() == DType::F32);
    scorer.run([&] { return std::make_unique<ComparingSink>(expected, comparison); },
               /*keep_going=*/false, /*show_progress=*/true);
    while (std::optional<ScoredRow> row = expected.next()) comparison.add_expected(std::move(*row));
    expected.print_remarks();

    fmt::print("{}", comparison.report());
    return comparison.passed() ? Exit::Success : Exit::CheckFailed;
  }

 private:
  ScoringOptions scoring_;
  std::string expected_path_;
  TableFlags expected_flags_{"--expect-"};
  std::optional<double> tolerance_;
  std::optional<double> cutoff_;
};

}  // namespace

std::unique_ptr<Command> make_verify_command() { return std::make_unique<VerifyCommand>(); }

}  // namespace tael::cli
