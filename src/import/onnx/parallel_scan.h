#pragma once

#include <optional>

#include "import/onnx/layer.h"

namespace tael::onnx {

// A Scan that changes nothing that it carries has turns that are independent, as in skl2onnx's
// distances to each training row. Gives the scanned outputs of all the turns at once, along a last
// axis, if the body only maps, reduces and reshapes. `scanned` has the turns along its last axis.
std::optional<Operands> scan_in_parallel(const Layer& scan, const Operands& carried,
                                         const Operands& scanned);

}  // namespace tael::onnx
