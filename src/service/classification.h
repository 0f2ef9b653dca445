#pragma once

#include <string>
#include <vector>

#include "serving/arena.h"

namespace tael::service {

// Triton's classification extension: the `count` largest values of each row, the largest first,
// as strings of the form value:index or value:index:label.
TensorView top_classes(const TensorView& scores, bool batched, int64_t count,
                       const std::vector<std::string>& labels, serving::Arena& memory);

}  // namespace tael::service
