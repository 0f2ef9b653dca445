// The Checker's terms of lists and objects.

#include <algorithm>

#include "base/spelling.h"
#include "base/strings.h"
#include "decision/rules/checker.h"
#include "decision/rules/scratch.h"

namespace tael::decision {
namespace {

// Gives a term the type of a part of a list or an object.
void take_structure(Structure structure, Term& term) {
  term.type = structure.type;
  term.whole = structure.whole;
  term.structure = std::make_shared<const Structure>(std::move(structure));
}

}  // namespace

Structure structure_of(const Term& term) {
  return term.structure ? *term.structure : Structure{.type = term.type, .whole = term.whole};
}

Term Checker::member(size_t offset, Term object, std::string_view name) const {
  if (object.type != Type::Object) {
    source_.refuse(offset, object.type == Type::List
                               ? fmt::format("a list has no members; for those of its items, write "
                                             ".map(x, x.{})",
                                             name)
                               : fmt::format("a {} has no member {}; a function needs its brackets",
                                             type_name(object.type), in_quotes(name)));
  }
  const std::shared_ptr<const Structure> structure = object.structure;
  const auto found = std::ranges::find(structure->parts, name, &Structure::name);
  if (found == structure->parts.end()) {
    std::vector<std::string> names;
    for (const Structure& part : structure->parts) names.push_back(part.name);
    const std::optional<std::string> nearest = nearest_name(name, names);
    source_.refuse(offset, fmt::format("there is no member {}; {}", in_quotes(name),
                                       nearest ? "did you mean " + in_quotes(*nearest) + "?"
                                               : "there are " + list_in_quotes(names)));
  }
  Term term = compound(offset, Term::Kind::Member, found->type, term_list(std::move(object)));
  term.slot = static_cast<int32_t>(found - structure->parts.begin());
  take_structure(*found, term);
  return term;
}

Structure Checker::common_structure(const Structure& first, const Term& second,
                                    std::string_view what) const {
  expect(second, first.type, what);
  const std::optional<Structure> both = either(first, structure_of(second));
  if (!both) {
    source_.refuse(second.offset, fmt::format("{} must be a {}, not a {}", what, describe(first),
                                              describe(structure_of(second))));
  }
  return *both;
}

Term Checker::list(size_t offset, std::vector<Term> entries) const {
  Structure structure{.type = Type::List, .most_items = std::ssize(entries)};
  if (!entries.empty()) structure.parts = {structure_of(entries[0])};
  for (const Term& entry : entries)
    structure.parts[0] = common_structure(structure.parts[0], entry, "each entry of this list");
  Term term = compound(offset, Term::Kind::List, Type::List, std::move(entries));
  term.is_exact_as_float = std::ranges::all_of(term.arguments, &Term::is_exact_as_float);
  take_structure(std::move(structure), term);
  return term;
}

Structure Checker::item_of(const Term& list, std::string_view what) const {
  expect(list, Type::List, what);
  if (list.structure->parts.empty())
    source_.refuse(list.offset, "an empty list has no items to read");
  return list.structure->parts[0];
}

Term Checker::in_items(size_t offset, Term value, Term list) const {
  if (list.type == Type::String)
    source_.refuse(offset, "expected a list after 'in'; for a part of a string, use contains()");
  if (is_nested(value.type))
    source_.refuse(value.offset, "'in' looks for a plain value, not for a list or an object");
  if (list.kind == Term::Kind::List) {
    list.arguments.insert(list.arguments.begin(), std::move(value));
    return combine(offset, Term::Kind::Among, std::move(list.arguments));
  }
  Term item;
  take_structure(item_of(list, "what follows 'in'"), item);
  expect(value, item.type, "what is looked for in this list");
  expect_choice(item, value);
  Term term = compound(offset, Term::Kind::InItems, Type::Bool,
                       term_list(std::move(list), std::move(value)));
  add_steps(term.arguments[0].structure->most_items, term);
  return term;
}

void Checker::begin_loop(const Token& name, const Term& list) {
  if (std::ssize(loops_) == Scratch::kMostNestedLoops)
    source_.refuse(name.offset, fmt::format("loops nest at most {} deep", loops_.size()));
  Term item{.kind = Term::Kind::Item, .slot = static_cast<int32_t>(loops_.size())};
  take_structure(item_of(list, "what a loop goes through"), item);
  item.is_exact_as_float = list.is_exact_as_float;
  loops_.push_back({name.text, std::move(item)});
}

Term Checker::end_loop(size_t offset, std::string_view macro, Term list, std::vector<Term> bodies) {
  const size_t most_bodies = macro == "map" ? 2 : 1;
  if (bodies.empty() || bodies.size() > most_bodies)
    source_.refuse(offset, fmt::format("write it as list.{}(x, an expression of x)", macro));
  if (bodies.size() == 2)
    list = loop(offset, Term::Kind::Filter, std::move(list), std::move(bodies[0]));
  const Term::Kind kind = macro == "exists" ? Term::Kind::Exists
                          : macro == "all"  ? Term::Kind::Every
                          : macro == "map"  ? Term::Kind::Map
                                            : Term::Kind::Filter;
  Term term = loop(offset, kind, std::move(list), std::move(bodies.back()));
  loops_.pop_back();
  if (macro != "exists_one") return term;
  return call(offset, "==",
              term_list(call(offset, "size", term_list(std::move(term))),
                        literal({.kind = Token::Kind::Integer, .offset = offset, .number = 1})));
}

Term Checker::loop(size_t offset, Term::Kind kind, Term list, Term body) const {
  if (kind != Term::Kind::Map) expect(body, Type::Bool, "the condition on each item");
  const bool gives_list = kind == Term::Kind::Map || kind == Term::Kind::Filter;
  Term term = compound(offset, kind, gives_list ? Type::List : Type::Bool,
                       term_list(std::move(list), std::move(body)));
  term.slot = loops_.back().item.slot;
  const Term& source = term.arguments[0];
  const Term& each = term.arguments[1];
  add_steps(source.structure->most_items * each.steps, term);
  if (kind == Term::Kind::Filter) term.structure = source.structure;
  if (kind == Term::Kind::Map)
    take_structure(Structure::list_of(structure_of(each), source.structure->most_items), term);
  if (gives_list)
    term.is_exact_as_float = (kind == Term::Kind::Map ? each : source).is_exact_as_float;
  return term;
}

Term Checker::fold(size_t offset, std::string_view method, std::vector<Term> arguments) const {
  const std::string_view name = method.substr(1);
  if (arguments.size() != 1) {
    source_.refuse(offset,
                   fmt::format("'{0}' takes no values; write list.map(x, x.amount).{0}()", name));
  }
  const Structure item = item_of(arguments[0], fmt::format("what '{}' is asked of", name));
  const bool adds = name == "sum";
  const Type pair[] = {item.type, item.type};
  const Function* function = find_function(adds            ? "+"
                                           : name == "min" ? "math.least"
                                                           : "math.greatest",
                                           pair);
  if (function == nullptr || item.type == Type::String || item.type == Type::List) {
    source_.refuse(
        offset, fmt::format("'{}' takes a list of numbers{} or durations, not a list of {}{}", name,
                            adds ? "" : ", timestamps", describe(item),
                            item.type == Type::Object ? "; choose a member with map" : ""));
  }
  Term term = compound(offset, Term::Kind::Fold, item.type, std::move(arguments));
  term.function = function;
  term.whole = item.whole;
  if (adds) term.constant = item.type == Type::Number ? Value::of_number(0) : Value::of_duration(0);
  term.is_exact_as_float =
      item.type != Type::Number || (!adds && term.arguments[0].is_exact_as_float);
  add_steps(term.arguments[0].structure->most_items, term);
  return term;
}

void Checker::finish_list_call(Term& term) const {
  const std::string_view name = term.function->name;
  const Term& list = term.arguments[0];
  if (name == "[]") {
    take_structure(item_of(list, "what is indexed"), term);
    term.is_exact_as_float = list.is_exact_as_float;
  } else if (name == "+") {
    const Term& second = term.arguments[1];
    Structure both = common_structure(*list.structure, second, "the list after '+'");
    both.most_items = list.structure->most_items + second.structure->most_items;
    add_steps(both.most_items, term);
    take_structure(std::move(both), term);
    term.is_exact_as_float = list.is_exact_as_float && second.is_exact_as_float;
  } else if (name == ".join") {
    const std::vector<Structure>& item = list.structure->parts;
    if (!item.empty() && item[0].type != Type::String)
      source_.refuse(term.offset,
                     "'join' takes a list of strings, not a " + describe(*list.structure));
    add_steps(list.structure->most_items, term);
  }
}

void Checker::add_steps(int64_t steps, Term& term) const {
  term.steps += steps;
  if (term.steps <= kMostExpressionSteps) return;
  source_.refuse(term.offset,
                 fmt::format("on the longest lists this would take {} steps, and the limit is {}; "
                             "lower their 'max_items', or make an inner loop a feature",
                             term.steps, kMostExpressionSteps));
}

}  // namespace tael::decision
