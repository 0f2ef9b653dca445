#include <algorithm>
#include <set>

#include "decision/folder/reading.h"
#include "decision/rules/fraction.h"

namespace tael::decision {
namespace {

std::vector<double> read_steps(const Setting& offer, const InputField& input) {
  const auto end_of = [&](const char* key, std::optional<double> declared) {
    return offer.find(key) == nullptr && declared ? *declared : offer.require(key).number();
  };
  const Fraction least = Fraction::of(end_of("min", input.least));
  const Fraction most = Fraction::of(end_of("max", input.most));
  const Setting& step = offer.require("step");
  if (step.number() <= 0) step.reject("'step' must be above zero");
  if (most < least) offer.reject("min is above max");
  // Without a 'min' of its own, an input's least of 1 must not give 1, 501, 1001 and so on.
  const Fraction stride = Fraction::of(step.number());
  Fraction value = offer.find("min") != nullptr ? least : -(-least / stride).floor() * stride;
  if (offer.find("min") == nullptr && value.sign() == 0) value = stride;
  std::vector<double> values;
  for (; value <= most && values.size() <= CounterOffer::kMostValues; value = value + stride)
    values.push_back(value.to_double());
  return values;
}

std::vector<double> read_offered_values(const Setting& offer, const InputField& input) {
  std::set<double> values;
  if (const Setting* listed = offer.find("values")) {
    if (offer.find("min") || offer.find("max") || offer.find("step"))
      offer.reject("give 'values', or 'min', 'max' and 'step', not both");
    for (const Setting& value : listed->one_or_more()) values.insert(value.number());
  } else {
    for (const double value : read_steps(offer, input)) values.insert(value);
  }
  if (values.empty() || values.size() > CounterOffer::kMostValues)
    offer.reject("an offer has from 1 to {} values to try", CounterOffer::kMostValues);
  for (const double value : values) {
    if (value < input.least.value_or(value) || value > input.most.value_or(value) ||
        (input.whole && value != std::trunc(value)))
      offer.reject("a request could not have {} as its '{}'", value, input.name);
  }
  return {values.begin(), values.end()};
}

// The slots whose values follow from one input's.
class Dependents {
 public:
  Dependents(const InputField& input, const FeatureSet& features) : slots_{input.slot} {
    if (input.owner) add_holders(features.requests().objects[*input.owner]);
    add_derived(features);
  }

  void add(int32_t slot) { slots_.insert(slot); }
  void add_derived(const FeatureSet& features) {
    for (const Derived& derived : features.derived) {
      if (are_read_by(derived.expression)) add(derived.slot);
    }
  }

  bool has(int32_t slot) const { return slots_.contains(slot); }
  bool are_read_by(const std::optional<Expression>& expression) const {
    return expression &&
           std::ranges::any_of(expression->slots(), [&](int32_t slot) { return has(slot); });
  }
  bool are_read_by(const Expression& expression) const {
    return are_read_by(std::optional(expression));
  }
  bool are_read_by(std::span<const Expression> expressions) const {
    return std::ranges::any_of(expressions,
                               [&](const Expression& each) { return are_read_by(each); });
  }

 private:
  void add_holders(const InputField& object) {
    for (const InputField& part : object.parts) {
      if (part.type == Type::Object) add_holders(part);
      if (has(part.slot)) add(object.slot);
    }
  }

  std::set<int32_t> slots_;
};

// A record must be enough to find the offer again, so the search asks no store. What it could not
// work out without one is refused here.
void trace_input(const Setting& at, const InputField& input, const Decision& decision,
                 CounterOffer& offer) {
  const FeatureSet& features = decision.features;
  Dependents dependents(input, features);
  const auto refuse = [&](const std::string& feature, std::string_view remedy) {
    at.reject("'{}' cannot be varied, since the feature '{}' would have to be read again{}",
              input.name, feature, remedy);
  };
  for (const Lookup& lookup : features.lookups) {
    if (dependents.are_read_by(lookup.key) ||
        (lookup.call && dependents.are_read_by(lookup.call->when)))
      refuse(lookup.name, "; a table under 'tables' can be read for each value");
  }
  for (const Subgraph& subgraph : features.subgraphs) {
    for (const Subgraph::Seed& seed : subgraph.seeds) {
      if (dependents.are_read_by(seed.key)) refuse(subgraph.name, "");
    }
    for (const int32_t index : subgraph.series) {
      const Series& edges = features.series[index];
      if (edges.event_type == 0 &&
          (dependents.are_read_by(*edges.edge_values) || dependents.are_read_by(edges.where)))
        refuse(subgraph.name, "");
    }
  }
  for (const Window& window : features.windows) {
    if (dependents.are_read_by(window.key) || dependents.are_read_by(window.length) ||
        dependents.are_read_by(window.aligned_to) || dependents.are_read_by(window.sought))
      refuse(window.name, "");
    const Series& series = features.series[window.series];
    if (series.event_type != 0 || !window.includes_current ||
        window.aggregate == Aggregate::TimeSinceLast || window.sought ||
        !(dependents.are_read_by(series.value) || dependents.are_read_by(series.columns) ||
          dependents.are_read_by(series.where)))
      continue;
    if (window.aggregate != Aggregate::Count && window.aggregate != Aggregate::Sum)
      refuse(window.name, "; give it 'include_current: false', or use a sum and a count");
    offer.windows.push_back(static_cast<int32_t>(&window - features.windows.data()));
    dependents.add(window.slot);
  }
  dependents.add_derived(features);
  for (const DecisionModel& model : decision.models) {
    for (const ModelFile& file : model.files) {
      offer.reaches_models |= dependents.are_read_by(file.when);
      for (const ModelFile::Source& source : file.sources) {
        offer.reaches_models |= source.expression ? dependents.are_read_by(source.expression)
                                                  : dependents.has(source.slot);
      }
    }
  }
}

CounterOffer read_counter_offer(const Setting& setting, Reading& reading) {
  const Decision& decision = reading.decision;
  setting.expect_keys({"find", "min", "max", "step", "values", "when", "outcome"});
  const InputField* input = decision.features.requests().find(setting.key());
  if (input == nullptr || input->type != Type::Number || input->is_array())
    setting.reject("an offer has the name of an input that is a number, and '{}' is none",
                   setting.key());
  CounterOffer offer{.name = input->name, .slot = input->slot};
  offer.find = static_cast<CounterOffer::Find>(
      setting.require("find").one_of({"largest", "smallest", "nearest"}));
  offer.values = read_offered_values(setting, *input);

  const Setting* outcome = setting.find("outcome");
  offer.outcome = outcome != nullptr ? outcome->text() : "approve";
  if (!decision.gives(offer.outcome))
    setting.reject("no rule gives '{}': say with 'outcome' what an offer must get", offer.outcome);
  if (const Setting* when = setting.find("when")) {
    declare_outcome(*when, reading);
    offer.when = when->expression(decision.scope, Type::Bool);
  } else if (!is_decline(decision.otherwise.outcome) &&
             std::ranges::none_of(decision.rules, is_decline, &Rule::outcome)) {
    setting.reject("no rule gives 'decline': say with 'when' which requests get an offer");
  }
  trace_input(setting, *input, decision, offer);
  return offer;
}

}  // namespace

void read_counter_offers(Reading& reading) {
  for (const Setting& setting : reading.root.entries_of("counter_offers"))
    reading.decision.counter_offers.push_back(read_counter_offer(setting, reading));
}

}  // namespace tael::decision
