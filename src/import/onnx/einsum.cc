#include "import/onnx/einsum.h"

#include <algorithm>

#include "import/onnx/layer.h"

namespace tael::onnx {
namespace {

// The axes under an ellipsis take these labels, aligned at the end as broadcasting aligns them.
constexpr std::string_view kEllipsisLabels = "01234567";

// A tensor with a label for each axis.
struct Labelled {
  Operand value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

std::string those_in(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

std::string those_not_in(std::string labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

bool repeats(std::string labels) {
  std::ranges::sort(labels);
  return std::ranges::adjacent_find(labels) != labels.end();
}

std::string spell_ellipsis(std::string term, int64_t axes) {
  if (const size_t at = term.find("..."); at != std::string::npos) {
    check_model(axes >= 0, "the term '{}' has more letters than its tensor has axes", term);
    term.replace(at, 3, kEllipsisLabels.substr(kEllipsisLabels.size() - axes));
  }
  return term;
}

Dims extents_of(const Labelled& x, std::string_view labels) {
  Dims dims;
  for (const char label : labels)
    dims.push_back(has(x.labels, label) ? x.value.dim(x.labels.find(label)) : 1);
  return dims;
}

// Sums away the axes that `labels` lacks, adds those that `x` lacks, and puts them in order.
Operand arrange(const Labelled& x, const std::string& labels) {
  Axes dropped;
  for (const char label : those_not_in(x.labels, labels)) dropped.push_back(x.labels.find(label));
  const std::string kept = those_in(x.labels, labels);
  Axes order;
  for (const char label : those_in(labels, kept)) order.push_back(kept.find(label));
  const Operand summed = squeeze(reduce(x.value, Reduction::Sum, dropped), dropped);
  return reshape(transpose(summed, order), extents_of(x, labels));
}

// Where a label is on two axes, keeps the elements at which they agree.
Labelled diagonals_of(Labelled x) {
  for (size_t second = 1; second < x.labels.size(); ++second) {
    const char label = x.labels[second];
    const auto first = static_cast<int64_t>(x.labels.find(label));
    if (first == second) continue;
    const Dim size =
        unify(x.value.graph(), x.value.dim(first), x.value.dim(static_cast<int64_t>(second)));
    const Operand squares =
        move_axis(move_axis(x.value, static_cast<int64_t>(second), -1), first, -2);
    const Operand flat = flatten_from(squares, squares.rank() - 2);
    Builder& builder = flat.builder();
    return diagonals_of({gather(flat, builder.range(0, size) * builder.extent(size + 1), -1),
                         x.labels.erase(second, 1).erase(first, 1) + label});
  }
  return x;
}

// The product of two tensors, summed over the labels that are not `needed` later.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  const std::string shared = those_in(a.labels, b.labels);
  const std::string outer = those_in(shared, needed);
  const std::string inner = those_not_in(shared, needed);
  const std::string rows = those_in(those_not_in(a.labels, shared), needed);
  const std::string columns = those_in(those_not_in(b.labels, shared), needed);
  const std::string labels = outer + rows + columns;
  if (inner.empty()) return {arrange(a, labels) * arrange(b, labels), labels};

  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    const Dims matrix{product(extents_of(x, down)), product(extents_of(x, across))};
    return reshape(arrange(x, outer + down + across), joined(extents_of(x, outer), matrix));
  };
  const Operand left = matrices(a, rows, inner);
  const Operand result = matmul(left, matrices(b, inner, columns));
  const Dims leading = part(result.dims(), 0, result.rank() - 2);
  return {reshape(result, joined(joined(leading, extents_of(a, rows)), extents_of(b, columns))),
          labels};
}

// With no arrow, the result has the ellipsis and then the letters that appear once, in order.
std::string implied_result(const std::string& all) {
  std::string letters = those_not_in(all, kEllipsisLabels);
  std::erase_if(letters, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(letters);
  return "..." + letters;
}

}  // namespace

Operand einsum(std::string equation, const Operands& inputs) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ",";
  check_model(std::ranges::count(terms, ',') == std::ssize(inputs),
              "the equation '{}' does not have {} terms", equation, inputs.size());

  std::vector<Labelled> factors;
  std::string all;
  std::string written;
  for (const Operand& input : inputs) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const std::string labels = spell_ellipsis(term, input.rank() + 3 - std::ssize(term));
    expect_rank(input, static_cast<int>(labels.size()), fmt::format("the term '{}'", term));
    factors.push_back(diagonals_of({input, labels}));
    all += factors.back().labels;
    written += labels;
  }
  const std::string result = spell_ellipsis(
      arrow == std::string::npos ? implied_result(written) : equation.substr(arrow + 2),
      std::ssize(those_in(std::string(kEllipsisLabels), all)));
  check_model(!repeats(result) && those_not_in(result, all).empty(),
              "the result of '{}' repeats a letter or has one that no term has", equation);

  Labelled total = factors[0];
  all.erase(0, total.labels.size());
  for (size_t i = 1; i < factors.size(); ++i) {
    all.erase(0, factors[i].labels.size());
    total = contract(total, factors[i], all + result);
  }
  return arrange(total, result);
}

}  // namespace tael::onnx
