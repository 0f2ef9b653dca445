// An expression; then, after a line of "---", the list or the table that it names.

#include "decision/rules/expression.h"
#include "fuzz/targets.h"

namespace tael::test {

void fuzz_rules(std::string_view bytes) {
  using decision::Type;
  using decision::Value;
  decision::Scope scope;
  scope.add_variable("amount", Type::Number);
  scope.add_variable("risk.points", Type::Number);
  scope.add_variable("country", Type::String);
  scope.add_variable("time", Type::Timestamp);
  scope.add_variable("age", Type::Duration);
  scope.add_variable("known", Type::Bool);
  scope.set_structure(scope.add_variable("sums", Type::List), decision::Structure::list_of({}, 3));
  const size_t end = bytes.find("\n---\n");
  const auto names = [&](std::string_view name) {
    return end != std::string_view::npos && bytes.find(name) < end;
  };
  if (names("blocked"))
    scope.add_list("blocked", decision::NamedList::from_lines(bytes.substr(end + 5)));
  if (names("limit"))
    scope.add_table("limit", decision::LookupTable::from_csv(bytes.substr(end + 5)));
  const decision::Expression expression(bytes.substr(0, end), scope);

  const Value sums[] = {Value::of_number(0.1), Value(), Value::of_number(1e308)};
  std::vector slots = {Value::of_number(-1e300),
                       Value::of_number(561.5),
                       Value::of_string("SG"),
                       Value::of_timestamp(1'700'000'000'000'000),
                       Value::of_duration(-90'000'000),
                       Value::of_bool(true),
                       Value::of_list(sums)};
  for (size_t lost = 0; lost < slots.size(); ++lost) {
    const Value result = expression.evaluate(slots);
    insist(!result.is_present() || result.type() == expression.type(), "a result has its type");
    slots[lost] = lost % 2 == 0 ? Value() : Value::unavailable();
  }
}

}  // namespace tael::test
