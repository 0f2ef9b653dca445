#include "native/scorer.h"

#include <cstring>
#include <deque>

#include <pthread.h>

#include "base/float_mode.h"
#include "table/convert.h"

namespace tael::python {
namespace {

// How many forks lie between this process and the one that loaded the module.
int forks = 0;
[[maybe_unused]] const int counts_forks = pthread_atfork(nullptr, nullptr, [] { ++forks; });

void warn(const std::string& message) {
  if (PyErr_WarnFormat(PyExc_UserWarning, 2, "%U", to_str(message).ptr()) < 0)
    throw nb::python_error();
}

}  // namespace

struct Scorer::Worker {
  Runner runner;
  std::optional<ColumnBlock> block;
  std::unique_ptr<BlockExplainer> explainer;
  int forks_at_birth = forks;

  Results run(std::span<const TensorView> inputs) {
    const Results results = runner.run(inputs);
    return explainer ? explainer->explain(inputs, results) : results;
  }
};

// A worker of one's own. Making and ending a lease need the interpreter's lock, which guards the
// list of idle workers.
class Scorer::Lease {
 public:
  explicit Lease(Scorer& scorer) : idle_(scorer.idle_) {
    abandon_forked(idle_);
    if (idle_.empty()) {
      worker_ = std::make_unique<Worker>(Worker{Runner(scorer.engine_, scorer.threads_)});
      if (scorer.schema_) worker_->block.emplace(*scorer.schema_);
      if (scorer.explainer_)
        worker_->explainer = std::make_unique<BlockExplainer>(scorer.explainer_, scorer.threads_);
    } else {
      worker_ = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  ~Lease() { idle_.push_back(std::move(worker_)); }

  Worker* operator->() const { return worker_.get(); }

  // A fork leaves a worker's threads behind, so it can neither run nor end.
  static void abandon_forked(std::vector<std::unique_ptr<Worker>>& workers) {
    while (!workers.empty() && workers.back()->forks_at_birth != forks) {
      static_cast<void>(workers.back().release());
      workers.pop_back();
    }
  }

 private:
  std::vector<std::unique_ptr<Worker>>& idle_;
  std::unique_ptr<Worker> worker_;
};

// One output of a call that runs block by block. Only add() and blank() work without the lock.
class Scorer::Collector {
 public:
  Collector(const Scorer& scorer, const TensorType& type, int64_t rows) : dtype_(type.dtype) {
    const Graph& graph = scorer.engine().graph();
    const Shape one_row = evaluate(type.dims, std::vector<int64_t>(graph.symbols.size(), 1));
    row_elements_ = one_row.elements();
    shape_.push_back(rows);
    for (size_t axis = 0; axis < one_row.rank(); ++axis)
      if (axis > 0 || one_row[0] != 1) shape_.push_back(one_row[axis]);
    shape_ = scorer.shown(shape_);
    if (dtype_ != DType::String) array_ = new_array(dtype_, shape_);
  }

  void add(const TensorView& block, int64_t first, int64_t rows) {
    if (block.shape.elements() != rows * row_elements_) {
      fail(ErrorCode::InvalidArgument,
           "the model has no result for each row; pass a dictionary of arrays by input");
    }
    if (dtype_ == DType::String) {
      for (const std::string_view text : block.values<std::string_view>())
        texts_.emplace_back(text);
    } else {
      std::memcpy(element(first * row_elements_), block.data, byte_size(dtype_, block.shape));
    }
  }

  void blank(int64_t row) {
    for (int64_t index = row * row_elements_; index < (row + 1) * row_elements_; ++index) {
      if (dtype_ == DType::String)
        texts_[index].clear();
      else if (!store_number(NAN, dtype_, element(index)))
        store_number(0, dtype_, element(index));
    }
  }

  nb::object finish() {
    if (dtype_ == DType::String) return to_array(Tensor::of_strings(shape_, texts_).view());
    return std::move(array_.object);
  }

 private:
  std::byte* element(int64_t index) const { return array_.data + index * element_size(dtype_); }

  DType dtype_;
  Shape shape_;
  int64_t row_elements_ = 0;
  NewArray array_;
  std::vector<std::string> texts_;
};

Scorer::Scorer(std::shared_ptr<const Engine> engine, int threads, bool all_outputs,
               std::shared_ptr<const Explainer> explainer)
    : engine_(std::move(engine)),
      explainer_(std::move(explainer)),
      threads_(threads),
      all_outputs_(all_outputs) {
  try {
    schema_.emplace(engine_->graph());
  } catch (const Error& error) {
    why_no_schema_ = error.what();
    why_no_schema_ = why_no_schema_.substr(0, why_no_schema_.find("; 'tael run'"));
    return;
  }
  const std::vector<Field>& fields = schema_->fields();
  column_schemas_.resize(fields.size());
  is_one_matrix_ =
      schema_->slots().size() == 1 && std::ranges::is_sorted(fields, {}, &Field::element);
  takes_text_ = std::ranges::count(fields, DType::String, &Field::dtype) > 0;
  if (engine_->batches_rows()) {
    // Enough rows to keep the device busy, and few enough to stay in a CPU's cache.
    const int64_t bytes = engine_->device().kind == Device::Kind::Cuda ? 4 << 20 : 256 << 10;
    block_rows_ = threads_ * std::clamp<int64_t>(bytes / schema_->row_bytes() / 64 * 64, 64, 8192);
  }
}

Scorer::~Scorer() { Lease::abandon_forked(idle_); }

const RowSchema& Scorer::schema() const {
  if (!schema_)
    fail(ErrorCode::InvalidArgument, "{}; pass a dictionary of arrays by input", why_no_schema_);
  return *schema_;
}

nb::object Scorer::run_array(nb::handle object, bool keep_going) {
  const std::optional<ArrayView> array = view_array(object);
  if (!array || array->dtype == DType::String || !schema_ || takes_text_) return nb::none();
  const auto width = std::ssize(schema_->fields());
  const size_t rank = array->shape.rank();
  const RowSchema::Slot& slot = schema_->slots()[0];
  Shape fitting = slot.row_shape;
  if (slot.stacks && rank > 0) fitting[0] = array->shape[0];
  if (is_one_matrix_ && array->is_dense && array->dtype == slot.dtype && array->shape == fitting) {
    const TensorView input{array->dtype, array->shape, array->data};
    return run_whole({&input, 1}, keep_going);
  }

  Source all{.width = width, .dtype = array->dtype, .data = array->data};
  int64_t rows = 1;
  if (rank == 1 && width > 1 && array->shape[0] == width) {
    all.column_stride = array->strides[0];
  } else if (rank == 1 ? width == 1 : rank == 2 && array->shape[1] == width) {
    rows = array->shape[0];
    all.row_stride = array->strides[0];
    all.column_stride = array->strides[rank - 1];
  } else {
    return nb::none();
  }
  if (is_one_matrix_) {
    // An array is one call, whatever its type, for a model whose rows depend on each other.
    const bool whole = slot.stacks && !engine_->batches_rows();
    return run_rows({&all, 1}, rows, whole ? rows : block_rows_, keep_going);
  }
  std::vector<Source> columns;
  for (int32_t field = 0; field < width; ++field)
    columns.push_back({field, 1, all.dtype, all.data + field * all.column_stride, all.row_stride});
  return run_rows(columns, rows, block_rows_, keep_going);
}

nb::object Scorer::run_tensors(const nb::list& arrays, bool keep_going) {
  std::vector<Tensor> storage;
  const std::vector<TensorView> inputs = as_inputs(engine_->graph(), arrays, storage);
  return run_whole(inputs, keep_going);
}

nb::object Scorer::run_columns(const nb::list& columns, bool keep_going) {
  const std::vector<Field>& fields = schema().fields();
  std::deque<Dictionary> dictionaries;
  std::vector<Source> sources;
  int64_t rows = 0;
  for (int32_t field = 0; field < std::ssize(fields); ++field) {
    const nb::object column = columns[field];
    const bool is_coded = nb::isinstance<nb::tuple>(column);
    const ArrayView array = require_array(is_coded ? nb::object(column[0]) : column);
    if (field == 0 && array.shape.rank() == 1) rows = array.shape[0];
    if (array.shape != Shape{rows}) {
      fail(ErrorCode::InvalidArgument, "the column {} has the shape {}, but {} has {}",
           in_quotes(fields[field].name), format_shape(array.shape), in_quotes(fields[0].name),
           counted(rows, "row"));
    }
    if (is_coded ? array.dtype != DType::I32
                 : array.dtype == DType::String || fields[field].dtype == DType::String) {
      fail(ErrorCode::InvalidArgument, "the column {} must hold {}", in_quotes(fields[field].name),
           fields[field].takes_number() ? "numbers" : "text or integers");
    }
    Source& source = sources.emplace_back(Source{field, 1, array.dtype, array.data});
    source.row_stride = array.strides[0];
    if (!is_coded) continue;
    std::vector<std::string_view> texts;
    for (const nb::handle text : nb::cast<nb::list>(column[1])) texts.push_back(text_of(text));
    source.dictionary = &dictionaries.emplace_back(schema_of_column(field), texts);
  }
  return run_rows(sources, rows, block_rows_, keep_going);
}

nb::object Scorer::run_whole(std::span<const TensorView> inputs, bool keep_going) {
  const Lease worker(*this);
  Results results;
  {
    const nb::gil_scoped_release unlocked;
    results = worker->run(inputs);
  }
  if (results.failed_rows > 0) {
    Troubles troubles;
    note_faults(results, 0, troubles);
    report(troubles, keep_going);
  }
  const TensorView& first = results.outputs[0];
  if (!all_outputs_) return to_array({first.dtype, shown(first.shape), first.data});
  nb::list arrays;
  for (const TensorView& output : results.outputs) arrays.append(to_array(output));
  return arrays;
}

nb::object Scorer::run_rows(std::span<const Source> sources, int64_t rows, int64_t block_rows,
                            bool keep_going) {
  const Graph& graph = engine_->graph();
  std::vector<Collector> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) {
    outputs.emplace_back(
        *this, explainer_ ? BlockExplainer::result_type(*explainer_) : graph.type(output.value),
        rows);
  }
  Troubles troubles;
  {
    const Lease worker(*this);
    const nb::gil_scoped_release unlocked;
    const StandardFloatMode float_mode;
    for (int64_t first = 0; first < rows; first += block_rows) {
      const int64_t count = std::min(block_rows, rows - first);
      const Results results = worker->run(worker->block->read(sources, first, count, troubles));
      note_faults(results, first, troubles);
      if (!keep_going && !troubles.failures.empty()) break;
      for (size_t index = 0; index < outputs.size(); ++index)
        outputs[index].add(results.outputs[index], first, count);
    }
  }
  report(troubles, keep_going);
  for (const auto& [row, reason] : troubles.failures)
    for (Collector& output : outputs) output.blank(row);
  if (!all_outputs_) return outputs[0].finish();
  nb::list arrays;
  for (Collector& output : outputs) arrays.append(output.finish());
  return arrays;
}

void Scorer::note_faults(const Results& results, int64_t first, Troubles& troubles) const {
  for (int64_t row = 0; results.failed_rows > 0 && row < std::ssize(results.faults); ++row) {
    if (results.faults[row] != kNoFault)
      troubles.failures.try_emplace(first + row, engine_->describe(results.faults[row]));
  }
}

void Scorer::report(const Troubles& troubles, bool keep_going) const {
  if (!troubles.failures.empty()) {
    const auto& [row, reason] = *troubles.failures.begin();
    if (!keep_going) fail(ErrorCode::InvalidArgument, "row {}: {}", row, reason);
    warn(fmt::format("{} failed; the first is row {}: {}",
                     counted(std::ssize(troubles.failures), "row"), row, reason));
  }
  for (const auto& [field, count] : troubles.unknown_counts) {
    warn(fmt::format("column {}: a category that training did not see counts as missing, in {}",
                     in_quotes(schema_->fields()[field].name), counted(count, "row")));
  }
}

// One score for each row is a vector.
Shape Scorer::shown(Shape shape) const {
  return !all_outputs_ && shape.rank() == 2 && shape[1] == 1 ? Shape{shape[0]} : shape;
}

const RowSchema& Scorer::schema_of_column(int32_t field) {
  std::unique_ptr<RowSchema>& schema = column_schemas_[field];
  if (schema) return *schema;
  const Field& about = schema_->fields()[field];
  const std::vector<Column>& columns = engine_->graph().inputs[about.input].columns;
  Graph alone;
  alone.add_input(about.name, {about.dtype, {Dim::symbol(kBatchSymbol)}},
                  {columns.empty() ? Column{} : columns[about.element]});
  schema = std::make_unique<RowSchema>(alone);
  return *schema;
}

}  // namespace tael::python
