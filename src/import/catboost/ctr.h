#pragma once

#include <span>

#include "import/document/document.h"
#include "ops/category.h"

namespace tael::catboost {

// The keys of one entry of ctr_data, with the values for each of the CTRs that are computed from
// it. Leaves the columns to the caller.
CombinationTable read_ctr_table(const Element& data, std::span<const Element> ctrs);

}  // namespace tael::catboost
