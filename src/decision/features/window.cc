#include "decision/features/window.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "decision/features/sequence.h"
#include "decision/features/value_text.h"

namespace tael::decision {
namespace {

Value value_in_event(const Event& event, Type type) {
  switch (type) {
    case Type::Number: return Value::of_number(event.value + 0.0);
    case Type::Bool: return Value::of_bool(event.value != 0);
    default: return value_in_text(event.text, type);
  }
}

// The inverse of that.
Series::Kept keep_whole(const Value& value, const Expression& source) {
  Series::Kept kept;
  switch (value.type()) {
    case Type::Number: kept.number = value.number(); break;
    case Type::Bool: kept.number = value.boolean() ? 1 : 0; break;
    case Type::String: kept.text = value.string(); break;
    default: Packer(kept.text).integer(value.micros());
  }
  if (kept.text.size() > Series::kLongestText) {
    fail(ErrorCode::InvalidArgument, "'{}' has {} bytes, and a window keeps up to {} of a string",
         source.source(), kept.text.size(), Series::kLongestText);
  }
  return kept;
}

}  // namespace

Value value_in_text(std::string_view text, Type type) {
  if (type == Type::String) return Value::of_string(text);
  const int64_t micros = Unpacker(text).integer();
  return type == Type::Timestamp ? Value::of_timestamp(micros) : Value::of_duration(micros);
}

bool Series::keeps_as(const Series& other) const {
  // A definition has its length on the second line.
  const auto without_length = [](std::string text) {
    const size_t start = text.find("\nspan: ");
    return text.erase(start, text.find('\n', start + 1) - start);
  };
  return (kind.holds == SummaryKind::Ends) == (other.kind.holds == SummaryKind::Ends) &&
         without_length(definition) == without_length(other.definition);
}

bool Series::keeps_texts() const {
  return kind.holds == SummaryKind::Ends &&
         (!value || (value->type() != Type::Number && value->type() != Type::Bool));
}

bool Series::takes(std::span<const Value> event) const {
  return !where || where->evaluate(event) == Value::of_bool(true);
}

std::vector<Value> Series::with_outcome(std::span<const Value> request,
                                        std::string_view outcome) const {
  std::vector<Value> values(request.begin(), request.end());
  values[*outcome_slot] = Value::of_string(outcome);
  return values;
}

std::optional<Series::Kept> Series::keep(std::span<const Value> event, Digester digest) const {
  if (!takes(event)) return std::nullopt;
  if (!columns.empty()) return Kept{.text = pack_sequence_row(columns, event)};
  if (!value) return Kept{};
  const Value result = value->evaluate(event);
  if (!result.is_present()) return std::nullopt;
  if (result.type() == Type::Number && !(std::abs(result.number()) < ExactSum::kLargest)) {
    fail(ErrorCode::InvalidArgument, "'{}' is {}, and a window takes numbers under {}",
         value->source(), result.number(), ExactSum::kLargest);
  }
  if (kind.holds == SummaryKind::Ends) return keep_whole(result, *value);
  return Kept{as_distinct(result, digest)};
}

double as_distinct(const Value& value, Series::Digester digest) {
  if (value.type() == Type::Number) return value.number() + 0.0;
  std::string room;
  return static_cast<double>(digest(as_identifier(value, room)) >> 11);
}

std::string_view as_identifier(const Value& value, std::string& room) {
  if (value.type() != Type::String) {
    room.clear();
    append_value(value, room);
    return room;
  }
  const std::string_view name = value.string();
  const bool has_point = name.size() > 2 && name.ends_with(".0") &&
                         name.find_first_not_of("0123456789") == name.size() - 2;
  return name.substr(0, name.size() - (has_point ? 2 : 0));
}

void append_key_part(const Value& part, std::string& key) {
  std::string room;
  const std::string_view text = as_identifier(part, room);
  key.append(text).append(1, ':').append(std::to_string(text.size())).append(1, ';');
}

bool append_key(std::span<const Expression> parts, const Frame& frame, std::string& key) {
  for (const Expression& part : parts) {
    const Value value = part.evaluate(frame.values);
    if (!value.is_present()) return false;
    append_key_part(value, key);
  }
  return true;
}

bool is_respelt_key(std::span<const Expression> parts, const Frame& frame) {
  std::string text;
  return std::ranges::any_of(parts, [&](const Expression& part) {
    const Value value = part.evaluate(frame.values);
    return value.is_present() && value.type() == Type::String &&
           as_identifier(value, text) != value.string();
  });
}

std::optional<int64_t> Window::start(const Frame& request) const {
  int64_t micros = span;
  if (length) {
    const Value given = length->evaluate(request.values);
    if (!given.is_present() || given.micros() <= 0 || given.micros() > span) return std::nullopt;
    micros = given.micros();
  }
  if (!aligned_to) return fixed_start(request.time) + (span - micros);
  const Value anchor = aligned_to->evaluate(request.values);
  if (!anchor.is_present()) return std::nullopt;
  const int64_t into_period = (request.time - anchor.micros()) % micros;
  return request.time - (into_period < 0 ? into_period + micros : into_period);
}

Value Window::compute(Timeline& earlier, TimeSpan times, const Event* own,
                      std::string& text) const {
  if (aggregate == Aggregate::SeenBefore)
    return own == nullptr ? Value() : Value::of_bool(earlier.has_value(times, own->value));
  std::optional<Event> current;
  if (own != nullptr && includes_current) {
    current = *own;
    current->time = times.last;
    current->arrival = INT64_MAX;
  }
  if (aggregate == Aggregate::Distinct) {
    const std::optional<double> also = current ? std::optional(current->value) : std::nullopt;
    return Value::of_number(static_cast<double>(earlier.count_values(times, also)));
  }
  if (sequence) {
    const size_t wanted = sequence->events - (current ? 1 : 0);
    std::vector<Event> events;
    if (wanted > 0) events = earlier.latest_events(times, wanted);
    if (current) events.push_back(*current);
    return Value::of_string(text = sequence_as_text(*this, events, times.last));
  }
  Summary summary = earlier.summarise(times);
  if (current) summary.add(*current, earlier.kind());
  const Value value = value_of(summary, times.last);
  return value.is_present() && type == Type::String ? Value::of_string(text = value.string())
                                                    : value;
}

Value Window::value_of(const Summary& summary, int64_t time) const {
  const auto count = static_cast<double>(summary.count);
  if (aggregate == Aggregate::Count)
    return Value::of_number(half_life == 0 ? count : summary.decayed.count(time, half_life));
  if (aggregate == Aggregate::Sum) {
    return Value::of_number(half_life == 0 ? summary.sum.divided_by()
                                           : summary.decayed.sum(time, half_life));
  }
  if (summary.count < (aggregate == Aggregate::Stddev ? 2 : 1)) return {};
  switch (aggregate) {
    case Aggregate::Mean:
      return Value::of_number(half_life == 0 ? summary.sum.divided_by(count)
                                             : summary.decayed.mean());
    case Aggregate::Min: return Value::of_number(summary.least);
    case Aggregate::Max: return Value::of_number(summary.greatest);
    case Aggregate::Stddev:
      return Value::of_number(standard_deviation(summary.count, summary.sum, summary.squares));
    case Aggregate::TimeSinceLast:
      return Value::of_number(static_cast<double>(time - summary.latest_time) / 1e6);
    default:
      return value_in_event(aggregate == Aggregate::First ? summary.first : summary.last, type);
  }
}

}  // namespace tael::decision
