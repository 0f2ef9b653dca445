#include "cli/table_scorer.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>

#include "base/thread_pool.h"
#include "cli/progress_bar.h"
#include "engine/runner.h"
#include "engine/score.h"
#include "jobs/ordered_work.h"
#include "ops/tokenize.h"

namespace tael::cli {
namespace {

std::string choose_output(const Graph& graph, const ScoringOptions& options) {
  if (!options.output_name.empty()) {
    if (options.raw) fail(ErrorCode::InvalidArgument, "give --raw or --select, not both");
    return options.output_name;
  }
  if (const Output* output =
          options.raw ? find_output(graph, OutputRole::Margin) : find_score(graph))
    return output->name;
  if (options.raw) {
    fail(ErrorCode::InvalidArgument,
         "{} has no margin for --raw to give; --select takes any output that 'tael inspect' lists",
         options.model.path);
  }
  std::vector<std::string> names(graph.outputs.size());
  std::ranges::transform(graph.outputs, names.begin(), &Output::name);
  fail(ErrorCode::InvalidArgument,
       "{} has the outputs {}, and none is plainly the score; name one with --select",
       options.model.path, list_in_quotes(names));
}

// Its outputs are the score and, for a text model, the tokens that were cut.
std::shared_ptr<const Engine> compile_scorer(const Graph& graph, const ScoringOptions& options) {
  EngineOptions chosen{.outputs = {choose_output(graph, options)}};
  if (const Output* cut = find_cut_output(graph); cut != nullptr && cut->name != chosen.outputs[0])
    chosen.outputs.push_back(cut->name);
  return options.model.compile(graph, chosen);
}

// Enough rows to keep a device busy, and few enough to stay in a CPU's cache.
int64_t default_batch_size(const Engine& engine, const RowSchema& schema) {
  const int64_t bytes = engine.device().kind == Device::Kind::Cuda ? 4 << 20 : 256 << 10;
  const int64_t rows = bytes / schema.row_bytes();
  return rows < 64 ? std::max<int64_t>(rows, 1) : std::min<int64_t>(rows / 64 * 64, 8192);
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

Options ScoringOptions::options(const Options& own) {
  model.threads = available_cores();
  return Options{
             model.argument(),
             {"INPUT", &input, "", "CSV, JSON Lines or NPY, perhaps in gzip; - is standard input",
              true},
             {"--id", &id, "COL", "The column that names each row, by name or by number from 1"},
             {"--label", &label, "COL", "The column of outcomes, which the model does not read"},
             {"--raw", &raw, "", "Give margins, the scores before the link function"},
             {"--select", &output_name, "NAME", "Give this output of the model as the score"},
         } +
         own +
         Options{{.names = "--batch-size",
                  .target = &batch_size,
                  .value = "N",
                  .help = "The most rows in one call of the model. No score depends on it",
                  .least = 1}} +
         model.settings() + table.options("Reading the table (all inferred unless given)");
}

struct TableScorer::Shared {
  FunctionRef<std::unique_ptr<ScoreSink>()> make_sink;
  bool keep_going;
  ProgressBar progress;
  ScoringTotals totals;
  int64_t blocks_taken = 0;
};

class TableScorer::Worker : public OrderedWorker {
 public:
  Worker(const TableScorer& scorer, Shared& shared)
      : scorer_(scorer),
        shared_(shared),
        reader_(*scorer.table_, scorer.schema_),
        sink_(shared.make_sink()) {}

  bool take() override {
    Table& table = *scorer_.table_;
    const bool has_block = at_place(scorer_.name_, [&] { return table.read(block_); });
    share_read_ = table.share_read();
    is_only_block_ = shared_.blocks_taken++ == 0 && block_.is_last;
    return has_block;
  }

  void work() override {
    // A table of one block has no other use for the threads.
    if (!runner_) runner_.emplace(scorer_.engine_, is_only_block_ ? scorer_.threads_ : 1);
    if (!explain_runner_ && scorer_.explainer_) explain_runner_.emplace(scorer_.explainer_);
    at_place(scorer_.name_, [&] {
      reader_.start(block_);
      while (reader_.read(scorer_.batch_size_)) {
        score_batch();
        if (!reader_.problem().empty()) fail_row(reader_.rows().back(), reader_.problem());
        rows_ += std::ssize(reader_.rows());
      }
    });
  }

  void deliver() override {
    if (!failures_.empty()) shared_.progress.erase();
    for (const std::string& failure : failures_)
      fmt::print(stderr, "tael: {}: {}\n", scorer_.name_, failure);
    sink_->deliver();
    shared_.totals.rows += std::exchange(rows_, 0);
    shared_.totals.failed_rows += std::ssize(failures_);
    failures_.clear();
    shared_.progress.update(shared_.totals.rows, share_read_);
  }

  const Remarks& remarks() { return reader_.remarks(); }

 private:
  void score_batch() {
    RowBatch& batch = reader_.batch();
    if (batch.rows() == 0) return;
    const Results results = runner_->run(batch.tensors());
    TensorView scores{results.outputs[0].dtype, {scorer_.scores_in_row_}};
    const size_t row_bytes = scorer_.scores_in_row_ * element_size(scores.dtype);
    for (int64_t i = 0; i < batch.rows(); ++i) {
      const RowInfo& row = reader_.rows()[i];
      if (results.faults[i] != kNoFault) {
        fail_row(row, fmt::format("{} {}: {}", scorer_.table_->unit(), row.line,
                                  scorer_.engine_->describe(results.faults[i])));
        continue;
      }
      scores.data = static_cast<const std::byte*>(results.outputs[0].data) + i * row_bytes;
      if (has_nan(scores)) {
        reader_.remarks().add(Remarks::Kind::NanScore, 0, row.line, [] {
          return "the score is nan, as it is when a model has no rule for a missing value, or a "
                 "value overflows FP16";
        });
      }
      if (results.outputs.size() > 1 && results.outputs[1].values<int64_t>()[i] > 0) {
        reader_.remarks().add(Remarks::Kind::CutText, 0, row.line, [] {
          return "the text was cut to the model's length; --select cut gives the tokens left out";
        });
      }
      sink_->add(row, scores,
                 explain_runner_ ? explain_runner_->explain(batch.tensors(), i)
                                 : std::span<const double>());
    }
  }

  void fail_row(const RowInfo& row, const std::string& message) {
    if (!shared_.keep_going) fail(ErrorCode::InvalidArgument, "{}", message);
    failures_.push_back(message);
    sink_->add(row, {.shape = {0}}, {});
  }

  const TableScorer& scorer_;
  Shared& shared_;
  Block block_;
  double share_read_ = 0;
  bool is_only_block_ = false;
  RowReader reader_;
  std::optional<Runner> runner_;  // Made for the first block, which may never come.
  std::optional<ExplainRunner> explain_runner_;
  std::unique_ptr<ScoreSink> sink_;
  int64_t rows_ = 0;
  std::vector<std::string> failures_;
};

TableScorer::TableScorer(const ScoringOptions& options)
    : TableScorer(options, options.model.load()) {}

TableScorer::TableScorer(const ScoringOptions& options, const Graph& model)
    : name_(table_name(options.input)),
      threads_(options.model.threads),
      engine_(compile_scorer(model, options)),
      schema_(at_place(options.model.path, [&] { return RowSchema(engine_->graph()); })) {
  const TableOptions table_options = options.table.resolve(options.id, options.label);
  table_ = at_place(name_, [&] { return open_table(options.input, schema_, table_options); });
  explainer_ = options.explain.make(model, options.model, options.output_name, table_options);
  const std::vector<int64_t> one_row(graph().symbols.size(), 1);
  scores_in_row_ = product(graph().type(output().value).dims).evaluate(one_row);
  if (scores_in_row_ == 0) fail(ErrorCode::Unsupported, "the output '{}' is empty", output().name);
  batch_size_ = engine_->batches_rows()
                    ? options.batch_size.value_or(default_batch_size(*engine_, schema_))
                    : 1;
}

std::string TableScorer::id_name() const {
  return column_name(table_->header(), table_->options().id, table_->columns().id, "id");
}

std::string TableScorer::label_name() const {
  return column_name(table_->header(), table_->options().label, table_->columns().label, "label");
}

ScoringTotals TableScorer::run(FunctionRef<std::unique_ptr<ScoreSink>()> make_sink, bool keep_going,
                               bool show_progress) {
  Shared shared{make_sink, keep_going, ProgressBar(show_progress)};
  std::deque<Worker> workers;
  for (int i = 0; i < threads_; ++i) workers.emplace_back(*this, shared);
  try {
    run_in_order(threads_, [&](int index) -> OrderedWorker& { return workers[index]; });
  } catch (const Error&) {
    shared.progress.erase();
    print_remarks(name_, *table_, {});  // A wrong guess may be the cause.
    throw;
  }
  shared.progress.erase();

  Remarks remarks;
  for (Worker& worker : workers) remarks.merge(worker.remarks());
  print_remarks(name_, *table_, remarks);
  return shared.totals;
}

void print_remarks(const std::string& name, const Table& table, const Remarks& remarks) {
  for (const std::vector<std::string>& lines : {table.notes(), remarks.sentences(table.unit())}) {
    for (const std::string& line : lines) fmt::print(stderr, "tael: {}: {}\n", name, line);
  }
}

}  // namespace tael::cli
