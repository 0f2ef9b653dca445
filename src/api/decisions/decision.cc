#include "tael/decision.h"

#include "jobs/open_decision.h"

namespace tael {
namespace {

decision::Inputs packed(const DecisionInputs& given);

struct InputAdder {
  using Given = decision::Value;

  void operator()(std::monostate /*missing*/) const { inputs.add(name, Given()); }
  void operator()(bool truth) const { inputs.add(name, Given::of_bool(truth)); }
  void operator()(int64_t number) const { (*this)(static_cast<double>(number)); }
  void operator()(double number) const { inputs.add(name, Given::of_number(number)); }
  void operator()(const std::string& text) const { inputs.add(name, Given::of_string(text)); }
  void operator()(std::chrono::system_clock::time_point time) const {
    const auto micros = std::chrono::floor<std::chrono::microseconds>(time.time_since_epoch());
    inputs.add(name, Given::of_timestamp(micros.count()));
  }
  void operator()(std::chrono::microseconds length) const {
    inputs.add(name, Given::of_duration(length.count()));
  }
  void operator()(const std::vector<double>& numbers) const { inputs.add(name, numbers); }
  void operator()(const std::vector<std::string>& texts) const {
    inputs.push_name(name);
    inputs.push_array(std::ssize(texts));
    for (const std::string& text : texts) inputs.push_value(Given::of_string(text));
  }
  void operator()(const std::vector<InputObject>& objects) const {
    inputs.push_name(name);
    inputs.push_array(std::ssize(objects));
    for (const InputObject& object : objects) inputs.push_object(packed(object.members));
  }

  decision::Inputs& inputs;
  const std::string& name;
};

decision::Inputs packed(const DecisionInputs& given) {
  decision::Inputs inputs;
  for (const auto& [name, value] : given) std::visit(InputAdder{inputs, name}, value);
  return inputs;
}

decision::RequestBody body_of(const DecisionInputs& given, const std::optional<std::string>& id) {
  return decision::RequestBody::of(id, packed(given));
}

Answer::Value answer_value(const JsonValue& json) {
  if (json.is(JsonValue::Kind::Null)) return {};
  if (json.is(JsonValue::Kind::Bool)) return json.text() == "true";
  if (json.is(JsonValue::Kind::Number)) return *json.to_number<double>();
  return std::string(json.text());
}

std::string text_in(const JsonValue& object, std::string_view key) {
  return std::string(object.require(key, "the answer").text());
}

// A repeated id gets the stored text of its first answer, so that text is the one source.
Answer read_answer(std::string json) {
  thread_local JsonDocument document;
  const JsonValue& object = document.parse(json);
  Answer answer{text_in(object, "id"), text_in(object, "outcome"), text_in(object, "version")};
  for (const JsonValue& reason : object.require("reasons", "the answer"))
    answer.reasons.push_back({text_in(reason, "code"), text_in(reason, "text")});
  for (const JsonValue& model : object.require("scores", "the answer")) {
    for (const JsonValue& score : model)
      answer.scores[fmt::format("{}.{}", model.key(), score.key())] = answer_value(score);
  }
  if (const JsonValue* outputs = object.find("outputs")) {
    for (const JsonValue& output : *outputs)
      answer.outputs.emplace(output.key(), answer_value(output));
  }
  if (const JsonValue* offers = object.find("counter_offers")) {
    for (const JsonValue& offer : *offers)
      answer.counter_offers.emplace(offer.key(),
                                    *offer.require("value", "an offer").to_number<double>());
  }
  if (const JsonValue* notes = object.find("notes")) {
    for (const JsonValue& note : *notes) answer.notes.emplace(note.key(), note.text());
  }
  if (const JsonValue* fallback = object.find("fallback"))
    answer.fallback_cause = text_in(*fallback, "cause");
  answer.json = std::move(json);
  return answer;
}

}  // namespace

struct Decision::Opened : OpenDecision {
  using OpenDecision::OpenDecision;
};

Decision Decision::open(const std::string& folder, const DecisionOptions& options) {
  decision::StoreOptions stores{.state = {options.state, options.key_file},
                                .redis = {options.redis, options.redis_password},
                                .warn = options.warn};
  if (!stores.warn)
    stores.warn = [](const std::string& message) { fmt::print(stderr, "tael: {}\n", message); };
  return Decision(std::make_shared<Opened>(folder, stores, options.tenant, options.device));
}

Answer Decision::decide(const DecisionInputs& inputs, const std::optional<std::string>& id) const {
  return read_answer(opened_->decide(body_of(inputs, id)));
}

bool Decision::add_event(const std::string& name, const DecisionInputs& inputs,
                         const std::optional<std::string>& id) const {
  JsonDocument document;
  return text_in(document.parse(opened_->add_event(name, body_of(inputs, id))), "added") == "true";
}

}  // namespace tael
