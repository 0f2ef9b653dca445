#include "decision/features/window.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "decision/features/value_text.h"

namespace tael::decision {

std::optional<Value> Series::value_of(const Frame& event) const {
  if (where && where->evaluate(event.values) != Value::of_bool(true)) return std::nullopt;
  if (!value) return Value::of_number(0);
  const Value result = value->evaluate(event.values);
  if (!result.is_present()) return std::nullopt;
  if (result.type() == Type::Number && !(std::abs(result.number()) < ExactSum::kLargest)) {
    fail(ErrorCode::InvalidArgument, "'{}' is {}, and a window takes numbers under {}",
         value->source(), result.number(), ExactSum::kLargest);
  }
  return result;
}

void append_key_part(const Value& part, std::string& key) {
  const size_t before = key.size();
  append_value(part, key);
  key += fmt::format(":{};", key.size() - before);
}

bool append_key(std::span<const Expression> parts, const Frame& frame, std::string& key) {
  for (const Expression& part : parts) {
    const Value value = part.evaluate(frame.values);
    if (!value.is_present()) return false;
    append_key_part(value, key);
  }
  return true;
}

std::optional<int64_t> Window::start(const Frame& request) const {
  int64_t micros = span;
  if (length) {
    const Value given = length->evaluate(request.values);
    if (!given.is_present() || given.micros() <= 0 || given.micros() > span) return std::nullopt;
    micros = given.micros();
  }
  if (!aligned_to) return request.time - micros + (includes_start ? 0 : 1);
  const Value anchor = aligned_to->evaluate(request.values);
  if (!anchor.is_present()) return std::nullopt;
  const int64_t into_period = (request.time - anchor.micros()) % micros;
  return request.time - (into_period < 0 ? into_period + micros : into_period);
}

Value Window::compute(const EventList& earlier, int64_t start, int64_t time,
                      std::optional<double> current) const {
  const std::span<const Event> events = earlier.between(start, time);
  if (!includes_current) current.reset();
  switch (aggregate) {
    case Aggregate::Min:
      return Value::of_number(earlier.extreme(events, current, -1).value_or(NAN));
    case Aggregate::Max: return Value::of_number(earlier.extreme(events, current, 1).value_or(NAN));
    case Aggregate::Distinct:
      return Value::of_number(static_cast<double>(earlier.distinct(events, current)));
    case Aggregate::TimeSinceLast:
      if (events.empty()) return {};
      return Value::of_number(static_cast<double>(time - events.back().time) / 1e6);
    default: break;
  }

  double count = current ? 1 : 0;
  if (half_life == 0) {
    count += static_cast<double>(events.size());
    if (aggregate == Aggregate::Count) return Value::of_number(count);
    if (aggregate == Aggregate::Mean && count == 0) return {};
    const ExactSum sum = earlier.sum(events) + ExactSum(current.value_or(0));
    return Value::of_number(sum.divided_by(aggregate == Aggregate::Mean ? count : 1));
  }
  // A mean is the same from any moment, and from the last event's its weights cannot all vanish.
  if (aggregate == Aggregate::Mean && !current && !events.empty()) time = events.back().time;
  // Events of one moment are added exactly and weighed once, so their order cannot change a bit.
  double sum = current.value_or(0);
  for (size_t first = 0, end = 0; first < events.size(); first = end) {
    while (end < events.size() && events[end].time == events[first].time) ++end;
    const double weight =
        std::exp2(static_cast<double>(events[first].time - time) / static_cast<double>(half_life));
    count += weight * static_cast<double>(end - first);
    sum += weight * earlier.sum(events.subspan(first, end - first)).divided_by();
  }
  if (aggregate == Aggregate::Mean) return Value::of_number(sum / count);
  return Value::of_number(aggregate == Aggregate::Count ? count : sum);
}

}  // namespace tael::decision
