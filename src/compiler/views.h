#pragma once

#include <optional>
#include <vector>

#include "compiler/rewriter.h"

namespace tael {

// What a chain of reshapes, transposes and slices reads from the value at its head.
struct View {
  struct Axis {
    Dim extent;
    Dim stride;

    bool operator==(const Axis&) const = default;
  };

  ValueId source = 0;
  Dim offset;
  std::vector<Axis>
      axes;  // Outermost first, and as few as can be: none of extent 1, no two that could merge.

  // Whether it steps through its source as `expected` does, however that is split into axes.
  bool walks(std::vector<Axis> expected) const;
};

using AxisGroup = std::vector<View::Axis>;

// The same walk, with the axes merged and split into a group for each of `dims`. Empty if those cut
// across them.
std::optional<std::vector<AxisGroup>> regrouped(const std::vector<AxisGroup>& groups,
                                                const Dims& dims);

View trace_view(Rewriter& rewriter, ValueId value);

// The view with the axes of `dims`, its value's shape, put in this order. Empty if they cut across
// its own.
std::optional<View> transposed(const View& view, const Dims& dims,
                               const std::vector<int64_t>& order);

// Rewriter rules.

// A chain that ends with the elements in their first order is a reshape.
std::optional<ValueId> skip_round_trip(Rewriter& rewriter, const Node& node);

// Moves a reordering of a Linear's rows to after it, where it may cancel with another.
std::optional<ValueId> multiply_before_reordering(Rewriter& rewriter, const Node& node);

// A Map broadcasts by itself, so it reads past an Expand, and does less work.
std::optional<ValueId> map_before_expanding(Rewriter& rewriter, const Node& node);

// A sum over copies of a constant, such as the count of a mask of ones, is the same in every row.
std::optional<ValueId> reduce_before_expanding(Rewriter& rewriter, const Node& node);

}  // namespace tael
