#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compiler/row_layout.h"
#include "ir/graph.h"

namespace tael {

// Why a row has no result: the id of the first output of the node that rejected it. Where several
// did, the lowest id stands, so that every backend reports the same.
using RowFault = uint32_t;
constexpr RowFault kNoFault = UINT32_MAX;

// Records that `node` rejected this element of this one of its inputs.
void record_fault(const std::optional<RowLayout>& layout, const Node& node, int input,
                  int64_t element, Symbols symbols, std::span<RowFault> faults);

}  // namespace tael
