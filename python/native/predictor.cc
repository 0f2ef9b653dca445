#include "native/predictor.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include <pthread.h>

#include "base/float_mode.h"
#include "table/convert.h"
#include "table/row_batch.h"

namespace tael::python {
namespace {

// How many forks lie between this process and the one that loaded the module.
int forks = 0;
[[maybe_unused]] const int counts_forks = pthread_atfork(nullptr, nullptr, [] { ++forks; });

void warn(const std::string& message) {
  if (PyErr_WarnFormat(PyExc_UserWarning, 2, "%U", to_str(message).ptr()) < 0)
    throw nb::python_error();
}

using Digits = std::array<char, 32>;

// A value as the cell that a table would hold, or nothing if it needs the general way's care.
std::optional<std::string_view> cell_of(PyObject* value, const Field& field, Digits& digits) {
  const auto written = [&](auto number) {
    return std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  };
  if (value == Py_None) return std::string_view();
  if (PyUnicode_CheckExact(value)) return text_of(value);
  if (PyBool_Check(value))
    return field.hashed ? (value == Py_True ? "1" : "0") : value == Py_True ? "True" : "False";
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    return overflow == 0 ? std::optional(written(number)) : std::nullopt;
  }
  if (!PyFloat_Check(value)) return std::nullopt;
  const double number = PyFloat_AsDouble(value);
  if (std::isnan(number)) return std::string_view();
  if (!field.takes_number() || has_lost_digits(number, DType::F64, field.dtype))
    return std::nullopt;
  return written(number);
}

}  // namespace

struct Predictor::Worker {
  Worker(const Scorer& scorer, int threads) : runner(scorer, threads) {
    if (!scorer.takes_rows()) return;
    record.emplace(scorer.schema());
    cells.resize(scorer.schema().fields().size());
    digits.resize(cells.size());
  }

  ScoreRunner runner;
  int forks_at_birth = forks;

  std::optional<RowBatch> record;
  std::vector<std::string_view> cells;
  std::vector<Digits> digits;
};

// A worker of one's own. Making and ending a lease need the interpreter's lock, which guards the
// list of idle workers.
class Predictor::Lease {
 public:
  explicit Lease(Predictor& predictor) : idle_(predictor.idle_) {
    abandon_forked(idle_);
    if (idle_.empty()) {
      worker_ = std::make_unique<Worker>(predictor.scorer_, predictor.threads_);
    } else {
      worker_ = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  ~Lease() { idle_.push_back(std::move(worker_)); }

  Worker& operator*() const { return *worker_; }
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

// Keeps the results that a call gives in new arrays. Only add() and add_failed() work without the
// lock.
class Predictor::ArraySink : public ScoreSink {
 public:
  ArraySink(const Predictor& predictor, int64_t rows) : gives_list_(predictor.all_outputs_) {
    const std::vector<TensorView>& results = predictor.scorer_.results();
    for (size_t i = gives_list_ ? 0 : results.size() - 1; i < results.size(); ++i) {
      const Shape& one_row = results[i].shape;
      Shape shape{rows};
      for (size_t axis = 0; axis < one_row.rank(); ++axis)
        if (axis > 0 || one_row[0] != 1) shape.push_back(one_row[axis]);
      Kept& kept =
          kept_.emplace_back(Kept{i, results[i].dtype, predictor.shown(shape), one_row.elements()});
      if (kept.dtype != DType::String) kept.array = new_array(kept.dtype, kept.shape);
    }
  }

  void add(const ColumnBatch& results, std::span<const RowInfo> /*rows*/) override {
    for (Kept& kept : kept_) {
      const ColumnView& column = results.columns[kept.result];
      const TensorView all{kept.dtype, {results.rows * kept.width}, column.data};
      if (kept.dtype == DType::String) {
        for (const std::string_view text : all.values<std::string_view>())
          kept.texts.emplace_back(text);
      } else {
        std::memcpy(kept.element(next_row_ * kept.width), all.data,
                    byte_size(all.dtype, all.shape));
      }
    }
    next_row_ += results.rows;
  }

  void add_failed(const RowInfo& /*row*/) override {
    for (Kept& kept : kept_) {
      for (int64_t index = next_row_ * kept.width; index < (next_row_ + 1) * kept.width; ++index) {
        if (kept.dtype == DType::String)
          kept.texts.emplace_back();
        else if (!store_number(NAN, kept.dtype, kept.element(index)))
          store_number(0, kept.dtype, kept.element(index));
      }
    }
    ++next_row_;
  }

  nb::object finish() {
    nb::list arrays;
    for (Kept& kept : kept_) {
      if (kept.dtype == DType::String)
        kept.array.object = to_array(Tensor::of_strings(kept.shape, kept.texts).view());
      arrays.append(kept.array.object);
    }
    return gives_list_ ? nb::object(arrays) : kept_[0].array.object;
  }

 private:
  struct Kept {
    size_t result = 0;
    DType dtype = DType::F32;
    Shape shape;
    int64_t width = 0;
    NewArray array;
    std::vector<std::string> texts;

    std::byte* element(int64_t index) const { return array.data + index * element_size(dtype); }
  };

  bool gives_list_;
  std::vector<Kept> kept_;
  int64_t next_row_ = 0;
};

Predictor::Predictor(const Graph& graph, const Backend& backend, const ScorerOptions& options,
                     int threads, bool all_outputs)
    : scorer_(graph, backend, options), threads_(threads), all_outputs_(all_outputs) {
  if (!scorer_.takes_rows()) return;
  const std::vector<Field>& fields = scorer_.schema().fields();
  is_one_matrix_ =
      scorer_.schema().slots().size() == 1 && std::ranges::is_sorted(fields, {}, &Field::element);
  takes_text_ = std::ranges::count(fields, DType::String, &Field::dtype) > 0;
  if (scorer_.engine().batches_rows()) batch_rows_ = threads_ * scorer_.batch_rows();
}

Predictor::~Predictor() { Lease::abandon_forked(idle_); }

nb::object Predictor::run_plain(nb::handle object, bool keep_going) {
  if (PyDict_CheckExact(object.ptr())) return run_record(object, keep_going);
  const std::optional<ArrayView> array = view_array(object);
  if (!array || array->dtype == DType::String || !scorer_.takes_rows() || takes_text_)
    return nb::none();
  return run_array(*array, keep_going);
}

nb::object Predictor::run_array(const ArrayView& array, bool keep_going) {
  const auto width = std::ssize(scorer_.schema().fields());
  const size_t rank = array.shape.rank();

  const RowSchema::Slot& slot = scorer_.schema().slots()[0];
  Shape fitting = slot.row_shape;
  if (slot.stacks && rank > 0) fitting[0] = array.shape[0];
  if (is_one_matrix_ && array.is_dense && array.dtype == slot.dtype && array.shape == fitting) {
    const TensorView input{array.dtype, array.shape, array.data};
    return run_whole(*Lease(*this), {&input, 1}, keep_going);
  }

  ColumnView all{.dtype = array.dtype, .data = array.data, .width = width};
  ColumnBatch table{.rows = 1};
  if (rank == 1 && width > 1 && array.shape[0] == width) {
    all.column_stride = array.strides[0];
  } else if (rank == 1 ? width == 1 : rank == 2 && array.shape[1] == width) {
    table.rows = array.shape[0];
    all.row_stride = array.strides[0];
    all.column_stride = array.strides[rank - 1];
  } else {
    return nb::none();
  }

  if (is_one_matrix_) {
    table.columns = {all};
    // An array is one call, whatever its type, for a model whose rows depend on each other.
    const bool whole = slot.stacks && !scorer_.engine().batches_rows();
    return run_rows(table, whole ? table.rows : batch_rows_, keep_going);
  }
  for (int64_t field = 0; field < width; ++field)
    table.columns.push_back({all.dtype, all.at(0, field), all.row_stride});
  return run_rows(table, batch_rows_, keep_going);
}

void Predictor::expect_record(const nb::list& keys, const std::vector<int32_t>& sources) {
  record_keys_.clear();
  // Such a model's results have a batch axis only by way of run_rows().
  if (!scorer_.engine().batches_rows()) return;
  for (const nb::handle key : keys) record_keys_.push_back(nb::borrow(key));
  record_fields_.assign(record_keys_.size(), -1);
  for (int32_t field = 0; field < std::ssize(sources); ++field)
    record_fields_.at(sources[field]) = field;
}

// A record with anything to say about it, such as a bad value, is left to the general way.
nb::object Predictor::run_record(nb::handle record, bool keep_going) {
  if (record_keys_.empty() || PyDict_Size(record.ptr()) != std::ssize(record_keys_))
    return nb::none();
  const std::vector<Field>& fields = scorer_.schema().fields();
  const Lease worker(*this);
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  Py_ssize_t position = 0;
  for (size_t i = 0; PyDict_Next(record.ptr(), &position, &key, &value) != 0; ++i) {
    PyObject* expected = record_keys_[i].ptr();
    const bool are_texts = PyUnicode_CheckExact(key) && PyUnicode_CheckExact(expected);
    if (key != expected && (!are_texts || PyUnicode_Compare(key, expected) != 0)) return nb::none();
    const int32_t field = record_fields_[i];
    if (field < 0) continue;
    const std::optional<std::string_view> cell =
        cell_of(value, fields[field], worker->digits[field]);
    if (!cell) return nb::none();
    worker->cells[field] = *cell;
  }
  const StandardFloatMode float_mode;
  RowBatch& row = *worker->record;
  row.clear();
  if (row.add_row(worker->cells, DecimalMark::PointOnly) || !row.unknown_fields().empty())
    return nb::none();
  return run_whole(*worker, row.tensors(), keep_going);
}

nb::object Predictor::run_tensors(const nb::list& arrays, bool keep_going) {
  std::vector<Tensor> storage;
  const std::vector<TensorView> inputs = as_inputs(scorer_.graph(), arrays, storage);
  return run_whole(*Lease(*this), inputs, keep_going);
}

nb::object Predictor::run_columns(const nb::list& columns, bool keep_going) {
  const std::vector<Field>& fields = scorer_.schema().fields();
  std::vector<std::vector<std::string_view>> texts(fields.size());
  ColumnBatch table;
  int64_t& rows = table.rows;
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
    table.columns.push_back({array.dtype, array.data, array.strides[0]});
    if (!is_coded) continue;
    for (const nb::handle text : nb::cast<nb::list>(column[1]))
      texts[field].push_back(text_of(text));
    table.columns.back().dictionary = texts[field];
  }
  return run_rows(table, batch_rows_, keep_going);
}

nb::object Predictor::run_whole(Worker& worker, std::span<const TensorView> inputs,
                                bool keep_going) {
  Results results;
  {
    const nb::gil_scoped_release unlocked;
    results = worker.runner.run(inputs);
  }
  if (results.failed_rows > 0) {
    RowTroubles troubles;
    worker.runner.note_faults(results, 0, troubles);
    report(troubles, keep_going);
  }
  const TensorView& last = results.outputs.back();
  if (!all_outputs_) return to_array({last.dtype, shown(last.shape), last.data});
  nb::list arrays;
  for (const TensorView& output : results.outputs) arrays.append(to_array(output));
  return arrays;
}

nb::object Predictor::run_rows(const ColumnBatch& table, int64_t batch_rows, bool keep_going) {
  ArraySink sink(*this, table.rows);
  RowTroubles troubles;
  {
    const Lease worker(*this);
    const nb::gil_scoped_release unlocked;
    troubles = worker->runner.score(table, batch_rows, keep_going, sink);
  }
  report(troubles, keep_going);
  return sink.finish();
}

void Predictor::report(const RowTroubles& troubles, bool keep_going) const {
  if (!troubles.failures.empty()) {
    const auto& [row, reason] = *troubles.failures.begin();
    if (!keep_going) fail(ErrorCode::InvalidArgument, "row {}: {}", row, reason);
    warn(fmt::format("{} failed; the first is row {}: {}",
                     counted(std::ssize(troubles.failures), "row"), row, reason));
  }
  for (const auto& [index, count] : troubles.unknown_counts) {
    const Field& field = scorer_.schema().fields()[index];
    const bool is_missing = field.categories && field.dtype != DType::String;
    warn(fmt::format("column {}: a category that training did not see counts as {}, in {}",
                     in_quotes(field.name), is_missing ? "missing" : "unknown",
                     counted(count, "row")));
  }
}

// One score for each row is a vector.
Shape Predictor::shown(Shape shape) const {
  return !all_outputs_ && shape.rank() == 2 && shape[1] == 1 ? Shape{shape[0]} : shape;
}

}  // namespace tael::python
