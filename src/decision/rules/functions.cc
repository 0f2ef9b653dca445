#include "decision/rules/functions.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

#include "decision/rules/calendar.h"
#include "decision/rules/scratch.h"
#include "ops/scalar_math.h"

namespace tael::decision {
namespace {

using enum Type;
using Exact = Function::Exact;
using Whole = Function::Whole;
using Functions = std::vector<Function>;

template <class Compare>
void add_comparison(Functions& all, std::string_view name) {
  const auto by_integer = [](Value a, Value b) {
    return Value::of_bool(Compare()(a.micros(), b.micros()));
  };
  for (const Type type : {Bool, Timestamp, Duration})
    all.push_back({name, {type, type}, Bool, by_integer});
  all.push_back({name, {Number, Number}, Bool, [](Value a, Value b) {
                   return Value::of_bool(Compare()(a.number(), b.number()));
                 }});
  all.push_back({name, {String, String}, Bool, [](Value a, Value b) {
                   return Value::of_bool(Compare()(a.string(), b.string()));
                 }});
}

template <class Compute>
void add_unary(Functions& all, std::string_view name, Whole whole, Exact exact, Compute) {
  all.push_back({name,
                 {Number},
                 Number,
                 [](Value a, Value) { return Value::of_number(Compute()(a.number())); },
                 whole,
                 exact});
}

template <class Compute>
void add_binary(Functions& all, std::string_view name, Whole whole, Exact exact, Compute) {
  const auto apply = [](Value a, Value b) {
    return Value::of_number(Compute()(a.number(), b.number()));
  };
  all.push_back({name, {Number, Number}, Number, apply, whole, exact});
}

// Exp, log and pow are Tael's own, so that a decision replays alike on any C library.
void add_arithmetic(Functions& all) {
  constexpr Whole kKept = Whole::IfArgumentsAre;
  add_unary(all, "-", kKept, Exact::Negate, std::negate());
  add_binary(all, "+", kKept, Exact::Add, std::plus());
  add_binary(all, "-", kKept, Exact::Subtract, std::minus());
  add_binary(all, "*", kKept, Exact::Multiply, std::multiplies());
  add_binary(all, "/", Whole::Never, Exact::Divide, std::divides());
  add_binary(all, "%", kKept, Exact::Remainder, [](double a, double b) { return std::fmod(a, b); });
  add_binary(all, "math.least", kKept, Exact::Least,
             [](double a, double b) { return std::min(a, b); });
  add_binary(all, "math.greatest", kKept, Exact::Greatest,
             [](double a, double b) { return std::max(a, b); });
  add_binary(all, "math.pow", Whole::Never, Exact::Power,
             [](double a, double b) { return math::power(a, b); });
  add_unary(all, "math.abs", kKept, Exact::Abs, [](double x) { return std::abs(x); });
  add_unary(all, "math.sign", kKept, Exact::Sign, [](double x) { return (x > 0) - (x < 0); });
  add_unary(all, "math.floor", Whole::Never, Exact::Floor, [](double x) { return std::floor(x); });
  add_unary(all, "math.ceil", Whole::Never, Exact::Ceil, [](double x) { return std::ceil(x); });
  add_unary(all, "math.round", Whole::Never, Exact::Round, [](double x) { return std::round(x); });
  add_unary(all, "math.trunc", Whole::Never, Exact::Trunc, [](double x) { return std::trunc(x); });
  add_unary(all, "math.sqrt", Whole::Never, Exact::None, [](double x) { return std::sqrt(x); });
  add_unary(all, "math.exp", Whole::Never, Exact::None, [](double x) { return math::exp(x); });
  add_unary(all, "math.log", Whole::Never, Exact::None, [](double x) { return math::log(x); });
  add_unary(all, "double", Whole::Never, Exact::Same, [](double x) { return x; });
  // Adding 0 turns -0 into 0.
  add_unary(all, "int", Whole::Always, Exact::Trunc, [](double x) { return std::trunc(x) + 0.0; });
}

// The checker gives these the types of their items.
void add_lists(Functions& all) {
  const auto size = [](Value list, Value) { return Value::of_number(list.parts().size()); };
  all.push_back({"size", {List}, Number, size, Whole::Always});
  all.push_back({".size", {List}, Number, size, Whole::Always});
  all.push_back({"[]", {List, Number}, Number, [](Value list, Value place) {
                   const double index = place.number();
                   const bool is_there =
                       index >= 0 && index < list.parts().size() && index == std::trunc(index);
                   return is_there ? list.parts()[static_cast<size_t>(index)] : Value();
                 }});
  all.push_back({"+", {List, List}, List, [](Value a, Value b) {
                   std::vector<Value>* items =
                       Scratch::of_thread().add_items(a.parts().size() + b.parts().size());
                   if (items == nullptr) return Value::unavailable();
                   for (const Value& list : {a, b})
                     items->insert(items->end(), list.parts().begin(), list.parts().end());
                   return Value::of_list(*items);
                 }});
}

template <Type kResult, int kSign>
Value shift_time(Value a, Value b) {
  int64_t micros = 0;
  const bool overflows = kSign > 0 ? __builtin_add_overflow(a.micros(), b.micros(), &micros)
                                   : __builtin_sub_overflow(a.micros(), b.micros(), &micros);
  if (overflows) return {};
  if (kResult == Duration)
    return std::abs(micros) > kLongestDuration ? Value() : Value::of_duration(micros);
  return micros < kEarliestTimestamp || micros > kLatestTimestamp ? Value()
                                                                  : Value::of_timestamp(micros);
}

// The checker turns the form with a zone into the other, of the local time.
void add_of_local_time(Functions& all, std::string_view name, Type result,
                       Value (*apply)(Value, Value)) {
  const Whole whole = result == Number ? Whole::Always : Whole::Never;
  all.push_back({name, {Timestamp}, result, apply, whole});
  all.push_back({name, {Timestamp, String}, result, apply, whole});
}

template <int32_t CivilTime::* kField, int kLess = 0>
void add_calendar_field(Functions& all, std::string_view name) {
  add_of_local_time(all, name, Number, [](Value time, Value) {
    return Value::of_number(to_civil(time.micros()).*kField - kLess);
  });
}

void add_dates(Functions& all) {
  add_of_local_time(all, ".date", Timestamp, [](Value time, Value) {
    return shift_time<Timestamp, 1>(Value::of_timestamp(0),
                                    Value::of_duration(day_of(time.micros()) * kMicrosPerDay));
  });
  all.push_back({"daysBetween", {Timestamp, Timestamp}, Number, [](Value from, Value to) {
                   return Value::of_number(day_of(to.micros()) - day_of(from.micros()));
                 }});
  all.push_back({"monthsBetween", {Timestamp, Timestamp}, Number, [](Value from, Value to) {
                   return Value::of_number(whole_months_between(from.micros(), to.micros()));
                 }});
  all.push_back({"yearsBetween", {Timestamp, Timestamp}, Number, [](Value from, Value to) {
                   const int32_t years = whole_months_between(from.micros(), to.micros()) / 12;
                   return Value::of_number(years);
                 }});
  for (const Type type : {Timestamp, Duration}) {
    all.push_back({"math.least", {type, type}, type, [](Value a, Value b) {
                     return b.micros() < a.micros() ? b : a;
                   }});
    all.push_back({"math.greatest", {type, type}, type, [](Value a, Value b) {
                     return a.micros() < b.micros() ? b : a;
                   }});
  }
}

template <int64_t kUnit>
void add_whole_units(Functions& all, std::string_view name) {
  const auto apply = [](Value length, Value) {
    const int64_t units = length.micros() / kUnit;
    return Value::of_number(static_cast<double>(units));
  };
  all.push_back({name, {Duration}, Number, apply, Whole::Always});
}

void add_time(Functions& all) {
  all.push_back({"timestamp", {String}, Timestamp, [](Value text, Value) {
                   const std::optional<int64_t> micros = parse_timestamp(text.string());
                   return micros ? Value::of_timestamp(*micros) : Value();
                 }});
  all.push_back({"duration", {String}, Duration, [](Value text, Value) {
                   const std::optional<int64_t> micros = parse_duration(text.string());
                   return micros ? Value::of_duration(*micros) : Value();
                 }});
  all.push_back({"+", {Timestamp, Duration}, Timestamp, shift_time<Timestamp, 1>});
  all.push_back({"+", {Duration, Timestamp}, Timestamp, shift_time<Timestamp, 1>});
  all.push_back({"+", {Duration, Duration}, Duration, shift_time<Duration, 1>});
  all.push_back({"-", {Timestamp, Duration}, Timestamp, shift_time<Timestamp, -1>});
  all.push_back({"-", {Timestamp, Timestamp}, Duration, shift_time<Duration, -1>});
  all.push_back({"-", {Duration, Duration}, Duration, shift_time<Duration, -1>});
  add_calendar_field<&CivilTime::year>(all, ".getFullYear");
  add_calendar_field<&CivilTime::month, 1>(all, ".getMonth");
  add_calendar_field<&CivilTime::day>(all, ".getDate");
  add_calendar_field<&CivilTime::day, 1>(all, ".getDayOfMonth");
  add_calendar_field<&CivilTime::weekday>(all, ".getDayOfWeek");
  add_calendar_field<&CivilTime::day_of_year>(all, ".getDayOfYear");
  add_calendar_field<&CivilTime::hour>(all, ".getHours");
  add_calendar_field<&CivilTime::minute>(all, ".getMinutes");
  add_calendar_field<&CivilTime::second>(all, ".getSeconds");
  add_calendar_field<&CivilTime::millisecond>(all, ".getMilliseconds");
  const auto unix_seconds = [](Value time, Value) {
    const std::chrono::microseconds micros(time.micros());
    return Value::of_number(std::chrono::floor<std::chrono::seconds>(micros).count());
  };
  all.push_back({"int", {Timestamp}, Number, unix_seconds, Whole::Always});
  add_whole_units<kMicrosPerHour>(all, ".getHours");
  add_whole_units<kMicrosPerMinute>(all, ".getMinutes");
  add_whole_units<kMicrosPerSecond>(all, ".getSeconds");
}

Functions list_functions() {
  Functions all;
  all.push_back({"!", {Bool}, Bool, [](Value a, Value) { return Value::of_bool(!a.boolean()); }});
  add_comparison<std::equal_to<>>(all, "==");
  add_comparison<std::not_equal_to<>>(all, "!=");
  add_comparison<std::less<>>(all, "<");
  add_comparison<std::less_equal<>>(all, "<=");
  add_comparison<std::greater<>>(all, ">");
  add_comparison<std::greater_equal<>>(all, ">=");
  add_arithmetic(all);
  add_text_functions(all);
  add_lists(all);
  add_time(all);
  add_dates(all);
  return all;
}

}  // namespace

std::span<const Function> all_functions() {
  static const Functions kAll = list_functions();
  return kAll;
}

const Function* find_function(std::string_view name, std::span<const Type> parameters) {
  const std::span<const Function> all = all_functions();
  const auto found = std::ranges::find_if(all, [&](const Function& function) {
    return function.name == name && std::ranges::equal(function.parameters, parameters);
  });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace tael::decision
