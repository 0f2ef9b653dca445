#include "decision/rules/checker.h"

#include <algorithm>
#include <utility>

#include <re2/re2.h>

#include "base/spelling.h"
#include "base/strings.h"
#include "decision/rules/calendar.h"
#include "decision/rules/exact.h"
#include "decision/rules/scratch.h"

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

std::vector<Type> types_of(const std::vector<Term>& terms) {
  std::vector<Type> types;
  for (const Term& term : terms) types.push_back(term.type);
  return types;
}

// All that a string can be, if that is known.
std::vector<std::string> choices_of(const Term& term, const Scope& scope) {
  if (term.structure) return term.structure->choices;
  if (term.kind == Term::Kind::Variable) return scope.variables()[term.slot].choices;
  return {};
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

std::optional<std::string_view> Checker::find_root(std::string_view name) const {
  const std::string_view first = name.substr(0, name.find('.'));
  if (std::ranges::count(loops_, first, &Loop::name) > 0) return first;
  if (scope_.find_variable(name)) return name;
  for (size_t dot = name.rfind('.'); dot != name.npos && dot > 0; dot = name.rfind('.', dot - 1)) {
    const std::optional<int32_t> slot = scope_.find_variable(name.substr(0, dot));
    if (slot && is_nested(scope_.variables()[*slot].type)) return name.substr(0, dot);
  }
  return std::nullopt;
}

Term Checker::root(size_t offset, std::string_view name) const {
  if (const auto loop = std::ranges::find(loops_.rbegin(), loops_.rend(), name, &Loop::name);
      loop != loops_.rend()) {
    Term item = loop->item;
    item.offset = offset;
    return item;
  }
  const int32_t slot = *scope_.find_variable(name);
  const Scope::Variable& declared = scope_.variables()[slot];
  Term term{.kind = Term::Kind::Variable,
            .type = declared.type,
            .structure = declared.structure,
            .slot = slot,
            .offset = offset};
  const Term* definition = declared.definition.get();
  if (definition && !definition->is_exact_as_float && definition->weight <= kMostExactTerms) {
    term.definition = declared.definition;
    term.is_exact_as_float = false;
    term.uses_scratch = definition->uses_scratch;
    term.nested_comparisons = definition->nested_comparisons;
    term.weight += definition->weight;
    // A number with a loop in it is worked out only once, however often it is read.
    if (term.type == Type::List || !definition->uses_scratch) term.steps += definition->steps;
  }
  return term;
}

Term Checker::variable(size_t offset, std::string_view name) const {
  const std::optional<std::string_view> start = find_root(name);
  if (!start && scope_.find_list(name))
    source_.refuse(offset, fmt::format("a list is used as: value in {}", name));
  if (!start) refuse_name(offset, name);
  Term term = root(offset, *start);
  for (std::string_view rest = name.substr(start->size()); !rest.empty();) {
    const std::string_view part = rest.substr(1, rest.find('.', 1) - 1);
    term = member(offset, std::move(term), part);
    rest.remove_prefix(1 + part.size());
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
    const Structure both =
        common_structure(structure_of(arguments[0]), arguments[1], "the value to use instead");
    Term term = compound(offset, Term::Kind::OrValue, both.type, std::move(arguments));
    if (is_nested(both.type)) term.structure = std::make_shared<const Structure>(both);
    return term;
  }
  if (name == "matches" || name == ".matches") return matches(offset, std::move(arguments));
  if (name == ".sum" || name == ".min" || name == ".max")
    return fold(offset, name, std::move(arguments));
  const bool is_extreme = name == "math.least" || name == "math.greatest";
  if (is_extreme && arguments.size() == 1) {
    if (arguments[0].type != Type::List) arguments = term_list(list(offset, std::move(arguments)));
    return fold(offset, name == "math.least" ? ".min" : ".max", std::move(arguments));
  }
  while (is_extreme && arguments.size() > 2) {
    Term last = std::move(arguments.back());
    arguments.pop_back();
    arguments[0] = call_overload(offset, name, term_list(std::move(arguments[0]), std::move(last)));
  }
  return call_overload(offset, name, std::move(arguments));
}

Term Checker::matches(size_t offset, std::vector<Term> arguments) const {
  if (arguments.size() != 2) source_.refuse(offset, "write it as text.matches('pattern')");
  expect(arguments[0], Type::String, "what is matched");
  expect(arguments[1], Type::String, "the pattern");
  if (!is_constant(arguments[1]))
    source_.refuse(arguments[1].offset, "the pattern must be written out, in quotes");
  auto pattern = std::make_shared<const RE2>(arguments[1].constant.string(), RE2::Quiet);
  if (!pattern->ok())
    source_.refuse(arguments[1].offset, "this is no pattern of RE2: " + pattern->error());
  Term term = compound(offset, Term::Kind::Matches, Type::Bool, std::move(arguments));
  term.pattern = std::move(pattern);
  return term;
}

// A zone's rules are read now, so every zone that the second argument may name must be known.
Term Checker::local_time(size_t offset, std::vector<Term> arguments) const {
  Term term = compound(offset, Term::Kind::LocalTime, Type::Timestamp, std::move(arguments));
  term.is_fixed = std::ranges::all_of(term.arguments, &Term::is_fixed);
  const Term& zone = term.arguments[1];
  std::vector<std::string> names = choices_of(zone, scope_);
  if (is_constant(zone)) names = {std::string(zone.constant.string())};
  if (names.empty()) names = scope_.zones().listed;
  for (const std::string& name : names) {
    if (parse_utc_offset(name)) continue;
    const auto rules = scope_.zones().load ? scope_.zones().load(name) : nullptr;
    if (rules) term.zones.push_back(rules);
    if (!rules && is_constant(zone)) {
      source_.refuse(zone.offset,
                     "expected a time zone, such as 'Asia/Singapore', or an offset from UTC, such "
                     "as '+08:00'");
    }
  }
  return term;
}

Term Checker::call_overload(size_t offset, std::string_view name,
                            std::vector<Term> arguments) const {
  const Function* function = find_function(name, types_of(arguments));
  if (function == nullptr) refuse_call(offset, name, arguments);
  if (function->parameters == std::vector{Type::Timestamp, Type::String})
    return call_overload(offset, name, term_list(local_time(offset, std::move(arguments))));

  if (name == "==" || name == "!=") {
    expect_choice(arguments[0], arguments[1]);
    expect_choice(arguments[1], arguments[0]);
  }
  const bool whole = std::ranges::all_of(arguments, &Term::whole);
  if (name == "/" && whole) {
    source_.refuse(offset,
                   "CEL drops the remainder between whole numbers; write one with a point, as "
                   "2.0, or in double(), and put int() around the result if that is what you mean");
  }

  Term term = compound(offset, Term::Kind::Call, function->result, std::move(arguments));
  term.function = &*function;
  term.whole = function->whole == Function::Whole::Always ||
               (function->whole == Function::Whole::IfArgumentsAre && whole);
  if (term.arguments[0].type == Type::List) finish_list_call(term);
  if (term.arguments[0].type == Type::Number) {
    const bool reads_floats = std::ranges::all_of(term.arguments, &Term::is_exact_as_float);
    if (term.type == Type::Number) {
      term.is_exact_as_float = reads_floats && function->exact == Function::Exact::Negate;
    } else if (term.type == Type::Bool && !reads_floats) {
      term.kind = Term::Kind::Compare;
      ++term.nested_comparisons;
    }
  }
  term.uses_scratch |= term.type == Type::String;
  term.is_fixed = std::ranges::all_of(term.arguments, &Term::is_fixed);
  return term.is_fixed ? folded(std::move(term)) : term;
}

Term Checker::folded(Term call) const {
  const Scratch::Temporaries temporaries;
  const Value value = call.evaluate({});
  if (!value.is_present()) source_.refuse(call.offset, why_undefined(*call.function));
  // Arithmetic is not folded, since its float64 is not its value on paper.
  if (!call.is_exact_as_float) return call;
  if (call.type == Type::String)
    return literal({Token::Kind::String, call.offset, std::string(value.string())});
  return {.type = call.type,
          .constant = value,
          .offset = call.offset,
          .whole = call.whole,
          .is_fixed = true};
}

Term Checker::combine(size_t offset, Term::Kind kind, std::vector<Term> arguments) const {
  if (kind == Term::Kind::Choice) {
    expect(arguments[0], Type::Bool, "the condition before '?'");
    const Structure both = common_structure(structure_of(arguments[1]), arguments[2],
                                            "the value after ':', like the one before it,");
    Term term = compound(offset, kind, both.type, std::move(arguments));
    term.whole = both.whole;
    if (is_nested(both.type)) term.structure = std::make_shared<const Structure>(both);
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
    if (is_nested(key.type)) source_.refuse(key.offset, "a key cannot be a list or an object");
    if (key.kind == Term::Kind::Member) {
      names.push_back({key.structure->name, true});
      continue;
    }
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
  const std::vector<std::string> choices = choices_of(variable, scope_);
  if (choices.empty() || !is_constant(text) ||
      std::ranges::count(choices, text.constant.string()) > 0)
    return;
  const std::string& name =
      variable.structure ? variable.structure->name : scope_.variables()[variable.slot].name;
  source_.refuse(
      text.offset,
      fmt::format("{} is never {}: it is one of {}", name.empty() ? "an item" : in_quotes(name),
                  in_quotes(text.constant.string()), list_in_quotes(choices)));
}

Term Checker::compound(size_t offset, Term::Kind kind, Type type,
                       std::vector<Term> arguments) const {
  Term term{.kind = kind,
            .type = type,
            .arguments = std::move(arguments),
            .uses_scratch = type == Type::List,
            .offset = offset};
  const bool passes_on = kind == Term::Kind::Choice || kind == Term::Kind::OrValue;
  for (const Term& argument : term.arguments) {
    term.height = std::max(term.height, argument.height + 1);
    term.weight += argument.weight;
    add_steps(argument.steps, term);
    term.uses_scratch |= argument.uses_scratch || argument.type == Type::List;
    term.nested_comparisons = std::max(term.nested_comparisons, argument.nested_comparisons);
    term.is_exact_as_float &= !passes_on || argument.is_exact_as_float;
  }
  if (term.height > kMostExpressionDepth)
    source_.refuse(offset, "this is nested too deeply; give a part of it a name of its own");
  return term;
}

void Checker::refuse_call(size_t offset, std::string_view name,
                          const std::vector<Term>& arguments) const {
  std::vector<std::string> names = {"has",         ".orValue", ".matches", ".exists",
                                    ".exists_one", ".all",     ".filter",  ".map",
                                    ".sum",        ".min",     ".max"};
  std::vector<std::string> overloads;
  for (const Function& function : all_functions()) {
    names.emplace_back(function.name);
    if (function.name == name) overloads.push_back(shown_types(function.parameters));
  }
  if (overloads.empty()) {
    const std::string bare(name == "min" ? "least" : name == "max" ? "greatest" : name);
    auto nearest = nearest_name(name, names);
    if (std::ranges::count(names, "." + bare) > 0) nearest = "." + bare;
    if (std::ranges::count(names, "math." + bare) > 0) nearest = "math." + bare;
    if (nearest == "." + std::string(name))
      source_.refuse(offset, fmt::format("write it after its value, as x{}()", *nearest));
    source_.refuse(offset,
                   fmt::format("there is no function {}; {}", shown_function(name),
                               nearest ? "did you mean " + shown_function(*nearest) + "?"
                                       : "docs/reference/rules.md lists those that there are"));
  }
  const std::vector<Type> given = types_of(arguments);
  if (name == "[]")
    source_.refuse(offset, "square brackets take a list and a number, not " + shown_types(given));
  const bool compares = name.find_first_of("<=>") != std::string_view::npos;
  source_.refuse(offset, fmt::format("{} takes {}, not {}", shown_function(name),
                                     compares ? (is_nested(given[0]) ? "two plain values"
                                                                     : "two values of one type")
                                              : join(overloads, " or "),
                                     shown_types(given)));
}

void Checker::refuse_name(size_t offset, std::string_view name) const {
  if (name == "null") source_.refuse(offset, "there is no null; ask with has(value)");
  const std::optional<std::string> similar = scope_.similar_name(name);
  source_.refuse(offset, fmt::format("nothing is named {}{}", in_quotes(name),
                                     similar ? "; did you mean " + in_quotes(*similar) + "?" : ""));
}

}  // namespace tael::decision
