#include "compiler/linear_folding.h"
#include "compiler/passes.h"
#include "compiler/simplify.h"

namespace tael {

void canonicalize(Graph& graph) {
  remove_dead_code(graph);
  fold_constants(graph);
  remove_redundant_nodes(graph);
  fold_into_linears(graph);
  hoist_reshapes_over_products(graph);
  remove_redundant_nodes(graph);
  fold_into_linears(graph);
}

}  // namespace tael
