#include "jobs/models/scorer.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/settings.h"
#include "engine/score.h"
#include "table/number_advice.h"

namespace tael {
namespace {

// A model that is called directly has no settings for reading text, as a job on a table has.
std::string advice_on(const ColumnBatch& table, int64_t row, const BadCell& bad) {
  int64_t field = bad.field;
  auto column = table.columns.begin();
  for (; field >= column->width; ++column) field -= column->width;
  if (!column->dictionary) return {};
  const std::string_view setting = setting_that_reads(column->text_at(row));
  return setting.empty() ? "" : fmt::format("; tael.score reads it, given {}", setting);
}

// Enough rows to keep a device busy, and few enough to stay in a CPU's cache.
int64_t default_batch_rows(const Engine& engine, const RowSchema& schema) {
  const int64_t bytes = engine.device().kind == Device::Kind::Cuda ? 4 << 20 : 256 << 10;
  const int64_t rows = bytes / schema.row_bytes();
  return rows < 64 ? std::max<int64_t>(rows, 1) : std::min<int64_t>(rows / 64 * 64, 8192);
}

}  // namespace

std::string choose_score(const Graph& graph, bool raw) {
  if (const Output* output = raw ? find_output(graph, OutputRole::Margin) : find_score(graph))
    return output->name;
  std::vector<std::string> names(graph.outputs.size());
  std::ranges::transform(graph.outputs, names.begin(), &Output::name);
  fail(ErrorCode::InvalidArgument, "the model has {}; name one of its outputs, {}, with {}",
       raw ? fmt::format("no margin for {} to give", setting_name("--raw"))
           : "no output that is plainly the score",
       list_in_quotes(names), setting_name("--select"));
}

Scorer::Scorer(const Graph& graph, const Backend& backend, const ScorerOptions& options)
    : engine_(std::make_shared<const Engine>(graph, backend, EngineOptions{options.outputs})),
      explainer_(options.explainer) {
  check_model(!this->graph().outputs.empty(), "the model has no output");
  try {
    schema_.emplace(graph);
  } catch (const Error& error) {
    why_no_schema_ = error.what();
  }
  if (schema_ && engine_->batches_rows())
    batch_rows_ = options.batch_rows.value_or(default_batch_rows(*engine_, *schema_));

  const std::vector<int64_t> one_row(graph.symbols.size(), 1);
  for (const Output& output : this->graph().outputs) {
    const TensorType& type = this->graph().type(output.value);
    results_.push_back({type.dtype, schema_ ? evaluate(type.dims, one_row) : Shape()});
  }
  if (!explainer_) return;
  Shape shape{1};
  if (explainer_->output_count() > 1) shape.push_back(explainer_->output_count());
  shape.push_back(explainer_->field_count() + 1);
  results_.push_back({DType::F64, shape});
}

const RowSchema& Scorer::schema() const {
  if (!schema_) fail(ErrorCode::InvalidArgument, "{}", why_no_schema_);
  return *schema_;
}

ScoreRunner::ScoreRunner(const Scorer& scorer, int threads)
    : scorer_(scorer), runner_(scorer.engine_, threads) {
  if (!scorer.explainer_) return;
  explaining_threads_.emplace(threads);
  explainers_.reserve(explaining_threads_->size());
  for (int i = 0; i < explaining_threads_->size(); ++i) explainers_.emplace_back(scorer.explainer_);
}

Results ScoreRunner::run(std::span<const TensorView> inputs) {
  Results results = runner_.run(inputs);
  if (explainers_.empty()) return results;
  Shape shape = scorer_.results().back().shape;
  shape[0] = std::ssize(results.faults);
  attributions_.resize(shape.elements());
  explaining_threads_->for_each(shape[0], [&](int64_t row, int worker) {
    const std::span<const double> values = explainers_[worker].explain(inputs, row);
    std::ranges::copy(values, attributions_.begin() + row * std::ssize(values));
  });
  outputs_.assign(results.outputs.begin(), results.outputs.end());
  outputs_.push_back(TensorView::of(attributions_.data(), shape));
  results.outputs = outputs_;
  return results;
}

void ScoreRunner::note_faults(const Results& results, int64_t first, RowTroubles& troubles) const {
  for (int64_t row = 0; results.failed_rows > 0 && row < std::ssize(results.faults); ++row) {
    if (results.faults[row] != kNoFault)
      troubles.failures.try_emplace(first + row, scorer_.engine().describe(results.faults[row]));
  }
}

void ScoreRunner::emit(const Results& results, int64_t first, int64_t count,
                       std::span<const RowInfo> rows, const RowTroubles& troubles,
                       ScoreSink& sink) {
  const auto add = [&](int64_t from, int64_t to) {
    if (from == to) return;
    emitted_.rows = to - from;
    emitted_.columns.clear();
    for (size_t i = 0; i < results.outputs.size(); ++i) {
      const TensorView& output = results.outputs[i];
      const int64_t width = scorer_.results()[i].shape.elements();
      if (output.shape.elements() != count * width)
        fail(ErrorCode::InvalidArgument,
             "the model has no result for each row, so it takes whole tensors");
      const auto size = static_cast<int64_t>(element_size(output.dtype));
      emitted_.columns.push_back({output.dtype,
                                  static_cast<const std::byte*>(output.data) + from * width * size,
                                  width * size, width, size});
    }
    sink.add(emitted_, rows.empty() ? rows : rows.subspan(from, to - from));
  };
  int64_t next = 0;
  for (auto failed = troubles.failures.lower_bound(first); failed != troubles.failures.end();
       ++failed) {
    const int64_t row = failed->first - first;
    add(next, row);
    sink.add_failed(rows.empty() ? RowInfo{failed->first} : rows[row]);
    next = row + 1;
  }
  add(next, count);
}

RowTroubles ScoreRunner::score(const ColumnBatch& table, int64_t batch_rows, bool keep_going,
                               ScoreSink& sink) {
  const StandardFloatMode float_mode;
  if (!converter_) converter_.emplace(scorer_.schema());
  converter_->start(table);
  RowTroubles troubles;
  for (int64_t first = 0; first < table.rows; first += batch_rows) {
    const int64_t count = std::min(batch_rows, table.rows - first);
    CellTroubles cells;
    converter_->clear();
    converter_->append(first, count, cells);
    for (const auto& [row, bad] : cells.bad) {
      const Field& field = scorer_.schema().fields()[bad.field];
      troubles.failures[row] = fmt::format("column {}: {}{}", in_quotes(field.name), bad.reason,
                                           field.takes_number() ? advice_on(table, row, bad) : "");
    }
    for (const CellTroubles::Unknown& cell : cells.unknown) ++troubles.unknown_counts[cell.field];
    const Results results = run(converter_->tensors(0, count));
    note_faults(results, first, troubles);
    if (!keep_going && !troubles.failures.empty()) break;
    emit(results, first, count, {}, troubles, sink);
  }
  return troubles;
}

}  // namespace tael
