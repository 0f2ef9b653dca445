#include "decision/rules/expression.h"

#include <bit>
#include <set>

#include "base/float_mode.h"
#include "decision/rules/exact.h"
#include "decision/rules/parser.h"
#include "decision/rules/time_zone.h"

namespace tael::decision {
namespace {

void collect_slots(const Term& term, std::set<int32_t>& slots) {
  if (term.kind == Term::Kind::Variable) slots.insert(term.slot);
  for (const Term& argument : term.arguments) collect_slots(argument, slots);
}

void append_checksums(const Term& term, std::string& text) {
  if (term.list) text += fmt::format(" #{:x}", term.list->checksum());
  if (term.table) text += fmt::format(" #{:x}", term.table->checksum());
  for (const auto& zone : term.zones) text += fmt::format(" #{:x}", zone->checksum());
  for (const Term& argument : term.arguments) append_checksums(argument, text);
}

std::string spelling_of(const Token& token) {
  switch (token.kind) {
    case Token::Kind::Integer:
    case Token::Kind::Decimal: return fmt::format("{:#x}", std::bit_cast<uint64_t>(token.number));
    case Token::Kind::String: return fmt::format("{}'{}'", token.text.size(), token.text);
    case Token::Kind::QuotedName: return fmt::format("`{}`", token.text);
    default: return token.text;
  }
}

}  // namespace

struct Expression::Compiled {
  std::string source;
  Term root;
  std::vector<int32_t> slots;
};

Expression::Expression(std::string_view source, const Scope& scope, const SourcePlace& place,
                       std::optional<Type> wanted) {
  const StandardFloatMode float_mode;
  Term root = parse_expression({source, place}, scope, wanted);
  std::set<int32_t> slots;
  collect_slots(root, slots);
  compiled_ = std::make_shared<const Compiled>(
      Compiled{std::string(source), std::move(root), {slots.begin(), slots.end()}});
}

const std::string& Expression::source() const { return compiled_->source; }
Type Expression::type() const { return compiled_->root.type; }
std::span<const int32_t> Expression::slots() const { return compiled_->slots; }

std::string Expression::definition() const {
  std::string text;
  for (const Token& token : split_tokens({source(), SourcePlace()})) {
    if (token.kind != Token::Kind::End) text += (text.empty() ? "" : " ") + spelling_of(token);
  }
  append_checksums(compiled_->root, text);
  return text;
}

Value Expression::evaluate(std::span<const Value> slots) const {
  if (compiled_->root.uses_scratch) forget_earlier_evaluations();
  return compiled_->root.evaluate(slots);
}

Value Expression::evaluate_exactly(std::span<const Value> slots) const {
  if (compiled_->root.uses_scratch) forget_earlier_evaluations();
  return decision::evaluate_exactly(compiled_->root, slots);
}

std::shared_ptr<const Term> Expression::root() const { return {compiled_, &compiled_->root}; }

}  // namespace tael::decision
