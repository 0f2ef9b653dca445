#pragma once

#include <vector>

#include "import/document/document.h"
#include "ir/graph.h"

namespace tael::catboost {

// A model's features, which are of two kinds that each count for themselves.
struct Features {
  struct Kind {
    std::vector<Element> entries;  // Of features_info, one for each column of `input`.
    ValueId input = -1;

    // The column of the feature that this feature_index stands for.
    int32_t column_of(const Element& index) const;
  };
  Kind numbers;
  Kind categories;
};

Features add_inputs(Graph& graph, const Element& features_info);

// Whether a missing value of this number passes every test, rather than none.
bool missing_is_largest(const Element& number_entry);

}  // namespace tael::catboost
