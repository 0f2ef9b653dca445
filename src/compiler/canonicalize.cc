#include "compiler/attention_heads.h"
#include "compiler/attention_pattern.h"
#include "compiler/axis_order.h"
#include "compiler/linear_folding.h"
#include "compiler/masked_tokens.h"
#include "compiler/passes.h"
#include "compiler/quantized_products.h"
#include "compiler/receptive_fields.h"
#include "compiler/rows_first.h"
#include "compiler/simplify.h"
#include "compiler/slice_hoisting.h"
#include "compiler/views.h"
#include "compiler/windows.h"

namespace tael {
namespace {

void tidy(Graph& graph) {
  fold_constants(graph);
  remove_redundant_nodes(graph);
}

std::optional<ValueId> apply_rules(Rewriter& rewriter, const Node& node) {
  for (const auto rule :
       {transpose_for_joined_slices, map_before_expanding, reduce_before_expanding,
        multiply_before_reordering, multiply_columns_as_rows, skip_round_trip, pick_within_rows,
        keep_rows_first, recognise_attention}) {
    if (const auto replacement = rule(rewriter, node)) return replacement;
  }
  return std::nullopt;
}

}  // namespace

void canonicalize(Graph& graph) {
  remove_dead_code(graph);
  tidy(graph);
  // Each round uncovers work for the next: a bias behind a reshape, a transpose behind attention.
  for (int round = 0; round < 2; ++round) {
    fold_into_linears(graph);
    hoist_reshapes_over_products(graph);
    Rewriter::apply(
        graph, [](Rewriter& rewriter, const Node& node) { return apply_rules(rewriter, node); });
    tidy(graph);
    if (round > 0) continue;
    choose_axis_orders(graph);
    tidy(graph);
  }
  Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node) {
    return reverse_rotated_halves(rewriter, node);
  });
  zero_masked_tokens(graph);
  hoist_slices(graph);
  Rewriter::apply(
      graph, [](Rewriter& rewriter, const Node& node) { return simplify_unfold(rewriter, node); });
  compute_only_receptive_fields(graph);
  Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node) {
    return multiply_as_integers(rewriter, node);
  });
  tidy(graph);
}

}  // namespace tael
