#include "engine/runner.h"

#include <algorithm>

#include "base/float_mode.h"
#include "engine/profile.h"
#include "ops/scalar_math.h"

namespace tael {
namespace {

constexpr int64_t kUnbound = -1;

// Binds the symbols of one input, and says whether it has the declared type and shape.
bool bind_input(const TensorType& type, const TensorView& given, std::span<int64_t> symbols) {
  if (given.dtype != type.dtype || given.shape.rank() != type.dims.size()) return false;
  for (size_t axis = 0; axis < type.dims.size(); ++axis) {
    const Dim& dim = type.dims[axis];
    if (given.shape[axis] < 0) return false;
    if (!dim.is_constant()) {
      int64_t& symbol = symbols[dim.terms()[0].factors[0].symbol];
      if (symbol == kUnbound) symbol = given.shape[axis];
    }
    if (dim.evaluate(symbols) != given.shape[axis]) return false;
  }
  return true;
}

// " (with batch = 2, length = 7)", for the symbols that `wanted` accepts.
template <class Wanted>
std::string bindings_text(const Graph& graph, Symbols symbols, Wanted wanted) {
  std::string text;
  for (int symbol = 0; symbol < std::ssize(symbols); ++symbol) {
    if (symbols[symbol] == kUnbound || !wanted(symbol)) continue;
    text += fmt::format("{}{} = {}", text.empty() ? " (with " : ", ", graph.symbols[symbol],
                        symbols[symbol]);
  }
  return text.empty() ? text : text + ")";
}

// Hardware differs in the sign and payload that it gives a NaN.
template <class T>
void unify_nans(std::span<T> values) {
  const auto unify = [](T& value) { value = math::is_nan(value) ? math::quiet_nan<T>() : value; };
  constexpr size_t kRun = 16;  // A loop of fixed length is vectorised.
  for (; values.size() >= kRun; values = values.subspan(kRun)) {
    for (size_t i = 0; i < kRun; ++i) unify(values[i]);
  }
  std::ranges::for_each(values, unify);
}

void blank_row(const MutableTensorView& output, int64_t row, int64_t rows) {
  const int64_t count = output.shape.elements() / rows;
  const auto fill = [&]<class T>(T blank) {
    std::fill_n(static_cast<T*>(output.data) + row * count, count, blank);
  };
  switch (output.dtype) {
    case DType::F64: return fill(math::quiet_nan<double>());
    case DType::F32: return fill(math::quiet_nan<float>());
    case DType::F16: return fill(math::cast<math::Float16>(math::quiet_nan<float>()));
    case DType::BF16: return fill(math::cast<math::BFloat16>(math::quiet_nan<float>()));
    case DType::String: return fill(std::string_view());
    default: return visit_number(output.dtype, fill);
  }
}

}  // namespace

void bind_symbols(const Graph& graph, std::span<const TensorView> inputs,
                  std::span<int64_t> symbols) {
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorCode::InvalidArgument, "the model takes {} inputs, but got {}", graph.inputs.size(),
         inputs.size());
  }
  std::ranges::fill(symbols, kUnbound);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorType& type = graph.type(graph.inputs[index].value);
    const TensorView& given = inputs[index];
    if (!bind_input(type, given, symbols)) {
      fail(ErrorCode::InvalidArgument, "input '{}' must be {}{}, but is {} {}",
           graph.inputs[index].name, graph.describe(type),
           bindings_text(graph, symbols, [&](int) { return index > 0; }), dtype_name(given.dtype),
           format_shape(given.shape));
    }
    byte_size(given.dtype, given.shape);  // Throws on overflow.
  }
  std::ranges::replace(symbols, kUnbound, 1);
  for (const Requirement& requirement : graph.requirements) {
    if (requirement.non_negative.evaluate(symbols) >= 0) continue;
    fail(ErrorCode::InvalidArgument, "{}{}", requirement.message,
         bindings_text(graph, symbols,
                       [&](int symbol) { return requirement.non_negative.mentions(symbol); }));
  }
}

Runner::Runner(std::shared_ptr<const Engine> engine, int threads)
    : engine_(std::move(engine)),
      context_(engine_->program().make_context(threads)),
      prepared_for_(engine_->graph().inputs.size()),
      symbols_(engine_->graph().symbols.size()),
      input_data_(engine_->graph().inputs.size()),
      output_memory_(engine_->graph().outputs.size()),
      output_data_(engine_->graph().outputs.size()),
      outputs_(engine_->graph().outputs.size()) {}

void Runner::size_outputs(Symbols symbols) {
  const Graph& graph = engine_->graph();
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const TensorType& type = graph.type(graph.outputs[index].value);
    const Shape shape = evaluate(type.dims, symbols);
    const size_t bytes = byte_size(type.dtype, shape);
    Buffer& memory = output_memory_[index];
    if (memory.data() == nullptr || bytes > memory.size()) {
      memory = engine_->program().allocate_host(
          std::max({bytes, 2 * memory.size(), Buffer::kAlignment}));
    }
    output_data_[index] = memory.data();
    outputs_[index] = {type.dtype, shape, memory.data()};
  }
  faults_.resize(engine_->batches_rows() ? symbols[kBatchSymbol] : 1);
}

void Runner::prepare(std::span<const TensorView> inputs) {
  const auto alike = [](const TensorView& a, const TensorView& b) {
    return a.dtype == b.dtype && a.shape == b.shape;
  };
  if (prepared_ && std::ranges::equal(inputs, prepared_for_, alike)) return;
  prepared_ = false;
  bind_symbols(engine_->graph(), inputs, symbols_);
  size_outputs(symbols_);
  std::ranges::copy(inputs, prepared_for_.begin());
  prepared_ = true;
}

void Runner::reserve(Symbols symbols) {
  prepared_ = false;
  size_outputs(symbols);
  context_->reserve(symbols);
}

Results Runner::run(std::span<const TensorView> inputs, Profile* profile) {
  prepare(inputs);
  if (faults_.empty()) return {outputs_, faults_, 0};
  const StandardFloatMode float_mode;

  std::ranges::transform(inputs, input_data_.begin(), &TensorView::data);
  std::ranges::fill(faults_, kNoFault);
  if (profile != nullptr) profile->begin_call();
  context_->run({symbols_, input_data_, output_data_, faults_, profile});

  const int64_t rows = std::ssize(faults_);
  const int64_t failed_rows = rows - std::ranges::count(faults_, kNoFault);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const MutableTensorView output{outputs_[index].dtype, outputs_[index].shape,
                                   output_data_[index]};
    if (output.dtype == DType::F32) unify_nans(output.values<float>());
    if (output.dtype == DType::F64) unify_nans(output.values<double>());
    for (int64_t row = 0; failed_rows > 0 && row < rows; ++row) {
      if (faults_[row] != kNoFault) blank_row(output, row, rows);
    }
  }
  return {outputs_, faults_, failed_rows};
}

}  // namespace tael
