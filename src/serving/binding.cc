#include "serving/binding.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engine/range_watch.h"
#include "serving/fil.h"
#include "serving/ragged.h"
#include "table/convert.h"

namespace tael::serving {
namespace {

bool takes_type(const TensorSpec& spec, DType dtype) {
  return spec.dtype == dtype || (spec.either_float && is_float(spec.dtype)) ||
         (spec.may_narrow && dtype == DType::I64);
}

// For a ragged tensor, whose shape is not the model's.
void check_element_type(const TensorSpec& spec, const Graph& graph, const TensorType& type) {
  check_model(takes_type(spec, type.dtype), "the configuration makes it {}, but the model has {}",
              dtype_name(spec.dtype), graph.describe(type));
}

void check_type(const TensorSpec& spec, const Graph& graph, const TensorType& type) {
  check_reshape(spec);
  const Shape& shape = spec.reshape ? *spec.reshape : spec.shape;
  const bool fits = std::ranges::equal(shape, type.dims, [](int64_t extent, const Dim& dim) {
    return extent == kAnyExtent || !dim.is_constant() || dim.constant() == extent;
  });
  check_model(fits && takes_type(spec, type.dtype),
              "the configuration makes it {} {}, but the model has {}. With max_batch_size above "
              "0, dims leaves out the first axis",
              dtype_name(spec.dtype), format_shape(shape), graph.describe(type));
}

template <class From, class To>
void convert_elements(const TensorView& from, const MutableTensorView& to) {
  std::ranges::transform(from.values<From>(), to.values<To>().begin(), [](From value) {
    if (std::is_integral_v<To> && static_cast<To>(value) != value)
      fail(ErrorCode::InvalidArgument, "the result {} does not fit the configuration's INT32",
           value);
    return static_cast<To>(value);
  });
}

// Between 32 and 64 bits.
TensorView at_other_width(const TensorView& tensor, DType dtype, Arena& memory) {
  const MutableTensorView converted = memory.allocate(dtype, tensor.shape);
  switch (dtype) {
    case DType::F32: convert_elements<double, float>(tensor, converted); break;
    case DType::F64: convert_elements<float, double>(tensor, converted); break;
    case DType::I32: convert_elements<int64_t, int32_t>(tensor, converted); break;
    default: convert_elements<int32_t, int64_t>(tensor, converted);
  }
  return converted;
}

}  // namespace

Binding::Binding(ModelPlan& plan, const Engine& engine, bool either_float,
                 std::shared_ptr<const Explainer> explainer)
    : graph_(engine.graph()), fil_(plan.fil), explainer_(std::move(explainer)) {
  Signature& signature = plan.signature;
  if (fil_) {
    check_fil_signature(signature, *fil_, graph_, explainer_.get());
    signature.inputs[0].columns = graph_.inputs[0].columns;
    sources_.emplace_back();
  } else {
    for (const Input& input : graph_.inputs)
      sources_.push_back(match_source(plan, input, either_float));
    for (int i = 0; i < signature.inputs.size(); ++i) {
      check_model(std::ranges::count(sources_, i, &Source::input) > 0,
                  "the configuration lists the input '{}', which the model does not have",
                  signature.inputs[i].name);
    }
    for (size_t i = 0; i < outputs_without_watch(graph_).size(); ++i) {
      at_place(fmt::format("the output '{}'", graph_.outputs[i].name),
               [&] { match_output(signature.outputs[i], graph_.outputs[i]); });
    }
  }
  is_ragged_ =
      std::ranges::any_of(
          sources_, [](const Source& source) { return source.is_flat || source.describes; }) ||
      std::ranges::any_of(signature.outputs,
                          [](const TensorSpec& spec) { return spec.shaped_like.has_value(); });
  if (is_ragged_) plan.batching.merging = BatchPolicy::Merging::Never;
  signature_ = signature;
}

Binding::Source Binding::match_source(ModelPlan& plan, const Input& input,
                                      bool either_float) const {
  const TensorType& type = graph_.type(input.value);
  const auto made = std::ranges::find(plan.batch_inputs, input.name, &BatchInput::name);
  if (made != plan.batch_inputs.end()) {
    check_model(
        made->dtype == type.dtype || (made->dtype == DType::I32 && type.dtype == DType::I64),
        "the batch_input '{}' is {}, but the model has {}", input.name, dtype_name(made->dtype),
        graph_.describe(type));
    return {made->source, *made};
  }
  const int source = find_tensor(plan.signature.inputs, input.name);
  check_model(source >= 0, "the model has the input '{}', but the configuration lists only {}",
              input.name, list_names(plan.signature.inputs));
  TensorSpec& spec = plan.signature.inputs[source];
  const bool is_flat = spec.ragged && type.rank() == 1 && spec.shape.rank() > 1;
  at_place(fmt::format("the input '{}'", input.name), [&] {
    if (is_flat)
      check_element_type(spec, graph_, type);
    else
      match_input(spec, input, either_float);
  });
  return {.input = source, .is_flat = is_flat};
}

// The input as the caller sent it, or else its default, which every row of the request shares.
TensorView Binding::input_of(Request& request, int index) const {
  if (!request.omits(index)) return request.inputs[index];
  const TensorSpec& spec = signature_.inputs[index];
  if (!spec.default_value) {
    fail(ErrorCode::InvalidArgument,
         "the input '{}' is missing: it is optional, but the model has no default for it",
         spec.name);
  }
  const TensorView one = spec.default_value->view();
  if (signature_.max_rows == 0 || one.shape.rank() == 0 || one.shape[0] != 1) return one;
  Shape shape = one.shape;
  shape[0] = request.rows;
  const MutableTensorView rows = request.memory.allocate(one.dtype, shape);
  const int64_t bytes = byte_size(one.dtype, one.shape);
  for (int64_t row = 0; row < request.rows; ++row) {
    std::copy_n(static_cast<const std::byte*>(one.data), bytes,
                static_cast<std::byte*>(rows.data) + row * bytes);
  }
  return rows;
}

void Binding::match_input(TensorSpec& spec, const Input& input, bool either_float) const {
  const TensorType& type = graph_.type(input.value);
  spec.either_float = either_float && is_float(type.dtype);
  spec.columns = input.columns;
  check_type(spec, graph_, type);
  if (spec.padding) {
    alignas(8) std::byte element[8];
    check_model(type.dtype != DType::String && store_number(*spec.padding, type.dtype, element),
                "it cannot be padded with {}", *spec.padding);
  }
}

void Binding::match_output(TensorSpec& spec, const Output& output) const {
  if (spec.labels.empty()) spec.labels = output.labels;
  (spec.shaped_like ? check_element_type : check_type)(spec, graph_, graph_.type(output.value));
}

double Binding::padding(size_t engine_input) const {
  return signature_.inputs[sources_[engine_input].input].padding.value_or(0);
}

void Binding::bind(Request& request) const {
  request.engine_inputs.clear();
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Source& source = sources_[i];
    TensorView input = input_of(request, source.input);
    if (source.describes)
      input =
          make_batch_input(*source.describes, input.shape, signature_.max_rows > 0, request.memory);
    else if (source.is_flat)
      input.shape = {input.shape.elements()};
    else if (!request.omits(source.input))  // A default has the model's own shape already.
      input.shape = signature_.inputs[source.input].as_inside(input.shape);
    const DType dtype = graph_.type(graph_.inputs[i].value).dtype;
    if (input.dtype != dtype) input = at_other_width(input, dtype, request.memory);
    request.engine_inputs.push_back(input);
  }
  request.symbols.resize(graph_.symbols.size());
  bind_symbols(graph_, request.engine_inputs, request.symbols);

  request.extents = std::span(request.symbols).subspan(kBatchSymbol + 1);
  request.length = signature_.max_rows > 0 && !is_ragged_ ? 1 : request.symbols[kBatchSymbol];
  for (const int64_t extent : request.extents)
    request.length = checked_multiply(request.length, std::max<int64_t>(extent, 1));
  constexpr int64_t kMostWork = int64_t{1} << 32;  // Empty tensors can claim any extents.
  if (checked_multiply(std::max<int64_t>(request.rows, 1), request.length) > kMostWork)
    fail(ErrorCode::InvalidArgument, "the extents of the inputs multiply to more than 2^32");
  request.bytes = request.bytes_held();
}

void Binding::present(Request& request, ExplainRunner* runner) const {
  if (fil_) {
    request.outputs[0] = present_as_fil(request.outputs[0], *fil_, signature_, request.memory);
    if (runner == nullptr) return;
    const int place = find_tensor(signature_.outputs, kFilShapOutput);
    request.outputs.insert(request.outputs.begin() + place,
                           explain_as_fil(request.engine_inputs[0], *runner,
                                          signature_.outputs[place], request.memory));
    return;
  }
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    const TensorSpec& spec = signature_.outputs[i];
    if (request.outputs[i].dtype != spec.dtype)
      request.outputs[i] = at_other_width(request.outputs[i], spec.dtype, request.memory);
    Shape& shape = request.outputs[i].shape;
    shape = spec.shaped_like
                ? scattered_shape(spec, input_of(request, *spec.shaped_like).shape, shape)
                : spec.as_outside(shape);
  }
}

}  // namespace tael::serving
