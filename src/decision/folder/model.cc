#include "decision/folder/model.h"

#include <algorithm>

#include "decision/features/value_text.h"
#include "engine/range_watch.h"
#include "ops/scalar_math.h"
#include "table/convert.h"

namespace tael::decision {
namespace {

Value element_value(const TensorView& tensor, int64_t element) {
  if (tensor.dtype == DType::String)
    return Value::of_string(tensor.values<std::string_view>()[element]);
  const auto number = static_cast<double>(number_at(tensor, element));
  return tensor.dtype == DType::Bool ? Value::of_bool(number != 0) : Value::of_number(number);
}

}  // namespace

// Our own logarithm gives the same bits on every machine, which replay relies on.
PointScale PointScale::from(double score, double odds, double pdo) {
  const double factor = pdo / math::log(2.0);
  return {score - factor * math::log(odds), factor};
}

ModelRunner::ModelRunner(const ModelFile& model)
    : model_(model),
      texts_(model.sources.size()),
      cells_(model.sources.size()),
      converted_(model.tensor_of_input.size()),
      inputs_(model.tensor_of_input.size()) {
  if (model.explainer) explainer_.emplace(model.explainer);
  if (model.schema) row_.emplace(*model.schema);
}

std::string ModelRunner::gather(const Frame& frame) {
  std::span<const TensorView> from_row;
  if (row_) {
    // By way of text, so that categories and types are settled just as `tael score` settles them.
    for (size_t i = 0; i < cells_.size(); ++i) {
      const ModelFile::Source& source = model_.sources[i];
      texts_[i].clear();
      append_value(
          source.expression ? source.expression->evaluate(frame.values) : frame.values[source.slot],
          texts_[i]);
      cells_[i] = texts_[i];
    }
    row_->clear();
    if (const std::optional<BadCell> bad = row_->add_row(cells_, DecimalMark::PointOnly))
      return fmt::format("'{}': {}", model_.schema->fields()[bad->field].name, bad->reason);
    from_row = row_->tensors();
  }
  for (size_t i = 0, next = 0; i < inputs_.size(); ++i) {
    if (!model_.tensor_of_input[i]) {
      inputs_[i] = from_row[next++];
      continue;
    }
    const Input& input = model_.graph.inputs[i];
    const std::optional<Tensor>& tensor = frame.tensors[*model_.tensor_of_input[i]];
    if (!tensor) return fmt::format("'{}' is missing", input.name);
    const TensorType& type = model_.graph.type(input.value);
    converted_[i] = convert(*tensor, type.dtype);
    inputs_[i] = converted_[i].view();
    inputs_[i].shape = *shape_for_input(type, tensor->shape());
  }
  return {};
}

std::optional<Shape> shape_for_input(const TensorType& type, const Shape& given) {
  Shape shape;
  for (const Dim& dim : type.dims) {
    const int64_t axis = static_cast<int64_t>(given.rank() + shape.rank()) - type.rank();
    if (dim.is_constant())
      shape.push_back(dim.constant());
    else
      shape.push_back(dim == Dim::symbol(kBatchSymbol) || axis < 0 ? 1 : given[axis]);
  }
  return shape.elements() == given.elements() ? std::optional(shape) : std::nullopt;
}

void ModelRunner::scatter(std::span<const TensorView> outputs, Frame& frame) const {
  for (const ModelFile::Result& result : model_.results)
    frame.values[result.slot] = frame.keep(element_value(outputs[result.output], result.element));
  for (const ModelFile::Result& result : model_.tensor_results) {
    const TensorView& output = outputs[result.output];
    frame.tensors[result.slot] = Tensor::copy_of(output).reshaped(without_batch(output.shape));
  }
  if (const auto& winner = model_.winner) {
    const TensorView& scores = outputs[winner->output];
    int64_t best = 0;
    for (int64_t i = 1; i < scores.shape.elements(); ++i) {
      if (number_at(scores, i) > number_at(scores, best)) best = i;
    }
    frame.values[winner->score_slot] = element_value(scores, best);
    if (winner->label_slot)
      frame.values[*winner->label_slot] = Value::of_string(winner->labels[best]);
  }
  if (const auto& points = model_.points; points && frame.values[points->from_slot].is_present()) {
    double number = frame.values[points->from_slot].number();
    if (points->from_probability) number = math::log(number / (1 - number));
    if (points->scale) {
      const double log_odds_of_bad = model_.adverse == Adverse::High ? number : -number;
      number = points->scale->offset - points->scale->factor * log_odds_of_bad;
    }
    frame.values[points->slot] = Value::of_number(number);
  }
}

Shape without_batch(const Shape& shape) {
  const size_t skipped = shape.rank() > 1 && shape[0] == 1 ? 1 : 0;
  return Shape(std::span(shape.begin() + skipped, shape.end()));
}

std::string ModelRunner::run_alone(Frame& frame) {
  if (!runner_) runner_.emplace(model_.engine);
  const Results results = runner_->run(inputs_);
  if (results.failed_rows > 0) return model_.engine->describe(results.faults[0]);
  if (const int64_t count = count_out_of_range(model_.engine->graph(), results))
    *model_.values_out_of_range += count;
  scatter(results.outputs, frame);
  return {};
}

std::string ModelRunner::run(Frame& frame, bool may_share) {
  try {
    std::string problem = gather(frame);
    const auto take = [&](std::span<const TensorView> outputs) { scatter(outputs, frame); };
    if (problem.empty() && !(may_share && model_.shared && model_.shared->run(inputs_, take)))
      problem = run_alone(frame);
    if (!problem.empty()) return problem;
  } catch (const Error& error) {
    // A device that fails says nothing about these inputs, and another try may succeed.
    if (error.code() == ErrorCode::Unavailable) throw;
    return error.what();
  }
  for (const ModelFile::Result& result : model_.results) {
    if (!frame.values[result.slot].is_present())
      return fmt::format("its output '{}' is NaN",
                         model_.engine->graph().outputs[result.output].name);
  }
  return {};
}

int32_t ModelRunner::choose_code(const FieldReasons& field, const Frame& frame) const {
  if (field.source) {
    const std::string_view cell = cells_[*field.source];
    const std::optional<double> number = parse_number(cell, DecimalMark::PointOnly);
    for (const auto& [value, code] : field.by_value) {
      if (number == value) return code;
    }
    const auto& categories = model_.schema->fields()[*field.source].categories;
    if (cell.empty() ||
        (categories && categories->find(cell, DecimalMark::PointOnly) == Categories::kMissing))
      return field.missing;
    if (std::ranges::count(unknown_sources(), static_cast<int32_t>(*field.source)) > 0)
      return field.unknown;
  }
  for (const auto& [when, code] : field.conditional) {
    if (when.evaluate(frame.values) == Value::of_bool(true)) return code;
  }
  return field.usual;
}

void ModelRunner::explain(const Frame& frame, std::vector<Reason>& reasons) {
  codes_.clear();
  for (const FieldReasons& field : model_.reasons) codes_.push_back(choose_code(field, frame));
  std::span<const double> attributions = explainer_->explain(inputs_);
  if (const auto& weights = model_.class_weights) {
    const size_t count = attributions.size() / 2;
    attributions_.resize(count);
    for (size_t i = 0; i < count; ++i)
      attributions_[i] = (*weights)[0] * attributions[i] + (*weights)[1] * attributions[count + i];
    attributions = attributions_;
  }
  rank_reasons(attributions, codes_, model_.adverse, reasons);
}

}  // namespace tael::decision
