#include "decision/folder/evaluator.h"

#include <algorithm>
#include <cmath>

#include "base/float_mode.h"
#include "decision/features/sequence.h"

namespace tael::decision {

Evaluator::Evaluator(std::shared_ptr<const Decision> decision) : decision_(std::move(decision)) {
  for (const DecisionModel& model : decision_->models) {
    std::vector<ModelRunner>& runners = runners_.emplace_back();
    runners.reserve(model.files.size());
    for (const ModelFile& file : model.files) runners.emplace_back(file);
  }
  verdict_.models.resize(runners_.size());
  for (const Subgraph& subgraph : decision_->features.subgraphs) expanders_.emplace_back(subgraph);
  if (decision_->portfolio) allocator_.emplace(*decision_->portfolio);
}

void Evaluator::finish(Stage stage) {
  if (stage == Stage::Windows) {
    for (SubgraphExpander& expander : expanders_) expander.expand(frame_);
    for (const Window& window : decision_->features.windows) {
      if (window.sequence) expand_sequence(window, frame_);
    }
    note_completeness();
  }
  derive(decision_->features.derived, stage, frame_);
}

void Evaluator::note_completeness() {
  for (const FeatureSet::Feature& feature : decision_->features.listed) {
    if (!feature.complete_slot) continue;
    frame_.values[*feature.complete_slot] =
        Value::of_bool(frame_.origins[feature.slot].flaw == Flaw::None);
  }
}

void Evaluator::settle_calls(FunctionRef<void(const Lookup&)> fetch) {
  for (const Lookup& lookup : decision_->features.lookups) {
    if (!lookup.call) continue;
    // It may read features that are derived from the look-ups before it.
    note_completeness();
    derive(decision_->features.derived, Stage::Windows, frame_);
    const std::optional<Expression>& when = lookup.call->when;
    const Value holds = when ? when->evaluate(frame_.values) : Value::of_bool(true);
    if (holds.is_unavailable()) {
      lookup.postpone(frame_);
    } else if (holds != Value::of_bool(true)) {
      lookup.go_without(holds.is_present() ? Flaw::Unasked : Flaw::Invalid, frame_);
    } else {
      // A record of another version may have gone without it.
      if (frame_.origins[lookup.slot].flaw == Flaw::Unasked)
        lookup.go_without(Flaw::Unreachable, frame_);
      fetch(lookup);
    }
  }
}

void Evaluator::read_inputs(const Inputs& inputs, int64_t arrival,
                            FunctionRef<bool(std::string_view)> is_known,
                            EventType::Purpose purpose) {
  decision_->features.requests().read(inputs, purpose, arrival, is_known, frame_);
  shares_models_ = true;
  finish(Stage::Inputs);
}

const Verdict& Evaluator::decide(std::optional<Failure> failure,
                                 FunctionRef<std::optional<CachedScore>()> find_cached) {
  const StandardFloatMode float_mode;
  forget_models();
  verdict_.failure.reset();
  verdict_.offers.clear();
  if (!failure) failure = find_late_feature();
  if (!failure) failure = run_models();
  if (!failure) failure = allocate();
  verdict_.models_ended = verdict_.rules_ended = Clock::now();
  if (!failure) failure = apply_rules(decision_->groups, true);

  verdict_.failure = std::move(failure);
  if (verdict_.failure) {
    const std::vector<Remedy>& remedies = decision_->service.remedies_for(verdict_.failure->cause);
    const auto settles = [&](const Remedy& remedy, bool is_last) {
      verdict_.remedy = remedy.kind;
      return apply(remedy, is_last, find_cached);
    };
    bool is_settled = false;
    for (size_t i = 0; i < remedies.size() && !is_settled; ++i)
      is_settled = settles(remedies[i], i + 1 == remedies.size());
    if (!is_settled) settles({Remedy::Kind::Refuse}, true);
  } else {
    find_counter_offers();
  }
  return verdict_;
}

void Evaluator::find_counter_offers() {
  for (const CounterOffer& offer : decision_->counter_offers) {
    const Value asked = frame_.values[offer.slot];
    const bool is_wanted = offer.when ? offer.when->evaluate(frame_.values) == Value::of_bool(true)
                                      : is_decline(verdict_.outcome);
    if (!is_wanted || !asked.is_present() || verdict_.outcome == offer.outcome) continue;
    if (trial_ == nullptr) {
      trial_ = std::make_unique<Evaluator>(decision_);
      trial_->is_trial_ = true;
    }
    trial_->shares_models_ = shares_models_;
    for (const double value : offer.candidates(asked.number())) {
      if (!trial_->grants(offer, value, frame_)) continue;
      verdict_.offers.push_back({&offer, value, trial_->verdict_.outputs});
      for (std::optional<Value>& output : verdict_.offers.back().outputs) {
        if (output) output = frame_.keep(*output);
      }
      break;
    }
  }
}

bool Evaluator::grants(const CounterOffer& offer, double value, const Frame& asked) {
  if (!offer.suppose(value, decision_->features, asked, frame_)) return false;
  if (offer.reaches_models) {
    forget_models();
    if (run_models()) return false;
  }
  return !allocate() && !apply_rules(decision_->groups, true) && verdict_.outcome == offer.outcome;
}

std::optional<Failure> Evaluator::find_late_feature() const {
  for (const FeatureSet::Feature& feature : decision_->features.listed) {
    if (feature.is_derived || !frame_.values[feature.slot].is_unavailable()) continue;
    return Failure{Cause::LateFeature, fmt::format("the feature '{}' is {}", feature.name,
                                                   flaw_name(frame_.origins[feature.slot].flaw))};
  }
  return std::nullopt;
}

void Evaluator::forget_models() {
  verdict_.unknown.clear();
  if (decision_->portfolio) decision_->portfolio->forget(frame_.values);
  for (size_t i = 0; i < runners_.size(); ++i) {
    for (const auto& variable : decision_->models[i].variables)
      frame_.values[variable.slot] = Value::unavailable();
    verdict_.models[i].file.reset();
    verdict_.models[i].method.clear();
  }
}

std::optional<Failure> Evaluator::run_models() {
  for (size_t i = 0; i < runners_.size(); ++i) {
    const DecisionModel& model = decision_->models[i];
    for (const auto& variable : model.variables) frame_.values[variable.slot] = Value();
    for (size_t f = 0; f < model.files.size() && !verdict_.models[i].file; ++f) {
      const std::optional<Expression>& when = model.files[f].when;
      const Value is_chosen = when ? when->evaluate(frame_.values) : Value::of_bool(true);
      if (is_chosen == Value::of_bool(false)) continue;
      const std::string problem = is_chosen.is_present()
                                      ? runners_[i][f].run(frame_, shares_models_)
                                      : fmt::format("'{}' could not be evaluated", when->source());
      if (!problem.empty()) {
        forget_models();
        return Failure{Cause::ModelError, fmt::format("the model '{}': {}", model.name, problem)};
      }
      verdict_.models[i].file = f;
      for (const int32_t source : runners_[i][f].unknown_sources()) {
        const std::string& name = model.files[f].sources[source].name;
        if (std::ranges::count(verdict_.unknown, name) == 0) verdict_.unknown.push_back(name);
      }
    }
  }
  return std::nullopt;
}

std::optional<Failure> Evaluator::allocate() {
  std::string problem = allocator_ ? allocator_->allocate(frame_.values) : "";
  if (problem.empty()) return std::nullopt;
  return Failure{Cause::RuleError, std::move(problem)};
}

std::optional<Failure> Evaluator::apply_rules(const std::vector<RuleGroup>& groups,
                                              bool may_default) {
  verdict_.outcome = {};
  verdict_.fired.clear();
  deciding_.clear();
  for (const RuleGroup& group : groups) {
    if (const auto unknown = group.conditions.evaluate(frame_.values, fired_in_group_)) {
      return Failure{Cause::RuleError, fmt::format("the rule '{}' could not be evaluated",
                                                   decision_->rules[group.rules[*unknown]].name)};
    }
    for (const int32_t condition : fired_in_group_) {
      const Rule& rule = decision_->rules[verdict_.fired.emplace_back(group.rules[condition])];
      if (!rule.outcome.empty() && (deciding_.empty() || rule.outcome == deciding_[0]->outcome))
        deciding_.push_back(&rule);
    }
    if (!deciding_.empty()) break;
  }
  if (deciding_.empty() && !may_default) return std::nullopt;
  if (deciding_.empty()) deciding_.push_back(&decision_->otherwise);
  verdict_.rules_ended = Clock::now();

  if (!is_trial_) add_reasons(deciding_);
  if (!is_trial_ && is_decline(deciding_[0]->outcome) && verdict_.reasons.empty()) {
    return Failure{Cause::RuleError,
                   fmt::format("the rule '{}' takes its reasons from a model that did not run",
                               deciding_[0]->name)};
  }
  verdict_.outcome = deciding_[0]->outcome;
  return settle_outputs(false);
}

std::optional<Failure> Evaluator::settle_outputs(bool is_fixed) {
  verdict_.outputs.assign(decision_->outputs.size(), std::nullopt);
  if (!decision_->outcome_slot || verdict_.is_refusal()) return std::nullopt;
  frame_.values[*decision_->outcome_slot] = Value::of_string(verdict_.outcome);
  for (size_t i = 0; i < verdict_.outputs.size(); ++i) {
    const DecisionOutput& output = decision_->outputs[i];
    const Value holds = output.when ? output.when->evaluate(frame_.values) : Value::of_bool(true);
    if (holds == Value::of_bool(false)) continue;
    if (holds.is_present())
      verdict_.outputs[i] = frame_.keep(output.value.evaluate_exactly(frame_.values));
    if (verdict_.outputs[i].value_or(Value()).is_present()) continue;
    if (!output.when && !decision_->owes(output, verdict_.outcome)) continue;
    // A fallback has little to compute with, so it must give only what goes with its own outcome.
    const bool goes_with_outcome =
        !output.when || std::ranges::binary_search(output.when->slots(), *decision_->outcome_slot);
    if (!goes_with_outcome && (is_fixed || (verdict_.failure && !holds.is_present()))) continue;
    verdict_.outcome = {};
    return Failure{
        Cause::RuleError,
        fmt::format(fmt::runtime(holds.is_present()
                                     ? "the output '{}' has no value"
                                     : "the 'when' of the output '{}' could not be evaluated"),
                    output.name)};
  }
  return std::nullopt;
}

std::vector<std::optional<Value>> Evaluator::outputs_for(std::string_view outcome,
                                                         const JsonValue& record) {
  const StandardFloatMode float_mode;
  std::vector<std::optional<Value>> values;
  if (decision_->outputs.empty()) return values;
  forget_models();
  // After a failure, a score that the record lacks is not missing: there may well be one.
  if (record.find("fallback") == nullptr || record.require("scores", "the record").size() > 0) {
    take_scores(record);
    allocate();
  }
  frame_.values[*decision_->outcome_slot] = frame_.keep(Value::of_string(outcome));
  for (const DecisionOutput& output : decision_->outputs) {
    const Value holds = output.when ? output.when->evaluate(frame_.values) : Value::of_bool(true);
    std::optional<Value>& value = values.emplace_back();
    if (holds == Value::of_bool(false)) continue;
    value =
        holds.is_present() ? frame_.keep(output.value.evaluate_exactly(frame_.values)) : Value();
  }
  return values;
}

void Evaluator::add_reasons(const std::vector<const Rule*>& deciding) {
  std::vector<Reason>& reasons = verdict_.reasons;
  const auto add = [&](const Reason& reason) {
    if (reasons.size() < kMostReasons &&
        std::ranges::count(reasons, reason.code, &Reason::code) == 0)
      reasons.push_back(reason);
  };
  reasons.clear();
  for (const Rule* rule : deciding) {
    if (rule->reason) add({*rule->reason, NAN});
  }
  std::optional<Reason> least_favourable;
  for (const Rule* rule : deciding) {
    for (const int32_t model : rule->reasons_from) {
      Verdict::ModelPart& part = verdict_.models[model];
      if (part.method.empty() && part.file) {
        runners_[model][*part.file].explain(frame_, part.totals);
        part.method = method_name(decision_->models[model].files[*part.file].explainer->method());
      }
      if (part.method.empty()) continue;
      for (const Reason& total : part.totals) {
        if (total.weight > 0) add(total);
        if (!least_favourable) least_favourable = total;
      }
    }
  }
  if (reasons.empty() && least_favourable) add(*least_favourable);
}

bool Evaluator::apply(const Remedy& remedy, bool is_last,
                      FunctionRef<std::optional<CachedScore>()> find_cached) {
  // Scores are still worth showing where only a rule failed.
  if (verdict_.failure->cause != Cause::RuleError) forget_models();
  switch (remedy.kind) {
    case Remedy::Kind::RulesAlone: {
      // Where only a model can approve, the lack of one must not decline.
      const bool may_default = is_last && !is_decline(decision_->otherwise.outcome);
      return !apply_rules(decision_->groups_without_models, may_default) && !verdict_.is_refusal();
    }
    case Remedy::Kind::CachedScore: {
      if (verdict_.failure->cause == Cause::RuleError) return false;
      const std::optional<CachedScore> cached = find_cached();
      if (!cached || cached->age > remedy.max_age) return false;
      verdict_.cached_age = cached->age;
      take_scores(*cached->record);
      return !allocate() && !apply_rules(decision_->groups, true);
    }
    default:
      verdict_.outcome = remedy.outcome;
      verdict_.fired.clear();
      verdict_.reasons.clear();
      return !settle_outputs(true);
  }
}

void Evaluator::take_scores(const JsonValue& record) {
  const JsonValue* attributions = record.find("attributions");
  for (size_t i = 0; i < runners_.size(); ++i) {
    const DecisionModel& model = decision_->models[i];
    const JsonValue* scores = record.require("scores", "the record").find(model.name);
    for (const auto& variable : model.variables) {
      const JsonValue* score = scores != nullptr ? scores->find(variable.name) : nullptr;
      frame_.values[variable.slot] =
          score ? frame_.keep(value_from_json(*score, variable.type).value_or(Value())) : Value();
    }
    const JsonValue* explained = attributions ? attributions->find(model.name) : nullptr;
    if (explained == nullptr) continue;
    Verdict::ModelPart& part = verdict_.models[i];
    part.method = explained->require("method", "the attributions").text();
    part.totals.clear();
    for (const JsonValue& total : explained->require("totals", "the attributions")) {
      const auto code = std::ranges::find(decision_->reasons, total.key(), &ReasonCode::code);
      if (code == decision_->reasons.end()) continue;
      part.totals.push_back({static_cast<int32_t>(code - decision_->reasons.begin()),
                             total.to_number<double>().value_or(NAN)});
    }
  }
}

}  // namespace tael::decision
