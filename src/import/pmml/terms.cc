#include "import/pmml/terms.h"

#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "ops/gather.h"
#include "ops/lookup.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::pmml {
namespace {

constexpr double kUnnamedText = -1;

std::optional<double> parse_as(std::string_view text, Type type) {
  text = trim_space(text);
  if (equal_ignoring_case(text, "true")) return 1;
  if (equal_ignoring_case(text, "false")) return 0;
  if (text.starts_with('+')) text.remove_prefix(1);
  if (type == Type::Float) return parse_scalar<float>(text);
  return parse_scalar<double>(text);
}

Term text_term(Scalar scalar, std::vector<double> choices, int32_t source = Term::kNoSource) {
  std::ranges::sort(choices);
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  return {scalar, Type::Text, std::make_shared<std::vector<double>>(std::move(choices)), source};
}

}  // namespace

std::optional<Type> find_type(Xml element) {
  const std::optional<std::string_view> name = element.find("dataType");
  if (!name) return std::nullopt;
  if (name == "boolean") return Type::Boolean;
  if (name == "integer") return Type::Integer;
  if (name == "float") return Type::Float;
  if (name == "double") return Type::Double;
  if (name == "string") return Type::Text;
  element.refuse_value("dataType");
}

double Texts::number_of(std::string_view text) {
  if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
  graph_.spend(std::ssize(text) + 32);
  texts_.emplace_back(text);
  return numbers_[texts_.back()] = static_cast<int32_t>(texts_.size()) - 1;
}

std::vector<Term> Texts::add_inputs(int32_t count, const ValueId& input) {
  input_ = &input;
  std::vector<Term> terms;
  for (const Scalar scalar : graph_.block({}, count, [this](Graph& graph, ValueId) {
         return write_numbers(graph, *input_, {});
       })) {
    const auto column = static_cast<int32_t>(terms.size());
    sources_.push_back({.column = column, .scalar = scalar});
    terms.push_back(text_term(scalar, {}, column));
  }
  return terms;
}

ValueId Texts::write_numbers(Graph& graph, ValueId strings, std::span<const TextEdit> edits) const {
  graph_.spend(32 * std::ssize(texts_));
  std::vector<std::string> keys = texts_;
  std::ranges::sort(keys);
  std::vector<double> numbers;
  for (const std::string& key : keys) numbers.push_back(key.empty() ? kMissing : numbers_.at(key));
  numbers.push_back(kUnnamedText);
  const ValueId listed = graph.add_constant(Tensor::of_strings({std::ssize(keys)}, keys));
  const ValueId places = edits.empty() ? add_lookup(graph, strings, listed, false)
                                       : add_edited_lookup(graph, strings, listed, edits);
  return add_gather(graph, graph.add_constant(Tensor::of({std::ssize(numbers)}, numbers)), places,
                    0);
}

ValueId Texts::write(Graph& graph, const Term& term) const {
  std::vector<std::string> names{""};
  std::map<double, double> places;
  for (const double choice : *term.choices) {
    places[choice] = static_cast<double>(names.size());
    names.push_back(text_of(choice));
  }
  const ValueId place = graph_.write({look_up(graph_, term.scalar, places, 0, 0)});
  return add_gather(graph, graph.add_constant(Tensor::of_strings({std::ssize(names)}, names)),
                    add_cast(graph, place, DType::I64), 0);
}

Term Texts::constant(std::string_view text) {
  Term term = text_term(graph_.constant(number_of(text)), {number_of(text)});
  term.literal = text;
  return term;
}

Term Texts::pick(Scalar index, std::span<const std::string> names) {
  std::vector<double> numbers;
  for (const std::string& name : names) numbers.push_back(number_of(name));
  return text_term(graph_.pick(index, numbers), numbers);
}

Term Texts::constant(std::string_view text, Type type, Xml at) {
  if (type == Type::Text) return constant(text);
  if (trim_space(text).empty()) return {graph_.constant(kMissing), type};
  return {.scalar = graph_.constant(value_of({.type = type}, text, at)),
          .type = type,
          .literal = std::string(text)};
}

double Texts::value_of(const Term& term, std::string_view text, Xml at) {
  if (term.type == Type::Text) {
    if (term.source >= 0) sources_[term.source].named.insert(number_of(text));
    return number_of(text);
  }
  const std::optional<double> number = parse_as(text, term.type);
  return number ? *number : term.printed_width > 0 ? kMissing : at.to_number(text);
}

Term Texts::convert(Term term, Type type, Xml at) {
  if (type == Type::Text) {
    if (term.type == Type::Text || term.printed_width > 0) return term;
    if (term.literal) return constant(*term.literal);
    if (term.scalar == graph_.constant(kMissing)) return text_term(term.scalar, {});
    if (term.type == Type::Boolean) {
      const std::string words[] = {"false", "true"};
      return pick(term.scalar, words);
    }
    term.printed_width = INT32_MAX;
    return term;
  }
  if (term.type == Type::Text) {
    if (term.source != Term::kNoSource)
      at.refuse("reading a number from a text whose values the file does not list");
    std::map<double, double> numbers;
    for (const double choice : *term.choices)
      numbers[choice] = parse_as(text_of(choice), type).value_or(kMissing);
    return {look_up(graph_, term.scalar, numbers, kMissing, kMissing), type};
  }
  Scalar scalar = term.scalar;
  if (type < term.type) {
    const auto narrow = [type](Expr x) {
      if (type == Type::Float) return cast(x, DType::F32);
      if (type == Type::Integer) return select(x < 0.0, round_up(x), round_down(x));
      return unless_missing(x, !equal(x, x.like(0)));
    };
    scalar = graph_.compute(narrow, scalar);
    if (graph_.is_present(term.scalar)) graph_.present(scalar);
  }
  return {scalar, type};
}

Scalar Texts::number(const Term& term, Xml at) {
  return term.type == Type::Text ? convert(term, Type::Double, at).scalar : term.scalar;
}

void Texts::match_types(Term& a, Term& b, Xml at) {
  const auto adapt = [&](Term& fixed, const Term& other) {
    if (fixed.scalar == graph_.constant(kMissing)) {
      fixed =
          other.type == Type::Text ? text_term(fixed.scalar, {}) : Term{fixed.scalar, other.type};
    } else if (fixed.literal && other.type == Type::Text) {
      value_of(other, *fixed.literal, at);
      fixed = constant(*fixed.literal);
    } else if (fixed.literal && !other.literal &&
               (fixed.type == Type::Text || other.type == Type::Float)) {
      fixed = {graph_.constant(value_of(other, *fixed.literal, at)), other.type};
    }
  };
  adapt(a, b);
  adapt(b, a);
  if ((a.type == Type::Text) != (b.type == Type::Text)) at.refuse("mixing a text and a number");
}

Term Texts::merged(Scalar scalar, const Term& a, const Term& b) {
  if (a.type != Type::Text) {
    return {.scalar = scalar,
            .type = std::max(a.type, b.type),
            .printed_width = std::max(a.printed_width, b.printed_width)};
  }
  std::vector<double> choices = *a.choices;
  std::ranges::copy(*b.choices, std::back_inserter(choices));
  graph_.spend(8 * std::ssize(choices));
  const int32_t source = a.source == Term::kNoSource || a.source == b.source ? b.source
                         : b.source == Term::kNoSource                       ? a.source
                                                       : Term::kSeveralSources;
  return text_term(scalar, std::move(choices), source);
}

// The choices are edited here. The text of an input is edited as it is looked up.
Term Texts::edited(const Term& term, TextEdit edit, Xml at) {
  const bool keeps_digits = edit.kind != TextEdit::Kind::Substring ||
                            (edit.start == 0 && edit.length >= term.printed_width);
  if (term.printed_width > 0 && keeps_digits) return term;
  if (term.type != Type::Text || term.source == Term::kSeveralSources)
    at.refuse("editing a number, or a text that may come from several inputs,");
  std::map<double, double> edits;
  std::vector<double> choices;
  for (const double choice : *term.choices) {
    std::string text = text_of(choice);
    edit.apply(text);
    choices.push_back(edits[choice] = number_of(text));
  }
  const Scalar listed = choices.empty() ? graph_.constant(kMissing)
                                        : look_up(graph_, term.scalar, edits, kMissing, kMissing);
  if (term.source == Term::kNoSource) return text_term(listed, choices);

  const Source& before = sources_[term.source];
  std::vector<TextEdit> all = before.edits;
  all.push_back(edit);
  graph_.spend(std::ssize(sources_) + 8 * std::ssize(all));
  auto after = std::ranges::find_if(sources_, [&](const Source& source) {
    return source.column == before.column && source.edits == all;
  });
  if (after == sources_.end()) {
    const Scalars scalar = graph_.block({}, 1, [this, &before, all](Graph& graph, ValueId) {
      return write_numbers(graph, add_slice(graph, *input_, 1, before.column, 1), all);
    });
    sources_.push_back({before.column, all, scalar[0]});
    after = sources_.end() - 1;
  }
  Scalar scalar = after->scalar;
  if (term.scalar != before.scalar) {
    const auto is_input = [](Expr a, Expr b) { return equal(a, b); };
    scalar = either(graph_, graph_.compute(is_input, term.scalar, before.scalar), scalar, listed);
  }
  return text_term(scalar, choices, static_cast<int32_t>(after - sources_.begin()));
}

}  // namespace tael::pmml
