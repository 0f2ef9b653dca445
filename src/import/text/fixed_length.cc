#include "import/text/fixed_length.h"

#include <algorithm>
#include <utility>

namespace tael {
namespace {

Dim substitute(const Dim& dim, const Dims& symbols);

Dim substitute(const Dim::Factor& factor, const Dims& symbols) {
  if (factor.kind == Dim::Kind::Symbol) return symbols[factor.symbol];
  const Dim a = substitute(factor.operands[0], symbols);
  const Dim b = substitute(factor.operands[1], symbols);
  if (factor.kind == Dim::Kind::FloorDiv) return floor_div(a, b);
  return factor.kind == Dim::Kind::Min ? min(a, b) : max(a, b);
}

Dim substitute(const Dim& dim, const Dims& symbols) {
  Dim sum;
  for (const Dim::Term& term : dim.terms()) {
    Dim product = term.coefficient;
    for (const Dim::Factor& factor : term.factors) product = product * substitute(factor, symbols);
    sum = sum + product;
  }
  return sum;
}

}  // namespace

void fix_symbols(Graph& graph, std::span<const int> fixed, int64_t length) {
  Dims symbols;
  for (const std::string& name : std::exchange(graph.symbols, {})) {
    const bool is_fixed = std::ranges::count(fixed, std::ssize(symbols)) > 0;
    symbols.push_back(is_fixed ? Dim(length) : graph.symbol(name));
  }
  const auto rewrite = [&](Dims& dims) {
    for (Dim& dim : dims) dim = substitute(dim, symbols);
  };
  for (Value& value : graph.values) rewrite(value.type.dims);
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attributes) {
      if (auto* dims = std::get_if<Dims>(&attribute.value)) rewrite(*dims);
    }
  }
  for (Requirement& requirement : std::exchange(graph.requirements, {}))
    graph.require(substitute(requirement.non_negative, symbols), std::move(requirement.message));
}

}  // namespace tael
