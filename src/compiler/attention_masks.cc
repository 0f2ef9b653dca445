#include "compiler/attention_masks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/mask_analysis.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

// A step as a term to add.
struct MaskTerm {
  ScoreOperand operand;
  bool replaces = false;  // Where it masks, it takes the place of the terms before it.
  MaskAnalysis analysis;
};

bool is_zero_term(const KeyTerm& term) { return term.possible == std::vector{0.0F}; }

bool masks_by_infinity_alone(const KeyTerm& term) {
  return !term.possible.empty() && std::ranges::none_of(term.possible, [](float bias) {
    return bias <= kMaskedBias && std::isfinite(bias);
  });
}

// Attention only adds, and a fill such as -1e4 would leave some of the score when it is added. If
// all masked scores end up with one fill, the lowest float gives the same weights.
bool lower_weak_fills(Rewriter& rewriter, std::vector<ScoreStep>& steps) {
  const auto weak = std::ranges::find_if(
      steps, [](const ScoreStep& step) { return step.fill && *step.fill > kAbsorbingBias; });
  if (weak == steps.end()) return true;
  const double fill = *weak->fill;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (step->fill == fill)
      step->fill = std::numeric_limits<float>::lowest();
    else if (step->fill || step > weak || analyse_mask(rewriter, step->operand).may_hide_keys)
      return false;
  }
  return true;
}

MaskTerm as_mask_term(Rewriter& rewriter, const ScoreStep& step) {
  ScoreOperand operand = behind_moves(rewriter, step.operand);
  if (step.fill) {
    operand.value = add_map(rewriter.graph(), operand.value, [&](Expr condition) {
      const Expr kept = cast(condition, DType::F32).like(0);
      const Expr masked = kept.like(*step.fill);
      return step.fills_where ? select(condition, masked, kept) : select(condition, kept, masked);
    });
  }
  return {operand, step.fill.has_value(), analyse_mask(rewriter, operand)};
}

// A term where(condition, bias, lowest) as the bias and a mask, if the mask is then the better for
// it.
std::optional<std::array<MaskTerm, 2>> split_masked_bias(Rewriter& rewriter, const MaskTerm& term) {
  const Graph& graph = rewriter.graph();
  const auto node = term.analysis.banded ? std::nullopt : rewriter.producer(term.operand.value);
  const auto choice = node ? as_single_operation(graph, *node) : std::nullopt;
  if (!choice || choice->op != ScalarOp::Select || term.replaces) return std::nullopt;
  const auto operand = [&](size_t index) {
    const std::optional<ValueId> value = choice->operands[index].value;
    return value ? broadcast_input(graph, term.operand, *value) : std::nullopt;
  };
  const bool fills_where = choice->operands[1].scalar.has_value();
  const std::optional<double> fill = choice->operands[fills_where ? 1 : 2].scalar;
  const std::optional<ScoreOperand> condition = operand(0);
  const std::optional<ScoreOperand> kept = operand(fills_where ? 2 : 1);
  if (!fill || !(*fill <= kAbsorbingBias) || !condition || !kept) return std::nullopt;
  std::array parts{as_mask_term(rewriter, {*kept}),
                   as_mask_term(rewriter, {*condition, fill, fills_where})};
  parts[1].replaces = false;
  if (parts[0].analysis.may_hide_keys || !parts[1].analysis.banded) return std::nullopt;
  return parts;
}

// The terms' total, with each term as `value_of` gives it. Empty if it gives none.
std::optional<ValueId> add_total(Graph& graph, std::span<const MaskTerm> terms,
                                 FunctionRef<std::optional<ValueId>(const MaskTerm&)> value_of) {
  std::optional<ValueId> total;
  for (const MaskTerm& term : terms) {
    const std::optional<ValueId> value = value_of(term);
    if (!value) continue;
    total = !total ? *value : add_map(graph, *total, *value, [&](Expr before, Expr x) {
      return term.replaces ? select(x <= x.like(kMaskedBias), x, before) : before + x;
    });
  }
  return total;
}

// Whether the terms can be taken apart into a band, a bias for each key and a bias for each score.
// A keyless query must be known by the first two, and must have one bias outside its band.
bool separates(std::span<const MaskTerm> terms, const Band& band) {
  bool has_key_bias = false;
  bool outside_is_uneven = false;
  for (const MaskTerm& term : terms) {
    const std::optional<BandedTerm>& banded = term.analysis.banded;
    if (!banded && term.analysis.may_hide_keys) return false;
    if (!banded) continue;
    has_key_bias = has_key_bias || !is_zero_term(banded->inside);
    const bool wider = banded->band.before != band.before || banded->band.after != band.after;
    outside_is_uneven = outside_is_uneven || (banded->band.is_bounded() && wider);
  }
  return !has_key_bias || !outside_is_uneven ||
         std::ranges::all_of(terms, [](const MaskTerm& term) {
           const std::optional<BandedTerm>& banded = term.analysis.banded;
           return !banded || !banded->band.is_bounded() || masks_by_infinity_alone(banded->outside);
         });
}

Band common_band(std::span<const MaskTerm> terms) {
  Band band;
  for (const MaskTerm& term : terms) {
    if (!term.analysis.banded) continue;
    band.before = std::min(band.before, term.analysis.banded->band.before);
    band.after = std::min(band.after, term.analysis.banded->band.after);
  }
  return band;
}

}  // namespace

std::optional<AttentionMasks> add_attention_masks(Rewriter& rewriter, ScoreSteps model,
                                                  const Dims& scores) {
  auto& [steps, floor, drops_nan] = model;
  Graph& graph = rewriter.graph();
  if (!lower_weak_fills(rewriter, steps)) return std::nullopt;
  std::vector<MaskTerm> terms;
  for (const ScoreStep& step : steps) {
    const MaskTerm term = as_mask_term(rewriter, step);
    if (const auto parts = split_masked_bias(rewriter, term))
      terms.insert(terms.end(), parts->begin(), parts->end());
    else
      terms.push_back(term);
  }
  if (!separates(terms, common_band(terms))) {
    for (MaskTerm& term : terms) term.analysis.banded.reset();
  }

  const auto finished = [&](ValueId value, const Dims& dims) {
    if (model.floor)
      value = add_map(graph, value, [&](Expr x) { return maximum(x, x.like(*model.floor)); });
    return graph.type(value).dims == dims ? value : add_expand(graph, value, dims);
  };
  bool only_infinity = !floor;
  const auto add_key_bias = [&](KeyTerm BandedTerm::* side) -> std::optional<ValueId> {
    const auto total = add_total(graph, terms, [&](const MaskTerm& term) -> std::optional<ValueId> {
      if (!term.analysis.banded || is_zero_term(*term.analysis.banded.*side)) return std::nullopt;
      const KeyTerm& part = *term.analysis.banded.*side;
      only_infinity = only_infinity && masks_by_infinity_alone(part);
      return part.value;
    });
    return total ? std::optional(finished(*total, {scores[0], scores[3], 1})) : std::nullopt;
  };

  AttentionMasks masks{.bias = add_key_bias(&BandedTerm::inside), .band = common_band(terms)};
  masks.score_bias = add_total(graph, terms, [&](const MaskTerm& term) {
    return term.analysis.banded ? std::nullopt
                                : std::optional(add_in_score_order(rewriter, term.operand));
  });
  if (masks.score_bias) {
    Dims dims = graph.type(*masks.score_bias).dims;
    if (dims[3] == 1) dims[3] = scores[3];
    masks.score_bias = finished(*masks.score_bias, dims);
  }

  const bool may_be_keyless =
      masks.bias || (masks.band.before < Band::kUnbounded && scores[2] != scores[3]);
  const std::optional<ValueId> outside =
      may_be_keyless && masks.band.is_bounded() ? add_key_bias(&BandedTerm::outside) : std::nullopt;
  if (!only_infinity) masks.outside_bias = outside;
  if (!drops_nan)
    masks.keyless = may_be_keyless ? Keyless::AllKeys : Keyless::Zeros;
  else if (!only_infinity || masks.score_bias)
    masks.keyless = Keyless::AllKeysWithoutNan;
  return masks;
}

}  // namespace tael
