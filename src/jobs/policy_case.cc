#include "jobs/policy_case.h"

#include <algorithm>

#include "decision/engine/backfill.h"
#include "decision/rules/list_edits.h"

namespace tael {
namespace {

using decision::Setting;
using GivenSettings = std::map<std::string, const Setting*>;

decision::Value case_value(const Setting& setting, decision::Type type) {
  if (setting.is_null()) return {};
  const std::optional<decision::Value> value = value_from_text(setting.text(), type);
  if (!value)
    setting.reject("'{}' takes {}, not {}", setting.key(), describe_type(type),
                   in_quotes(setting.text()));
  return *value;
}

void flatten_numbers(const Setting& setting, std::vector<double>& numbers) {
  if (!setting.is_list()) return numbers.push_back(setting.is_null() ? NAN : setting.number());
  for (const Setting& item : setting.items()) flatten_numbers(item, numbers);
}

// Finds the item that a setting names by this text, or rejects it with the nearest name.
template <class Items, class Name>
size_t index_named(const Items& items, Name name_of, const std::string& name, const Setting& at,
                   std::string_view what) {
  std::vector<std::string> names;
  for (const auto& item : items) names.emplace_back(std::invoke(name_of, item));
  const size_t index = std::ranges::find(names, name) - names.begin();
  if (index == names.size())
    at.reject("there is no {} {}{}", what, in_quotes(name), decision::suggest(name, names));
  return index;
}

const decision::InputField& field_named(const std::vector<decision::InputField>& fields,
                                        const std::string& name, const Setting& at) {
  return fields[index_named(fields, &decision::InputField::name, name, at, "input")];
}

void push_case_value(const decision::InputField& field, const Setting& setting,
                     decision::Inputs& inputs) {
  if (setting.is_null() || !is_nested(field.type))
    return inputs.push_value(case_value(setting, field.type));
  if (field.type == decision::Type::List) {
    inputs.push_array(std::ssize(setting.items()));
    for (const Setting& item : setting.items()) push_case_value(field.parts[0], item, inputs);
    return;
  }
  decision::Inputs members;
  for (const Setting& member : setting.entries()) {
    members.push_name(member.key());
    push_case_value(field_named(field.parts, member.key(), member), member, members);
  }
  inputs.push_object(members);
}

// An object is taken apart, so that a case which is like another can change one of its members.
void note_given(const decision::EventType& event_type, const std::string& name,
                const Setting& setting, GivenSettings& given) {
  if (event_type.find(name) != nullptr || !event_type.knows(name)) {
    given[name] = &setting;
  } else if (setting.is_null()) {
    std::erase_if(given, [&](const auto& each) { return each.first.starts_with(name + "."); });
  } else {
    for (const Setting& member : setting.entries())
      note_given(event_type, name + "." + member.key(), member, given);
  }
}

// `time` fills the event type's own field for it, where that is not given.
decision::PastEvent case_event(const decision::Decision& decision, size_t type,
                               const std::vector<const Setting*>& settings, int64_t time) {
  const decision::EventType& event_type = decision.features.event_types[type];
  GivenSettings given;
  for (const Setting* setting : settings) note_given(event_type, setting->key(), *setting, given);
  decision::Inputs inputs;
  for (const auto& [name, setting] : given) {
    const decision::InputField& field = field_named(event_type.fields, name, *setting);
    std::vector<double> numbers;
    if (field.is_array() && !setting->is_null()) {
      flatten_numbers(*setting, numbers);
      inputs.add(name, numbers);
    } else {
      inputs.push_name(name);
      push_case_value(field, *setting, inputs);
    }
  }
  for (const decision::InputField& field : event_type.fields) {
    if (!field.is_array() && field.slot == event_type.time_slot && !given.contains(field.name))
      inputs.add(field.name, decision::Value::of_timestamp(time));
  }
  return {.event_type = static_cast<int32_t>(type),
          .body = decision::RequestBody::of(std::nullopt, std::move(inputs)),
          .time = time,
          .is_wanted = false};
}

void add_earlier_events(const decision::Decision& decision, const Setting& event, int64_t now,
                        std::vector<decision::PastEvent>& events) {
  constexpr int kMostTimes = 10'000;
  event.expect_keys({"event", "inputs", "ago", "times"});
  const Setting* name = event.find("event");
  const size_t type = name == nullptr
                          ? 0
                          : index_named(decision.features.event_types, &decision::EventType::name,
                                        name->text(), *name, "event");
  std::vector<const Setting*> given;
  for (const Setting& input : event.require("inputs").entries()) given.push_back(&input);
  const Setting* ago = event.find("ago");
  const Setting* times = event.find("times");
  const double count = times != nullptr ? times->number() : 1;
  if (count < 1 || count > kMostTimes || count != std::trunc(count))
    times->reject("'times' is a whole number from 1 to {}", kMostTimes);
  for (int i = 0; i < count; ++i)
    events.push_back(
        case_event(decision, type, given, now - (ago != nullptr ? ago->duration() : 1)));
}

// Gives the look-ups, or else the windows, the values that the case sets.
void set_features(const Setting& test, decision::Stage stage, decision::Evaluator& evaluator) {
  const decision::FeatureSet& features = evaluator.decision().features;
  decision::Frame& frame = evaluator.frame();
  for (const Setting& given : test.entries_of("features")) {
    const auto& feature = features.listed[index_named(
        features.listed, &decision::FeatureSet::Feature::name, given.key(), given, "feature")];
    if (feature.is_derived || feature.is_tensors)
      given.reject("a case can set only a look-up or a window");
    const auto lookup = std::ranges::find(features.lookups, feature.slot, &decision::Lookup::slot);
    if ((lookup != features.lookups.end()) != (stage == decision::Stage::Lookups)) continue;
    if (!given.is_map()) {
      frame.values[feature.slot] = case_value(given, feature.type);
      frame.origins[feature.slot] = {};
      continue;
    }
    given.expect_keys({"is"});
    const Setting& flaw = given.require("is");
    flaw.one_of({"absent", "stale", "unreachable", "invalid"});
    if (lookup == features.lookups.end()) given.reject("only a look-up can be {}", flaw.text());
    lookup->go_without(*decision::parse_flaw(flaw.text()), frame);
  }
}

// What the case puts on the lists, as an edit on a server would.
std::vector<decision::ListEdit> case_list_edits(const Setting& test, const decision::Scope& scope) {
  std::vector<decision::ListEdit> edits;
  for (const Setting& list : test.entries_of("lists")) {
    if (scope.find_list("lists." + list.key()) == nullptr)
      list.reject("there is no list {}", in_quotes(list.key()));
    edits.push_back({.list = list.key()});
    for (const Setting& entry : list.one_or_more()) edits.back().add.push_back(entry.text());
  }
  return edits;
}

std::optional<decision::Failure> case_failure(const Setting& test) {
  const Setting* cause = test.find("failure");
  if (cause == nullptr) return std::nullopt;
  const size_t index =
      index_named(decision::kCauseNames, std::identity(), cause->text(), *cause, "failure");
  return decision::Failure{static_cast<decision::Cause>(index), "the case says so"};
}

// Compares what came of a case with its `expect`.
class CaseChecker {
 public:
  explicit CaseChecker(const Setting& expect) : expect_(expect) {
    expect.expect_keys(
        {"outcome", "reasons", "rules", "outputs", "counter_offers", "fallback", "refused"});
    if (expect.entries().empty()) expect.reject("a case must expect something");
  }

  void check_refusal(const std::string& message) {
    const Setting* wanted = expect_.find("refused");
    if (wanted == nullptr)
      failures_.push_back("the request was refused: " + message);
    else if (message.find(wanted->text()) == std::string::npos)
      failures_.push_back(fmt::format("refused: expected '{}', got '{}'", wanted->text(), message));
  }

  void check(const decision::Decision& decision, const decision::Verdict& verdict) {
    if (verdict.is_refusal())
      return check_refusal(
          fmt::format("{}: {}", cause_name(verdict.failure->cause), verdict.failure->detail));
    if (expect_.find("refused") != nullptr)
      failures_.push_back(fmt::format("expected a refusal, got {}", verdict.outcome));
    if (const Setting* outcome = expect_.find("outcome"))
      compare("outcome", outcome->text(), verdict.outcome);
    // A fallback may happen to give the outcome that the rules were meant to.
    const Setting* fallback = expect_.find("fallback");
    compare("fallback", fallback != nullptr ? fallback->text() : "none",
            verdict.failure ? cause_name(verdict.failure->cause) : "none");
    if (verdict.failure && fallback == nullptr)
      failures_.back() += fmt::format(" ({})", verdict.failure->detail);

    std::vector<std::string> reasons;
    for (const decision::Reason& reason : verdict.reasons)
      reasons.push_back(decision.reasons[reason.code].code);
    compare_list("reasons", reasons);
    std::vector<std::string> rules;
    for (const int32_t rule : verdict.fired) rules.push_back(decision.rules[rule].name);
    compare_list("rules", rules);
    for (const Setting& wanted : expect_.entries_of("outputs")) {
      const size_t index = index_named(decision.outputs, &decision::DecisionOutput::name,
                                       wanted.key(), wanted, "output");
      compare_value("outputs", wanted, decision.outputs[index].value.type(),
                    verdict.outputs[index].value_or(decision::Value()));
    }
    for (const Setting& wanted : expect_.entries_of("counter_offers")) {
      const decision::CounterOffer* search =
          &decision
               .counter_offers[index_named(decision.counter_offers, &decision::CounterOffer::name,
                                           wanted.key(), wanted, "offer of")];
      const auto offer =
          std::ranges::find(verdict.offers, search, &decision::Verdict::Offer::search);
      compare_value("counter_offers", wanted, decision::Type::Number,
                    decision::Value::of_number(offer != verdict.offers.end() ? offer->value : NAN));
    }
  }

  std::vector<std::string> failures() && { return std::move(failures_); }

 private:
  void compare(std::string_view what, std::string_view wanted, std::string_view got) {
    if (wanted != got)
      failures_.push_back(fmt::format("{}: expected {}, got {}", what, wanted, got));
  }

  void compare_list(std::string_view key, const std::vector<std::string>& got) {
    const Setting* listed = expect_.find(key);
    if (listed == nullptr) return;
    std::vector<std::string> wanted;
    for (const Setting& item : listed->is_text() ? listed->one_or_more() : listed->items())
      wanted.push_back(item.text());
    compare(key, "[" + join(wanted) + "]", "[" + join(got) + "]");
  }

  void compare_value(std::string_view section, const Setting& wanted, decision::Type type,
                     const decision::Value& got) {
    const auto shown = [](const decision::Value& value) {
      std::string text;
      append_value(value, text);
      return value.is_present() ? text : "no value";
    };
    const std::string what = fmt::format("{}.{}", section, wanted.key());
    if (!wanted.is_list()) return compare(what, shown(case_value(wanted, type)), shown(got));
    if (type != decision::Type::Number || wanted.items().size() != 2)
      wanted.reject("a list gives the least and the most that a number may be");
    const double least = wanted.items()[0].number();
    const double most = wanted.items()[1].number();
    if (!got.is_present() || got.number() < least || got.number() > most)
      compare(what, fmt::format("{} to {}", least, most), shown(got));
  }

  const Setting& expect_;
  std::vector<std::string> failures_;
};

}  // namespace

PolicyCase::PolicyCase(const Setting& setting, const Earlier& earlier) : setting_(&setting) {
  setting.expect_keys(
      {"name", "like", "inputs", "events", "features", "lists", "failure", "expect"});
  if (const Setting* like = setting.find("like")) {
    index_named(earlier, &Earlier::value_type::first, like->text(), *like, "earlier case");
    inputs_ = earlier.at(like->text()).inputs_;
  }
  for (const Setting& input : setting.entries_of("inputs")) inputs_.push_back(&input);
}

std::vector<std::string> PolicyCase::run(const std::shared_ptr<const decision::Decision>& decision,
                                         std::vector<bool>& has_fired) const {
  CaseChecker checker(setting_->require("expect"));
  decision::ListEdits edits;
  edits.add_revision(case_list_edits(*setting_, decision->scope));
  const decision::ListsAsOf lists(edits, {edits.revision()});
  decision::PastEvent request = case_event(*decision, 0, inputs_, decision::wall_time());
  request.is_wanted = true;
  decision::Frame frame;
  const Status accepted = attempt([&] {
    decision->features.requests().read(
        *request.body.inputs, decision::EventType::Purpose::Decision, *request.time,
        [](std::string_view) { return false; }, frame);
  });
  if (!accepted.ok()) {
    checker.check_refusal(accepted.message);
    return std::move(checker).failures();
  }

  std::vector<decision::PastEvent> events;
  std::vector<const Setting*> places;
  if (const Setting* earlier = setting_->find("events")) {
    for (const Setting& event : earlier->items()) {
      add_earlier_events(*decision, event, frame.time, events);
      places.resize(events.size(), &event);
    }
  }
  events.push_back(std::move(request));
  places.push_back(setting_);
  compute_history(
      decision, events, decision::HistoryOrder::Time,
      [&](size_t index) { return places[index]->where(); },
      [&](size_t /*index*/, decision::Evaluator& evaluator) {
        set_features(*setting_, decision::Stage::Windows, evaluator);
        evaluator.settle_calls();
        evaluator.finish(decision::Stage::Windows);
        const decision::Verdict& verdict = evaluator.decide(
            case_failure(*setting_), [] { return std::optional<decision::CachedScore>(); });
        for (const int32_t rule : verdict.fired) has_fired[rule] = true;
        checker.check(*decision, verdict);
      },
      [&](decision::Evaluator& evaluator) {
        set_features(*setting_, decision::Stage::Lookups, evaluator);
      });
  return std::move(checker).failures();
}

}  // namespace tael
