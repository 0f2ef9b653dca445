#pragma once

#include <string_view>

#include "ir/graph.h"

// A Treelite checkpoint is what Model.serialize() writes, and how the forests of scikit-learn and
// cuML reach Triton's FIL backend. It is Treelite's own structures, one after another.
// checkpoint.h reads those of every version into one form, and treelite.cc gives that its meaning.

namespace tael {

bool is_treelite(std::string_view bytes);

// Reads a checkpoint of Treelite 2, 3 or 4. The input and the sums have the type of its thresholds.
Graph import_treelite(std::string_view bytes);

}  // namespace tael
