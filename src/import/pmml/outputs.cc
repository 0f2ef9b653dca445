// OutputFields: the parts of a prediction that a model gives names to.

#include <algorithm>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/expressions.h"
#include "import/pmml/models.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/top.h"

namespace tael::pmml {
namespace {

// The classes as they are shown, where the Targets or the dictionary say so.
std::vector<std::string> display_names(Xml model, const Classes& classes) {
  std::vector<std::string> names = classes.names();
  std::vector<Xml> values = classes.field().children("Value");
  std::ranges::copy(model.child("Targets").child("Target").children("TargetValue"),
                    std::back_inserter(values));
  for (const Xml value : values) {
    const std::optional<int32_t> place = classes.find(value.get("value", ""));
    if (place) names[*place] = value.get("displayValue", names[*place]);
  }
  return names;
}

// The code that is `rank` places from the most adverse. Missing unless it is adverse at all.
Term reason_code(Xml field, const Prediction& prediction, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  const double rank = field.number("rank", 1);
  field.check(rank >= 1, "its rank is below 1");
  if (rank > std::ssize(prediction.reasons)) return scope.texts.pick(graph.constant(kMissing), {});
  std::vector<std::string> codes;
  Scalars harms;
  for (const auto& [code, excess] : prediction.reasons) {
    codes.emplace_back(code);
    harms.push_back(graph.compute([](Expr x, Expr sign) { return x * sign; }, excess,
                                  prediction.higher_is_worse ? 1.0 : -1.0));
  }
  const auto count = static_cast<int64_t>(rank);
  const Scalars place = graph.block(harms, 1, [count](Graph& into, ValueId all) {
    const std::vector<ValueId> top = add_top(into, all, count, true);
    const ValueId places = add_map(into, top[0], top[1], [](Expr harm, Expr at) {
      return select(harm > 0.0, cast(at, DType::F64), missing_like(harm));
    });
    return add_slice(into, places, 1, count - 1, 1);
  });
  return scope.texts.pick(place[0], codes);
}

Term read_feature(Xml field, Xml model, const Prediction& prediction, Scope& scope) {
  const std::string_view feature = field.get("feature", "predictedValue");
  const Classes& classes = prediction.classes;
  if (feature == "transformedValue" || feature == "decision") {
    if (!field.children().empty()) return evaluate_typed(field, scope);
    return scope.field(field.get("value"), field);  // An output of the segment that it names.
  }
  if (feature == "predictedValue" || feature == "predictedDisplayValue") {
    if (classes.size() == 0) return {prediction.value};
    if (feature == "predictedDisplayValue")
      return scope.texts.pick(prediction.value, display_names(model, classes));
    Term name = scope.texts.pick(prediction.value, classes.names());
    if (field.find("dataType")) return name;
    return scope.texts.convert(name, find_type(classes.field()).value_or(Type::Text), field);
  }
  if (feature == "probability" && classes.size() > 0) {
    if (!field.find("value")) {
      if (field.number("rank", 1) != 1) field.refuse("a rank");
      return {choose(scope.graph, prediction.value, prediction.probabilities)};
    }
    const std::optional<int32_t> place = classes.find(field.get("value"));
    if (!place) field.refuse("the probability of a class that the model lacks");
    return {prediction.probabilities[*place]};
  }
  if (feature == "entityId" && std::ranges::count(prediction.node_ids, "") == 0 &&
      !prediction.node_ids.empty())
    return scope.texts.pick(prediction.node, prediction.node_ids);
  if (feature == "reasonCode" && !prediction.reasons.empty())
    return reason_code(field, prediction, scope);
  field.refuse_value("feature");
}

}  // namespace

void read_outputs(Xml model, const std::map<std::string_view, Prediction>& segments,
                  Prediction& prediction, Scope& scope) {
  for (const Xml field : model.child("Output").children("OutputField")) {
    const std::string_view name = field.get("name");
    try {
      const Prediction* source = &prediction;
      if (const std::optional<std::string_view> id = field.find("segmentId")) {
        if (!segments.contains(*id)) field.refuse("an output of this segment");
        source = &segments.at(*id);
      }
      Term term = read_feature(field, model, *source, scope);
      if (const std::optional<Type> type = find_type(field))
        term = scope.texts.convert(term, *type, field);
      scope.define(name, term);
      prediction.outputs.push_back({name, term, field.find("isFinalResult") != "false"});
    } catch (const Error& error) {
      // The score does not need it, unless a later field or segment turns out to read it.
      if (error.code() != ErrorCode::Unsupported) throw;
      scope.graph.spend(scope.reading.file_bytes / 16);  // To find the line of the error.
      scope.define_refused(name, error);
      prediction.outputs_left_out.push_back(name);
    }
  }
}

}  // namespace tael::pmml
