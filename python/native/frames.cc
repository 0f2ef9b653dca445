#include "native/frames.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/strings.h"
#include "ir/dtype.h"
#include "table/arrow_stream.h"
#include "table/arrow_values.h"
#include "table/column_builder.h"
#include "table/lent_tables.h"

namespace tael::python {
namespace {

namespace nb = nanobind;

constexpr const char* kStreamCapsule = "arrow_array_stream";

// A job's threads do not hold the interpreter's lock, and any of them may be the last owner.
using SharedObject = std::shared_ptr<const nb::object>;

SharedObject share_object(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire locked;
            delete held;
          }};
}

template <class T>
nb::capsule capsule_of(T* owned) {
  return {owned, [](void* pointer) noexcept { delete static_cast<T*>(pointer); }};
}

// "float32", "string", "timestamp" or "duration".
TableColumn column_of_kind(const std::string& name, const std::string& kind) {
  if (kind == "timestamp") return {name, DType::I64, TableColumn::Meaning::Timestamp};
  if (kind == "duration") return {name, DType::I64, TableColumn::Meaning::Elapsed};
  for (auto dtype = DType::Bool; dtype != DType::String;
       dtype = DType(static_cast<int>(dtype) + 1)) {
    if (dtype_name(dtype) == kind) return {name, dtype};
  }
  return {name};
}

// Columns of pandas or NumPy, as tael._frames.Columns presents them. Only those that a job reads
// are converted, a part at a time.
class ColumnsSource : public BatchSource {
 public:
  explicit ColumnsSource(SharedObject frame)
      : frame_(std::move(frame)), rows_(nb::cast<int64_t>(frame_->attr("rows"))) {
    using Kinds = std::vector<std::pair<std::string, std::string>>;
    for (const auto& [name, kind] : nb::cast<Kinds>(frame_->attr("kinds"))) {
      columns_.push_back(column_of_kind(name, kind));
      types_.push_back(ColumnBuilder(columns_.back()).finish().type);
    }
  }

  std::span<const ArrowType> columns() const override { return types_; }
  int64_t first_row_number() const override { return 0; }
  void start(const BatchRequest& request) override { request_ = request; }

  bool read(ArrowBatch& batch) override {
    constexpr int64_t kBlocksInPart = 8;  // Slicing a series costs as much as copying many rows.
    batch = {0, std::min(rows_ - rows_read_, kBlocksInPart * request_.rows)};
    if (batch.rows == 0) return false;
    const nb::gil_scoped_acquire locked;
    for (const BatchRequest::Column& column : request_.columns)
      batch.columns.push_back(convert(column.index, batch.rows));
    rows_read_ += batch.rows;
    return true;
  }

  double share_read() const override {
    return static_cast<double>(rows_read_) / static_cast<double>(std::max<int64_t>(rows_, 1));
  }

 private:
  ArrowColumn convert(int32_t index, int64_t rows) const {
    using Array = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig>;
    const TableColumn& column = columns_[index];
    const nb::object part = frame_->attr("part")(index, rows_read_, rows_read_ + rows);
    ColumnBuilder builder(column);
    if (column.dtype == DType::String) {
      const nb::object spell = frame_->attr("spell");
      for (const nb::handle value : part) {
        const nb::object cell = nb::isinstance<nb::str>(value) ? nb::borrow(value) : spell(value);
        std::string_view text;
        if (!cell.is_none() && !nb::try_cast(cell, text))
          fail(ErrorCode::InvalidArgument, "the column {} is not valid Unicode",
               in_quotes(column.name));
        builder.append_text(text);
      }
    } else if (const auto [values, missing] = nb::cast<std::pair<Array, Array>>(part);
               values.nbytes() == rows * element_size(column.dtype) && missing.nbytes() == rows) {
      builder.append({.dtype = column.dtype,
                      .data = static_cast<const std::byte*>(values.data()),
                      .row_stride = static_cast<int64_t>(element_size(column.dtype)),
                      .missing = static_cast<const uint8_t*>(missing.data())},
                     0, rows);
    }
    if (builder.size() == rows) return builder.finish();
    fail(ErrorCode::InvalidArgument, "the column {} changed while it was being read",
         in_quotes(column.name));
  }

  SharedObject frame_;
  int64_t rows_;
  std::vector<TableColumn> columns_;
  std::vector<ArrowType> types_;
  BatchRequest request_;
  int64_t rows_read_ = 0;
};

// Each of these three gives the path, and what keeps the loan alive.
nb::tuple lend(LentTable* loan) { return nb::make_tuple(loan->path(), capsule_of(loan)); }

nb::tuple lend_columns(const std::string& name, nb::object frame) {
  return lend(new LentTable(name, [frame = share_object(std::move(frame))] {
    const nb::gil_scoped_acquire locked;
    return std::make_unique<ColumnsSource>(frame);
  }));
}

nb::tuple lend_stream(const std::string& name, nb::object frame, int64_t rows) {
  return lend(new LentTable(name, [frame = share_object(std::move(frame)), rows] {
    const nb::gil_scoped_acquire locked;
    const nb::object capsule = frame->attr("__arrow_c_stream__")();
    void* stream = PyCapsule_GetPointer(capsule.ptr(), kStreamCapsule);
    if (stream == nullptr) throw nb::python_error();
    return read_arrow_stream(*static_cast<ArrowArrayStream*>(stream), rows);
  }));
}

nb::tuple lend_results() {
  return lend(new LentTable("the results", std::make_shared<HeldBatches>()));
}

std::shared_ptr<const HeldBatches> results_at(const std::string& path) {
  auto results = std::static_pointer_cast<const HeldBatches>(find_lent_sink(path));
  if (!results || results->batches().empty()) fail(ErrorCode::Internal, "the job gave no table");
  return results;
}

nb::capsule results_as_stream(const std::string& path) {
  return {new ArrowArrayStream(make_arrow_stream(results_at(path))), kStreamCapsule,
          [](void* pointer) noexcept {
            auto* stream = static_cast<ArrowArrayStream*>(pointer);
            if (stream->release != nullptr) stream->release(stream);
            delete stream;
          }};
}

// For each column: its name, Arrow's format for it, and its values. Those are a list of texts, or
// the bytes of its elements with a byte for each that says whether it is null.
nb::list results_as_columns(const std::string& path) {
  const std::shared_ptr<const HeldBatches> results = results_at(path);
  const std::vector<ArrowColumn>& first = results->batches()[0].columns;
  nb::list columns;
  for (size_t i = 0; i < first.size(); ++i) {
    const ArrowValues type(*first[i].type, nullptr);
    const bool is_text = type.kind() == ArrowValues::Kind::Text;
    nb::list texts;
    std::string elements;
    std::string nulls;
    for (const ArrowBatch& batch : results->batches()) {
      const ArrowValues values(*batch.columns[i].type, batch.columns[i].values.get());
      for (int64_t row = 0; row < batch.rows; ++row) {
        if (is_text && values.is_null(row))
          texts.append(nb::none());
        else if (is_text)
          texts.append(values.bytes(row));
        else
          nulls += static_cast<char>(values.is_null(row));
        if (type.kind() == ArrowValues::Kind::Bool)
          elements += static_cast<char>(values.truth(row));
      }
      if (!is_text && type.kind() != ArrowValues::Kind::Bool)
        elements.append(reinterpret_cast<const char*>(values.element(0)),
                        batch.rows * element_size(type.dtype()));
    }
    columns.append(nb::make_tuple(type.name(), type.format(),
                                  is_text
                                      ? nb::object(texts)
                                      : nb::make_tuple(nb::bytes(elements.data(), elements.size()),
                                                       nb::bytes(nulls.data(), nulls.size()))));
  }
  return columns;
}

// Calls `work`, and meanwhile `show` and any signal's handler, at most ten times a second. What
// either raises ends the work.
nb::object run_listening(const nb::callable& work, const nb::callable& show) {
  TimePoint next;
  const ProgressListener listener([&](const Progress& progress) {
    if (Clock::now() < next) return;
    next = Clock::now() + std::chrono::milliseconds(100);
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    show(progress.stage, progress.rows, progress.share < 0 ? nb::none() : nb::cast(progress.share));
  });
  return work();
}

}  // namespace

void bind_frames(nanobind::module_& module) {
  module.def("lend_columns", lend_columns)
      .def("lend_stream", lend_stream)
      .def("lend_results", lend_results)
      .def("results_as_stream", results_as_stream)
      .def("results_as_columns", results_as_columns)
      .def("run_listening", run_listening);
}

}  // namespace tael::python
