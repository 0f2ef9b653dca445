#include "decision/rules/checker.h"

#include <algorithm>
#include <utility>

#include "base/spelling.h"
#include "base/strings.h"
#include "decision/rules/calendar.h"
#include "decision/rules/exact.h"

namespace tael::decision {
namespace {

bool is_constant(const Term& term) { return term.kind == Term::Kind::Constant; }

std::string shown_function(std::string_view name) {
  return in_quotes(name.starts_with('.') ? name.substr(1) : name);
}

std::string shown_types(const std::vector<Type>& types) {
  std::vector<std::string> names;
  for (const Type type : types) names.emplace_back(type_name(type));
  return "(" + join(names) + ")";
}

void collect_variables(const Term& term, std::vector<int32_t>& slots) {
  if (term.kind == Term::Kind::Variable && std::ranges::count(slots, term.slot) == 0)
    slots.push_back(term.slot);
  for (const Term& argument : term.arguments) collect_variables(argument, slots);
}

std::string_view why_undefined(const Function& function) {
  if (function.name == "timestamp") return "expected a time such as '2026-03-01T09:30:00Z'";
  if (function.name == "duration") return "expected a length of time such as '90s' or '15d'";
  return "this has no value";
}

}  // namespace

Term Checker::literal(const Token& token) {
  Term term{.offset = token.offset, .whole = token.kind == Token::Kind::Integer, .is_fixed = true};
  if (token.kind == Token::Kind::String) {
    term.characters = std::make_shared<const std::string>(token.text);
    term.constant = Value::of_string(*term.characters);
  } else {
    term.constant = token.is_name() ? Value::of_bool(token.is("true"))  //
                                    : Value::of_number(token.number);
  }
  term.type = term.constant.type();
  return term;
}

Term Checker::variable(size_t offset, std::string_view name) const {
  if (scope_.find_list(name))
    source_.refuse(offset, fmt::format("a list is used as: value in {}", name));
  const std::optional<int32_t> slot = scope_.find_variable(name);
  if (!slot) refuse_name(offset, name);
  const Scope::Variable& declared = scope_.variables()[*slot];
  Term term{.kind = Term::Kind::Variable, .type = declared.type, .slot = *slot, .offset = offset};
  const Term* definition = declared.definition.get();
  if (definition && !definition->is_exact_as_float && definition->weight <= kMostExactTerms) {
    term.definition = declared.definition;
    term.is_exact_as_float = false;
    term.weight += definition->weight;
  }
  return term;
}

Term Checker::call(size_t offset, std::string_view name, std::vector<Term> arguments) const {
  if (name == "has") {
    if (arguments.size() != 1) source_.refuse(offset, "'has' takes one value");
    return compound(offset, Term::Kind::Has, Type::Bool, std::move(arguments));
  }
  if (name == ".orValue") {
    if (arguments.size() != 2) source_.refuse(offset, "'orValue' takes one value");
    const Type type = arguments[0].type;
    expect(arguments[1], type, "the value to use instead");
    return compound(offset, Term::Kind::OrValue, type, std::move(arguments));
  }
  while ((name == "math.least" || name == "math.greatest") && arguments.size() > 2) {
    Term last = std::move(arguments.back());
    arguments.pop_back();
    arguments[0] = call_overload(offset, name, term_list(std::move(arguments[0]), std::move(last)));
  }
  return call_overload(offset, name, std::move(arguments));
}

Term Checker::call_overload(size_t offset, std::string_view name,
                            std::vector<Term> arguments) const {
  const std::span<const Function> all = all_functions();
  const auto function = std::ranges::find_if(all, [&](const Function& candidate) {
    return candidate.name == name &&
           std::ranges::equal(candidate.parameters, arguments, {}, {}, &Term::type);
  });
  if (function == all.end()) refuse_call(offset, name, arguments);

  if (name == "==" || name == "!=") {
    expect_choice(arguments[0], arguments[1]);
    expect_choice(arguments[1], arguments[0]);
  }
  const bool whole = std::ranges::all_of(arguments, &Term::whole);
  if (name == "/" && whole) {
    source_.refuse(offset,
                   "CEL drops the remainder between whole numbers; write one with a point, as "
                   "2.0, and put int() around the result if that is what you mean");
  }
  const Term& last = arguments.back();
  if (arguments[0].type == Type::Timestamp && last.type == Type::String && is_constant(last) &&
      !parse_utc_offset(last.constant.string())) {
    source_.refuse(last.offset, "expected an offset from UTC, such as '+08:00'");
  }

  Term term = compound(offset, Term::Kind::Call, function->result, std::move(arguments));
  term.function = &*function;
  term.whole = function->whole == Function::Whole::Always ||
               (function->whole == Function::Whole::IfArgumentsAre && whole);
  if (term.arguments[0].type == Type::Number) {
    const bool reads_floats = std::ranges::all_of(term.arguments, &Term::is_exact_as_float);
    if (term.type == Type::Number)
      term.is_exact_as_float = reads_floats && function->exact == Function::Exact::Negate;
    else if (!reads_floats)
      term.kind = Term::Kind::Compare;
  }
  term.is_fixed = std::ranges::all_of(term.arguments, &Term::is_fixed);
  if (!term.is_fixed) return term;
  const Value value = term.evaluate({});
  if (!value.is_present()) source_.refuse(offset, why_undefined(*function));
  // Arithmetic is not folded, since its float64 is not its value on paper.
  if (!term.is_exact_as_float) return term;
  return {.type = term.type,
          .constant = value,
          .offset = offset,
          .whole = term.whole,
          .is_fixed = true};
}

Term Checker::combine(size_t offset, Term::Kind kind, std::vector<Term> arguments) const {
  if (kind == Term::Kind::Choice) {
    const Type type = arguments[1].type;
    expect(arguments[0], Type::Bool, "the condition before '?'");
    expect(arguments[2], type, "the value after ':', like the one before it,");
    Term term = compound(offset, kind, type, std::move(arguments));
    term.whole = term.arguments[1].whole && term.arguments[2].whole;
    return term;
  }
  for (const Term& argument : arguments) {
    if (kind == Term::Kind::Among) {
      expect(argument, arguments[0].type, "each entry of this list");
      expect_choice(arguments[0], argument);
    } else {
      expect(argument, Type::Bool, "each side of '&&' and '||'");
    }
  }
  return compound(offset, kind, Type::Bool, std::move(arguments));
}

Term Checker::in_list(size_t offset, Term value, std::string_view name) const {
  std::shared_ptr<const NamedList> list = scope_.find_list(name);
  if (scope_.find_variable(name))
    source_.refuse(offset, "expected a list after 'in'; for a part of a string, use contains()");
  if (!list) refuse_name(offset, name);
  if (value.type != Type::Number) expect(value, Type::String, "what is looked for in a list");
  if (const std::optional<std::string> objection = list->objection(value.type)) {
    source_.refuse(value.offset,
                   fmt::format("this is a {}, but {} {}", type_name(value.type), name, *objection));
  }
  if (value.type == Type::Number) list->note_asked_for_numbers();
  Term term = compound(offset, Term::Kind::InList, Type::Bool, term_list(std::move(value)));
  term.list = std::move(list);
  return term;
}

Term Checker::look_up(size_t offset, std::string_view name, std::vector<Term> keys) const {
  std::shared_ptr<const LookupTable> table = scope_.find_table(name);
  if (!table) refuse_name(offset, name);
  if (keys.size() != table->key_count()) {
    source_.refuse(offset, fmt::format("{} takes {}, each in square brackets of its own, not {}",
                                       name, counted(table->key_count(), "key"), keys.size()));
  }
  std::vector<LookupTable::KeyName> names;
  for (const Term& key : keys) {
    std::vector<int32_t> slots;
    collect_variables(key, slots);
    names.push_back({slots.size() == 1 ? scope_.variables()[slots[0]].name : "",
                     key.kind == Term::Kind::Variable});
  }
  const LookupTable::Binding binding = table->bind(names);
  if (!binding.problem.empty())
    source_.refuse(offset, fmt::format("{}: {}", name, binding.problem));
  std::vector<Term> given = std::exchange(keys, std::vector<Term>(names.size()));
  for (size_t i = 0; i < given.size(); ++i) keys[binding.columns[i]] = std::move(given[i]);

  for (size_t i = 0; i < keys.size(); ++i) {
    if (const std::optional<std::string> objection = table->objection(i, keys[i].type)) {
      source_.refuse(keys[i].offset, fmt::format("key {} of {} cannot be a {}: {}", i + 1, name,
                                                 type_name(keys[i].type), *objection));
    }
  }
  Term term = compound(offset, Term::Kind::LookUp, table->value_type(), std::move(keys));
  term.table = std::move(table);
  term.header_may_be_row = !binding.has_names;
  return term;
}

void Checker::expect(const Term& term, Type type, std::string_view what) const {
  if (term.type == type) return;
  source_.refuse(term.offset, fmt::format("{} must be a {}, not a {}", what, type_name(type),
                                          type_name(term.type)));
}

// A comparison with a text that the variable never holds is a misspelling.
void Checker::expect_choice(const Term& variable, const Term& text) const {
  if (variable.kind != Term::Kind::Variable || !is_constant(text)) return;
  const Scope::Variable& declared = scope_.variables()[variable.slot];
  if (declared.choices.empty() || std::ranges::count(declared.choices, text.constant.string()) > 0)
    return;
  source_.refuse(text.offset,
                 fmt::format("'{}' is never {}: it is one of {}", declared.name,
                             in_quotes(text.constant.string()), list_in_quotes(declared.choices)));
}

Term Checker::compound(size_t offset, Term::Kind kind, Type type,
                       std::vector<Term> arguments) const {
  const int32_t height = std::ranges::max_element(arguments, {}, &Term::height)->height + 1;
  if (height > kMostExpressionDepth)
    source_.refuse(offset, "this is nested too deeply; give a part of it a name of its own");
  Term term{.kind = kind,
            .type = type,
            .arguments = std::move(arguments),
            .offset = offset,
            .height = height};
  const bool passes_on = kind == Term::Kind::Choice || kind == Term::Kind::OrValue;
  for (const Term& argument : term.arguments) {
    term.weight += argument.weight;
    term.is_exact_as_float &= !passes_on || argument.is_exact_as_float;
  }
  return term;
}

void Checker::refuse_call(size_t offset, std::string_view name,
                          const std::vector<Term>& arguments) const {
  std::vector<std::string> names = {"has", ".orValue"};
  std::vector<std::string> overloads;
  for (const Function& function : all_functions()) {
    names.emplace_back(function.name);
    if (function.name == name) overloads.push_back(shown_types(function.parameters));
  }
  if (overloads.empty()) {
    const std::string bare(name == "min" ? "least" : name == "max" ? "greatest" : name);
    auto nearest = nearest_name(name, names);
    if (std::ranges::count(names, "math." + bare) > 0) nearest = "math." + bare;
    source_.refuse(offset,
                   fmt::format("there is no function {}; {}", shown_function(name),
                               nearest ? "did you mean " + shown_function(*nearest) + "?"
                                       : "docs/reference/rules.md lists those that there are"));
  }
  std::vector<Type> given;
  for (const Term& argument : arguments) given.push_back(argument.type);
  const bool compares = name.find_first_of("<=>") != std::string_view::npos;
  source_.refuse(offset, fmt::format("{} takes {}, not {}", shown_function(name),
                                     compares ? "two values of one type" : join(overloads, " or "),
                                     shown_types(given)));
}

void Checker::refuse_name(size_t offset, std::string_view name) const {
  if (name == "null") source_.refuse(offset, "there is no null; ask with has(value)");
  const std::optional<std::string> similar = scope_.similar_name(name);
  source_.refuse(offset, fmt::format("nothing is named {}{}", in_quotes(name),
                                     similar ? "; did you mean " + in_quotes(*similar) + "?" : ""));
}

}  // namespace tael::decision
