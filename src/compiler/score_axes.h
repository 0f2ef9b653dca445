#pragma once

#include <optional>
#include <vector>

#include "compiler/rewriter.h"

// Attention's scores have one number for each row, head, query and key. Exporters merge, split,
// reorder and broadcast those axes freely, so this file follows them back through a graph: it says
// which element of an earlier value belongs to each score.

namespace tael {

enum class ScoreAxis : uint8_t { Row, Head, Query, Key };

// A value, and the axes of the scores that its elements run along, outermost first. It is the same
// all along any other.
struct ScoreOperand {
  struct Axis {
    ScoreAxis role;
    Dim extent;  // In the value.
    Dim start;   // The scores read `count` positions from here on.
    Dim count;

    bool operator==(const Axis&) const = default;
  };

  ValueId value = 0;
  std::vector<Axis> axes;

  bool operator==(const ScoreOperand&) const = default;
};

// An input of the Map or Expand that makes `result`. Empty if it cuts across an axis of the scores.
std::optional<ScoreOperand> broadcast_input(const Graph& graph, const ScoreOperand& result,
                                            ValueId input);

// The same elements, as far back as reshapes, transposes, slices and expansions can be followed.
ScoreOperand behind_moves(Rewriter& rewriter, ScoreOperand operand);

// As [rows, heads, queries, keys], with 1 for each axis that it does not run along.
ValueId add_in_score_order(Rewriter& rewriter, const ScoreOperand& operand);

}  // namespace tael
