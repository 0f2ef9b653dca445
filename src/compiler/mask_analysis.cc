#include "compiler/mask_analysis.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <ranges>

#include "compiler/scalar_folding.h"
#include "ops/map.h"
#include "ops/range.h"

namespace tael {
namespace {

constexpr size_t kMostPossibleValues = 4;
constexpr size_t kMostIntervals = 8;
constexpr int kMostTracedMaps = 64;
constexpr int64_t kLargestFactor = 1 << 24;  // F32 holds every whole number up to here.

// Both ends are included.
struct Offsets {
  int64_t low = -Band::kUnbounded;
  int64_t high = Band::kUnbounded;
};

// per_query * query + per_key * key + base.
struct PositionSum {
  int64_t per_query = 0;
  int64_t per_key = 0;
  int64_t base = 0;

  PositionSum plus(const PositionSum& other, int64_t factor) const {
    return {per_query + factor * other.per_query, per_key + factor * other.per_key,
            base + factor * other.base};
  }
  bool is_constant() const { return per_query == 0 && per_key == 0; }
  bool is_small() const {
    return std::max({std::abs(per_query), std::abs(per_key), std::abs(base)}) <= kLargestFactor;
  }
};

// What is known of a value's element for one score.
struct MaskElement {
  Expr expr;
  bool by_key_alone = true;        // It depends on neither the query nor the head.
  std::vector<uint64_t> possible;  // As a Formula's constants are kept. Empty if not known.
  std::optional<PositionSum> sum;

  bool is_constant() const { return possible.size() == 1; }
};

double number_of_bits(DType dtype, uint64_t bits) {
  if (is_half(dtype)) {
    const Formula half{{{.dtype = dtype}}};
    return number_of_bits(DType::F32, fold_term(half, {ScalarOp::Cast, DType::F32}, {&bits, 1}));
  }
  return visit_number(dtype, [&]<class T>(T number) {
    std::memcpy(&number, &bits, sizeof number);
    return static_cast<double>(number);
  });
}

std::optional<int64_t> small_integer(DType dtype, uint64_t bits) {
  const double number = number_of_bits(dtype, bits);
  return std::abs(number) <= kLargestFactor && number == std::floor(number)
             ? std::optional(static_cast<int64_t>(number))
             : std::nullopt;
}

bool counts_exactly(DType dtype) {
  return dtype == DType::I64 || dtype == DType::I32 || dtype == DType::F32 || dtype == DType::F64;
}

// What one pass over a constant shows of the part that the scores may read.
struct TableSurvey {
  std::array<bool, 4> varies{};  // By ScoreAxis.
  std::vector<uint64_t> values;  // The first few that differ.
  bool has_low_value = false;
  // By key - query, if it varies along both of those, and with nothing but their difference.
  std::map<int64_t, uint64_t> changes;
  std::optional<PositionSum> sum;
};

TableSurvey survey_table(const Tensor& table, const ScoreOperand& operand) {
  std::array<int64_t, 4> counts{1, 1, 1, 1};
  std::array<int64_t, 4> strides{};
  int64_t first = 0;
  for (int64_t stride = 1; const ScoreOperand::Axis& axis : std::views::reverse(operand.axes)) {
    const auto role = static_cast<int>(axis.role);
    const int64_t room = (axis.extent - axis.start).constant();
    counts[role] = axis.count.is_constant() ? std::min(room, axis.count.constant()) : room;
    strides[role] = stride;
    first += axis.start.constant() * stride;
    stride *= axis.extent.constant();
  }
  const size_t size = element_size(table.dtype());
  const auto at = [&](int64_t offset) {
    uint64_t bits = 0;
    std::memcpy(&bits, table.buffer().data() + (first + offset) * size, size);
    return bits;
  };
  const auto [rows, heads, queries, keys] = counts;

  TableSurvey survey;
  bool diagonal = true;
  for (int64_t line = 0; line < rows * heads * queries; ++line) {
    std::array<int64_t, 4> index{line / queries / heads, line / queries % heads, line % queries, 0};
    int64_t offset = index[0] * strides[0] + index[1] * strides[1] + index[2] * strides[2];
    for (; index[3] < keys; ++index[3], offset += strides[3]) {
      const uint64_t bits = at(offset);
      for (int role = 0; role < 4; ++role)
        survey.varies[role] =
            survey.varies[role] || (index[role] > 0 && bits != at(offset - strides[role]));
      diagonal = diagonal &&
                 (index[2] == 0 || index[3] == 0 || bits == at(offset - strides[2] - strides[3]));
      if (std::ranges::count(survey.values, bits) > 0) continue;
      if (survey.values.size() <= kMostPossibleValues) survey.values.push_back(bits);
      survey.has_low_value =
          survey.has_low_value || number_of_bits(table.dtype(), bits) <= kMaskedBias;
    }
  }
  const auto [by_row, by_head, by_query, by_key] = survey.varies;
  if (by_row || by_head || survey.values.empty()) return survey;
  for (int64_t ahead = 1 - queries; by_query && by_key && diagonal && ahead < keys; ++ahead) {
    const uint64_t bits = at(ahead < 0 ? -ahead * strides[2] : ahead * strides[3]);
    if (survey.changes.empty())
      survey.changes[-Band::kUnbounded] = bits;
    else if (survey.changes.rbegin()->second != bits)
      survey.changes[ahead] = bits;
  }
  if (by_query != by_key && counts_exactly(table.dtype())) {
    const int role = by_query ? 2 : 3;
    const auto number = [&](int64_t i) {
      return small_integer(table.dtype(), at(i * strides[role]));
    };
    if (!number(0) || !number(1)) return survey;
    const int64_t step = *number(1) - *number(0);
    for (int64_t i = 2; i < counts[role]; ++i)
      if (number(i) != *number(0) + i * step) return survey;
    survey.sum = PositionSum{by_query ? step : 0, by_key ? step : 0, *number(0)};
  }
  return survey;
}

class MaskTracer {
 public:
  explicit MaskTracer(Rewriter& rewriter) : rewriter_(rewriter) {}

  bool may_hide_keys() const { return may_hide_keys_; }

  // The element for the scores whose key - query is among `offsets`. If `split` then has a value,
  // more may be known on each side of it: it is the lowest offset of the upper side.
  MaskElement trace_within(const ScoreOperand& term, Offsets offsets,
                           std::optional<int64_t>& split) {
    offsets_ = offsets;
    split_.reset();
    traced_.clear();
    maps_left_ = kMostTracedMaps;
    MaskElement element = trace(term);
    split = split_;
    return element;
  }

  KeyTerm add_key_term(const MaskElement& element) {
    Graph& graph = rewriter_.graph();
    KeyTerm result;
    for (const uint64_t bits : element.possible)
      result.possible.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    if (element.is_constant()) {
      result.value = graph.add_constant(Tensor::of<float>({1, 1, 1}, result.possible));
      return result;
    }
    Node map{"Map"};
    Formula formula = element.expr.finish();
    for (Formula::Term& term : formula.terms) {
      if (term.op != ScalarOp::Input) continue;
      const ValueId leaf = add_in_score_order(rewriter_, leaves_[term.args[0]]);
      const Dims dims = graph.type(leaf).dims;
      term.args[0] = static_cast<int32_t>(map.inputs.size());
      map.inputs.push_back(rewriter_.reshape(leaf, {dims[0], dims[3], 1}));
    }
    map.set("formula", std::move(formula));
    result.value = add_node(graph, std::move(map))[0];
    return result;
  }

 private:
  MaskElement trace(const ScoreOperand& moved) {
    const ScoreOperand operand = behind_moves(rewriter_, moved);
    const auto known = std::ranges::find(traced_, operand, &Traced::first);
    if (known != traced_.end()) return known->second;
    return traced_.emplace_back(operand, trace_anew(operand)).second;
  }

  MaskElement trace_anew(const ScoreOperand& operand) {
    const Graph& graph = rewriter_.graph();
    const auto lies_in_table = [](const ScoreOperand::Axis& axis) {
      return axis.extent.is_constant() && axis.start.never_negative() &&
             (axis.extent - axis.start).never_negative();
    };
    if (graph.constant(operand.value) != nullptr &&
        std::ranges::all_of(operand.axes, lies_in_table))
      return trace_table(operand);
    const std::optional<Node> node = rewriter_.producer(operand.value);
    if (node && node->op == kMap.name && maps_left_-- > 0) {
      if (auto element = trace_map(operand, *node)) return *element;
    }
    MaskElement element = leaf(operand);
    may_hide_keys_ = may_hide_keys_ || (!node && is_float(element.expr.dtype()));
    if (node && node->op == kRange.name && operand.axes.size() == 1) {
      const ScoreOperand::Axis& axis = operand.axes[0];
      const int64_t step = node->get<int64_t>("step");
      const Dim base = node->get<Dims>("range")[0] + axis.start * step;
      if (base.is_constant() && axis.role >= ScoreAxis::Query) {
        const bool by_query = axis.role == ScoreAxis::Query;
        set_sum(element, {by_query ? step : 0, by_query ? 0 : step, base.constant()});
      }
    }
    return element;
  }

  MaskElement leaf(const ScoreOperand& operand) {
    const auto index = std::ranges::find(leaves_, operand) - leaves_.begin();
    if (index == std::ssize(leaves_)) leaves_.push_back(operand);
    const DType dtype = rewriter_.graph().type(operand.value).dtype;
    MaskElement element{Expr::input(formula_, static_cast<int>(index), dtype)};
    element.by_key_alone = std::ranges::all_of(operand.axes, [](const ScoreOperand::Axis& axis) {
      return axis.count == 1 || axis.role == ScoreAxis::Row || axis.role == ScoreAxis::Key;
    });
    if (dtype == DType::Bool) element.possible = {0, 1};
    return element;
  }

  MaskElement constant(DType dtype, uint64_t bits) {
    MaskElement element{Expr::input(formula_, 0, dtype).constant(dtype, &bits), true, {bits}};
    may_hide_keys_ = may_hide_keys_ || number_of_bits(dtype, bits) <= kMaskedBias;
    if (const auto number = small_integer(dtype, bits)) set_sum(element, {0, 0, *number});
    return element;
  }

  static void set_sum(MaskElement& element, const PositionSum& sum) {
    if (sum.is_small() && counts_exactly(element.expr.dtype())) element.sum = sum;
  }

  MaskElement trace_table(ScoreOperand operand) {
    const Tensor& table = *rewriter_.graph().constant(operand.value);
    auto surveyed = std::ranges::find(surveys_, operand, &Surveyed::first);
    if (surveyed == surveys_.end())
      surveyed = surveys_.insert(surveyed, {operand, survey_table(table, operand)});
    const TableSurvey& survey = surveyed->second;
    may_hide_keys_ = may_hide_keys_ || survey.has_low_value;
    if (survey.values.size() == 1) return constant(table.dtype(), survey.values[0]);
    if (!survey.changes.empty() && survey.changes.size() <= kMostIntervals) {
      const auto next = survey.changes.upper_bound(offsets_.low);
      if (next == survey.changes.end() || next->first > offsets_.high)
        return constant(table.dtype(), std::prev(next)->second);
      split_ = next->first;
    }
    for (ScoreOperand::Axis& axis : operand.axes) {
      if (!survey.values.empty() && !survey.varies[static_cast<int>(axis.role)]) axis.count = 1;
    }
    MaskElement element = leaf(operand);
    if (survey.values.size() <= kMostPossibleValues) element.possible = survey.values;
    if (survey.sum) set_sum(element, *survey.sum);
    return element;
  }

  std::optional<MaskElement> trace_map(const ScoreOperand& result, const Node& map) {
    std::vector<MaskElement> inputs;
    for (const ValueId input : map.inputs) {
      const auto operand = broadcast_input(rewriter_.graph(), result, input);
      if (!operand) return std::nullopt;
      inputs.push_back(trace(*operand));
    }
    const auto& formula = map.get<Formula>("formula");
    std::vector<MaskElement> terms;
    for (const Formula::Term& term : formula.terms) {
      std::vector<MaskElement> args;
      for (const int32_t arg : std::span(term.args).first(info(term.op).arity))
        args.push_back(terms[arg]);
      terms.push_back(term.op == ScalarOp::Input      ? inputs[term.args[0]]
                      : term.op == ScalarOp::Constant ? constant(term.dtype, term.bits)
                                                      : apply(formula, term, args));
    }
    return terms.back();
  }

  MaskElement apply(const Formula& formula, const Formula::Term& term,
                    std::span<const MaskElement> args) {
    if (term.op == ScalarOp::Select && args[0].is_constant())
      return args[args[0].possible[0] != 0 ? 1 : 2];
    const std::vector<uint64_t> possible = possible_results(formula, term, args);
    if (possible.size() == 1) return constant(term.dtype, possible[0]);
    if (const std::optional<bool> settled = compare(term.op, args))
      return constant(DType::Bool, *settled ? 1 : 0);

    std::vector<Expr> exprs;
    for (const MaskElement& arg : args) exprs.push_back(arg.expr);
    MaskElement element{
        term.op == ScalarOp::Cast ? cast(exprs[0], term.dtype) : Expr::apply(term.op, exprs),
        std::ranges::all_of(args, &MaskElement::by_key_alone), possible};
    if (const auto sum = sum_of(term.op, args)) set_sum(element, *sum);
    return element;
  }

  static std::vector<uint64_t> possible_results(const Formula& formula, const Formula::Term& term,
                                                std::span<const MaskElement> args) {
    size_t combinations = 1;
    for (const MaskElement& arg : args) combinations *= arg.possible.size();
    std::vector<uint64_t> results;
    for (size_t combination = 0; combination < combinations; ++combination) {
      std::vector<uint64_t> operands;
      for (size_t rest = combination; const MaskElement& arg : args) {
        operands.push_back(arg.possible[rest % arg.possible.size()]);
        rest /= arg.possible.size();
      }
      const uint64_t result = fold_term(formula, term, operands);
      if (std::ranges::count(results, result) == 0) results.push_back(result);
    }
    if (results.size() > kMostPossibleValues) results.clear();
    if (results.empty() && term.dtype == DType::Bool) results = {0, 1};
    return results;
  }

  // Whether the sum is below zero, if that is the same for all the scores in the interval.
  std::optional<bool> is_negative(const PositionSum& sum) {
    if (sum.per_query >= 0 && sum.per_key >= 0 && sum.base >= 0) return false;
    if (sum.per_query <= 0 && sum.per_key <= 0 && sum.base < 0) return true;
    if (sum.per_query != -sum.per_key) return std::nullopt;
    const auto at = [&](int64_t ahead) { return sum.per_key * ahead + sum.base < 0; };
    if (at(offsets_.low) == at(offsets_.high)) return at(offsets_.low);
    split_ =
        *std::ranges::partition_point(std::views::iota(offsets_.low, offsets_.high + 1),
                                      [&](int64_t ahead) { return at(ahead) == at(offsets_.low); });
    return std::nullopt;
  }

  std::optional<bool> compare(ScalarOp op, std::span<const MaskElement> args) {
    if (args.size() != 2 || !args[0].sum || !args[1].sum) return std::nullopt;
    const PositionSum difference = args[0].sum->plus(*args[1].sum, -1);
    const auto is_less = [&] { return is_negative(difference); };
    const auto is_at_most = [&] { return is_negative(difference.plus({0, 0, 1}, -1)); };
    if (op == ScalarOp::Less) return is_less();
    if (op == ScalarOp::LessEqual) return is_at_most();
    if (op != ScalarOp::Equal) return std::nullopt;
    if (is_less() == true || is_at_most() == false) return false;
    return is_less() == false && is_at_most() == true ? std::optional(true) : std::nullopt;
  }

  std::optional<PositionSum> sum_of(ScalarOp op, std::span<const MaskElement> args) {
    if (!std::ranges::all_of(args, [](const MaskElement& arg) { return arg.sum.has_value(); }))
      return std::nullopt;
    const PositionSum& a = *args.front().sum;
    const PositionSum& b = *args.back().sum;
    const PositionSum zero;
    switch (op) {
      case ScalarOp::Cast: return a;
      case ScalarOp::Add: return a.plus(b, 1);
      case ScalarOp::Subtract: return a.plus(b, -1);
      case ScalarOp::Negate: return zero.plus(a, -1);
      case ScalarOp::Multiply:
        if (a.is_constant()) return zero.plus(b, a.base);
        return b.is_constant() ? std::optional(zero.plus(a, b.base)) : std::nullopt;
      case ScalarOp::Abs: {
        const std::optional<bool> negative = is_negative(a);
        return negative ? std::optional(zero.plus(a, *negative ? -1 : 1)) : std::nullopt;
      }
      default: return std::nullopt;
    }
  }

  using Traced = std::pair<ScoreOperand, MaskElement>;
  using Surveyed = std::pair<ScoreOperand, TableSurvey>;

  Rewriter& rewriter_;
  Formula formula_;  // All intervals share it, so that equal elements have equal formulas.
  std::vector<ScoreOperand> leaves_;  // Its inputs.
  std::vector<Surveyed> surveys_;
  bool may_hide_keys_ = false;

  // For the interval that is being traced.
  Offsets offsets_;
  std::optional<int64_t> split_;
  std::vector<Traced> traced_;
  int maps_left_ = 0;
};

struct MaskInterval {
  Offsets offsets;
  MaskElement element;

  bool has_formula_of(const MaskElement& other) const {
    return element.expr.finish() == other.expr.finish();
  }
};

// In order, with no two neighbours alike. Empty if one depends on the query or the head.
std::vector<MaskInterval> find_intervals(MaskTracer& tracer, const ScoreOperand& term) {
  std::vector<MaskInterval> intervals;
  std::vector<Offsets> pending{{}};
  for (size_t count = 1; !pending.empty();) {
    const Offsets offsets = pending.back();
    pending.pop_back();
    std::optional<int64_t> split;
    const MaskElement element = tracer.trace_within(term, offsets, split);
    if (!element.by_key_alone) {
      if (!split || ++count > kMostIntervals) return {};
      pending.insert(pending.end(),
                     {Offsets{*split, offsets.high}, Offsets{offsets.low, *split - 1}});
    } else if (!intervals.empty() && intervals.back().has_formula_of(element)) {
      intervals.back().offsets.high = offsets.high;
    } else {
      intervals.push_back({offsets, element});
    }
  }
  return intervals;
}

bool hides_every_key(const MaskElement& element) {
  return !element.possible.empty() && std::ranges::all_of(element.possible, [](uint64_t bits) {
    return number_of_bits(DType::F32, bits) <= kMaskedBias;
  });
}

}  // namespace

MaskAnalysis analyse_mask(Rewriter& rewriter, const ScoreOperand& term) {
  MaskTracer tracer(rewriter);
  std::vector<MaskInterval> others = find_intervals(tracer, term);
  MaskAnalysis analysis{.may_hide_keys = tracer.may_hide_keys()};
  if (others.empty()) return analysis;

  const auto own = std::ranges::find_if(
      others, [](const MaskInterval& interval) { return interval.offsets.high >= 0; });
  const MaskInterval inside = std::move(*own);
  others.erase(own);
  for (const MaskInterval& other : others) {
    if (!hides_every_key(other.element) || !other.has_formula_of(others[0].element))
      return analysis;
  }
  const KeyTerm within = tracer.add_key_term(inside.element);
  analysis.banded = {{-inside.offsets.low, inside.offsets.high},
                     within,
                     others.empty() ? within : tracer.add_key_term(others[0].element)};
  return analysis;
}

}  // namespace tael
