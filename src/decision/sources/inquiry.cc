#include "decision/sources/inquiry.h"

#include <future>

#include "base/status.h"
#include "decision/features/value_text.h"
#include "json/document.h"
#include "json/writer.h"
#include "net/url.h"

namespace tael::decision {
namespace {

std::string text_of(const Value& value) {
  std::string text;
  append_value(value, text);
  return text;
}

// Each value stays one value, whatever it holds. Empty if the values can name nothing at the
// source.
std::optional<SourceRequest> write_request(const SourceCall& call, std::span<const Value> values) {
  SourceRequest request{.text = call.text[0]};
  const size_t in_text = call.text.size() - 1;
  for (size_t i = 0; i < in_text; ++i) {
    if (!values[i].is_present()) return std::nullopt;
    const std::string text = text_of(values[i]);
    if (call.source->is_postgres) {
      if (text.find('\0') != text.npos) return std::nullopt;
      request.arguments.push_back(text);
      request.text += fmt::format("${}", i + 1);
    } else {
      // As a step of a path, these would lead to another resource however they were encoded.
      const bool is_in_path = request.text.find('?') == request.text.npos;
      if (is_in_path && text.find_first_not_of('.') == text.npos) return std::nullopt;
      request.text += net::percent_encode(text);
    }
    request.text += call.text[i + 1];
  }
  if (call.body.empty()) return request;
  std::string& body = request.body.emplace(call.body[0]);
  for (size_t i = 1; i < call.body.size(); ++i) {
    std::string value;
    JsonWriter json(value);
    write_value(values[in_text + i - 1], json);
    body.append(value).append(call.body[i]);
  }
  return request;
}

std::string name_of(const Source& source, const SourceRequest& request) {
  std::string name = source.definition + request.text + '\0' + request.body.value_or("");
  for (const std::string& argument : request.arguments) name.append(1, '\0').append(argument);
  return name;
}

// A path is names of members and places in arrays, joined by dots.
const JsonValue* find_by_path(const JsonValue& value, std::string_view path) {
  const size_t dot = path.find('.');
  const std::string_view step = path.substr(0, dot);
  const JsonValue* next = nullptr;
  if (value.is(JsonValue::Kind::Object)) {
    if (const JsonValue* whole = value.find(path)) return whole;
    next = value.find(step);
  } else if (value.is(JsonValue::Kind::Array)) {
    for (size_t place = 0; const JsonValue& element : value) {
      if (std::to_string(place++) == step && !element.is(JsonValue::Kind::Null)) next = &element;
    }
  }
  return next == nullptr || dot == path.npos ? next : find_by_path(*next, path.substr(dot + 1));
}

Fetched read_json(const Lookup& lookup, std::string_view text) {
  thread_local JsonDocument document;
  const JsonValue& whole = parse_reply(text, document);
  const bool is_row = lookup.call->source->is_postgres;
  const std::string& path = lookup.field.empty() ? lookup.name : lookup.field;
  const JsonValue* value = find_by_path(whole, path);
  if (lookup.field.empty() && whole.kind() < JsonValue::Kind::Array) {
    value = &whole;
  } else if (lookup.field.empty() && is_row && whole.size() == 1) {
    value = &*whole.begin();
  } else if (is_row) {
    // A row has all its columns, so one that is not there was misspelt.
    bool has_column = false;
    for (const JsonValue& column : whole) has_column |= column.key() == path;
    if (!has_column) return {Flaw::Invalid};
  }
  if (value == nullptr || value->is(JsonValue::Kind::Null)) return {Flaw::Absent};
  if (value->kind() >= JsonValue::Kind::Array) return {Flaw::Invalid};

  Fetched fetched{.found = {std::string(value->text())}};
  if (lookup.time_field.empty()) return fetched;
  const JsonValue* time = find_by_path(whole, lookup.time_field);
  if (time != nullptr && time->kind() < JsonValue::Kind::Array)
    fetched.found.updated = parse_time(time->text());
  return fetched.found.updated ? fetched : Fetched{Flaw::Invalid};
}

Fetched read_response(const Lookup& lookup, const Response& response) {
  Fetched fetched{Flaw::Invalid};
  if (response.kind == Response::Kind::Found)
    attempt([&] { fetched = read_json(lookup, response.text); });
  else if (response.kind != Response::Kind::Unusable)
    fetched.flaw = response.kind == Response::Kind::Absent ? Flaw::Absent : Flaw::Unreachable;
  fetched.time = response.time;
  return fetched;
}

}  // namespace

void Inquiry::settle(const Lookup& lookup, std::optional<int64_t> limit, Frame& frame) {
  std::vector<Value> values;
  for (const Expression& part : lookup.key) values.push_back(part.evaluate_exactly(frame.values));
  if (std::ranges::any_of(values, &Value::is_unavailable)) return lookup.postpone(frame);
  std::optional<SourceRequest> request = write_request(*lookup.call, values);
  if (!request) return lookup.go_without(Flaw::Absent, frame);
  const auto earlier = asked_.find(&lookup);
  Question question{
      .lookup = &lookup,
      .request = *request,
      .name = earlier != asked_.end() ? earlier->second : name_of(*lookup.call->source, *request)};

  const int64_t now = wall_time();
  const ResponsePtr cached = lookup.cache_time > 0 ? pool_->recall(question) : nullptr;
  if (const auto known = known_.find(question.name); known != known_.end()) {
    const auto& [response, recalled] = known->second;
    Fetched fetched = read_response(lookup, *response);
    if (fetched.flaw == Flaw::Unreachable && cached != nullptr) {
      Fetched old = read_response(lookup, *cached);
      if (lookup.may_stand_in(old, now, limit)) fetched = std::move(old);
    }
    // What was new enough for another look-up may be too old for this one.
    if (!recalled || (lookup.cache_time > 0 && lookup.may_reuse(fetched, *recalled, limit)))
      return lookup.settle(fetched, recalled.value_or(now), limit, frame);
  }
  if (cached != nullptr) {
    if (const Fetched fetched = read_response(lookup, *cached);
        lookup.may_reuse(fetched, now, limit)) {
      pool_->count_cached(question);
      known_[question.name] = {cached, now};
      return lookup.settle(fetched, now, limit, frame);
    }
  }
  asked_[&lookup] = question.name;
  questions_.push_back(std::move(question));
  lookup.postpone(frame);
}

void Inquiry::ask(TimePoint deadline, std::function<void()> answered) {
  const std::vector<Question> questions = std::exchange(questions_, {});
  pool_->ask(questions, deadline,
             [this, questions, answered = std::move(answered)](std::vector<ResponsePtr> responses) {
               for (size_t i = 0; i < questions.size(); ++i)
                 known_[questions[i].name] = {std::move(responses[i])};
               answered();
             });
}

void Inquiry::ask_and_wait(TimePoint deadline) {
  const auto answered = std::make_shared<std::promise<void>>();
  ask(deadline, [answered] { answered->set_value(); });
  answered->get_future().wait();
}

}  // namespace tael::decision
