#pragma once

#include <vector>

#include "import/document/document.h"
#include "import/xgboost/version.h"
#include "ir/graph.h"

namespace tael::xgboost {

// How margins become scores.
enum class Link {
  Identity,
  Sigmoid,
  Exp,
  Softmax,
  BestClass,
  Hinge,
  Sorted,
  Expectiles,
};

struct Objective {
  Link link = Link::Identity;
  std::vector<double> initial_margins;  // One for each output.
};

// Throws Unsupported for an objective that is not known.
Objective read_objective(const Element& learner, const Version& version, int32_t outputs);

ValueId add_link(Graph& graph, ValueId margins, Link link);

}  // namespace tael::xgboost
