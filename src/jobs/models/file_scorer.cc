#include "jobs/models/file_scorer.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/progress.h"
#include "jobs/ordered_work.h"
#include "ops/tokenize.h"

namespace tael {
namespace {

// The score and, for a text model, the number of tokens that were cut.
std::vector<std::string> outputs_to_compute(const Graph& graph, const FileScoring& scoring) {
  if (scoring.raw && !scoring.select.empty()) {
    fail(ErrorCode::InvalidArgument, "give {} or {}, not both", setting_name("--raw"),
         setting_name("--select"));
  }
  std::vector<std::string> names{scoring.select.empty() ? choose_score(graph, scoring.raw)
                                                        : scoring.select};
  if (const Output* cut = find_cut_output(graph); cut != nullptr && cut->name != names[0])
    names.push_back(cut->name);
  return names;
}

std::string column_name(const Header& header, const std::string& option,
                        std::optional<int32_t> column, std::string_view otherwise) {
  if (!column || !column_number(option)) return option;
  const std::string_view name = header.names.empty() ? "" : trim(header.names[*column]);
  return std::string(name.empty() ? otherwise : name);
}

bool has_nan(const TensorView& scores) {
  return is_float(scores.dtype) && visit_float(scores.dtype, [&]<class T>(T) {
           return std::ranges::any_of(scores.values<T>(), [](T x) { return std::isnan(x); });
         });
}

}  // namespace

// It stands before its sink, to remark on the results as they pass.
class FileScorer::Worker : public OrderedWorker, ScoreSink {
 public:
  Worker(FileScorer& file, std::unique_ptr<ScoreSink> sink)
      : file_(file), reader_(*file.table_, file.scorer().schema()), sink_(std::move(sink)) {}

  bool take() override {
    Table& table = *file_.table_;
    const bool has_block = at_place(file_.name_, [&] { return table.read(block_); });
    share_read_ = table.share_read();
    is_only_block_ = file_.blocks_taken_++ == 0 && block_.is_last;
    return has_block;
  }

  void work() override {
    // A table of one block has no other use for the threads.
    if (!runner_) runner_.emplace(file_.scorer(), is_only_block_ ? file_.settings_.threads : 1);
    at_place(file_.name_, [&] {
      reader_.start(block_);
      while (reader_.read(file_.scorer().batch_rows())) {
        score_batch();
        if (!reader_.problem().empty()) {
          note_failure(reader_.problem());
          add_failed(reader_.rows().back());
        }
        rows_ += std::ssize(reader_.rows());
      }
    });
  }

  void deliver() override {
    for (const std::string& failure : failures_)
      file_.settings_.notify(file_.name_ + ": " + failure);
    sink_->deliver();
    file_.totals_.rows += std::exchange(rows_, 0);
    file_.totals_.failed_rows += std::ssize(failures_);
    failures_.clear();
    report_progress({"scoring", file_.totals_.rows, share_read_});
  }

  const Remarks& remarks() { return reader_.remarks(); }

 private:
  void score_batch() {
    if (reader_.good_rows() == 0) return;
    const Results results = runner_->run(reader_.tensors());
    RowTroubles troubles;
    runner_->note_faults(results, 0, troubles);
    for (const auto& [row, reason] : troubles.failures)
      note_failure(
          fmt::format("{} {}: {}", file_.table_->unit(), reader_.rows()[row].line, reason));
    runner_->emit(results, 0, reader_.good_rows(), reader_.rows(), troubles, *this);
  }

  void note_failure(const std::string& message) {
    if (!file_.settings_.keep_going) fail(ErrorCode::InvalidArgument, "{}", message);
    failures_.push_back(message);
  }

  void add(const ColumnBatch& results, std::span<const RowInfo> rows) override {
    const ColumnView& scores = results.columns[0];
    const bool any_nan = has_nan({scores.dtype, {results.rows * scores.width}, scores.data});
    for (int64_t i = 0; any_nan && i < results.rows; ++i) {
      if (!has_nan(scores.row(i))) continue;
      reader_.remarks().add(Remarks::Kind::NanScore, 0, rows[i].line, [] {
        return "the score is nan, as it is when a model has no rule for a missing value, or a "
               "value overflows FP16";
      });
    }
    const bool cuts_text = file_.scorer().graph().outputs.size() > 1;
    for (int64_t i = 0; cuts_text && i < results.rows; ++i) {
      if (results.columns[1].row(i).values<int64_t>()[0] <= 0) continue;
      reader_.remarks().add(Remarks::Kind::CutText, 0, rows[i].line, [] {
        return fmt::format(
            "the text was cut to the model's length; {} cut gives the tokens left out",
            setting_name("--select"));
      });
    }
    sink_->add(results, rows);
  }

  void add_failed(const RowInfo& row) override { sink_->add_failed(row); }

  FileScorer& file_;
  Block block_;
  double share_read_ = 0;
  bool is_only_block_ = false;
  RowReader reader_;
  std::optional<ScoreRunner> runner_;  // Made for the first block, which may never come.
  std::unique_ptr<ScoreSink> sink_;
  int64_t rows_ = 0;
  std::vector<std::string> failures_;
};

FileScorer::FileScorer(const Graph& model, const std::string& model_name, const Backend& backend,
                       FileScoring scoring)
    : settings_(std::move(scoring)), name_(table_name(settings_.input)) {
  at_place(model_name, [&] {
    scorer_ = std::make_unique<Scorer>(model, backend,
                                       ScorerOptions{outputs_to_compute(model, settings_),
                                                     settings_.batch_rows, settings_.explainer});
    scorer_->schema();
  });
  if (scores_in_row() == 0) fail(ErrorCode::Unsupported, "the output '{}' is empty", output().name);
  settings_.table.threads = settings_.threads;
  table_ = at_place(
      name_, [&] { return open_table(settings_.input, scorer_->schema(), settings_.table); });
}

std::string FileScorer::id_name() const {
  return column_name(table_->header(), table_->options().id, table_->columns().id, "id");
}

std::string FileScorer::label_name() const {
  return column_name(table_->header(), table_->options().label, table_->columns().label, "label");
}

ScoringTotals FileScorer::run(FunctionRef<std::unique_ptr<ScoreSink>()> make_sink) {
  std::deque<Worker> workers;
  for (int i = 0; i < settings_.threads; ++i) workers.emplace_back(*this, make_sink());
  try {
    run_in_order(settings_.threads, [&](int index) -> OrderedWorker& { return workers[index]; });
  } catch (const Error&) {
    notify_of_remarks(name_, *table_, {}, settings_.notify);  // A wrong guess may be the cause.
    throw;
  }
  Remarks remarks;
  for (Worker& worker : workers) remarks.merge(worker.remarks());
  notify_of_remarks(name_, *table_, remarks, settings_.notify);
  return totals_;
}

void notify_of_remarks(const std::string& name, const Table& table, const Remarks& remarks,
                       const Notify& notify) {
  for (const std::vector<std::string>& lines : {table.notes(), remarks.sentences(table.unit())}) {
    for (const std::string& line : lines) notify(fmt::format("{}: {}", name, line));
  }
}

}  // namespace tael
