#include "engine/row_fault.h"

#include <algorithm>

namespace tael {

void record_fault(const std::optional<RowLayout>& layout, const Node& node, int input,
                  int64_t element, Symbols symbols, std::span<RowFault> faults) {
  // An element that all rows share fails them all.
  if (layout && layout->strides[node.inputs[input]]) {
    const int64_t stride = layout->strides[node.inputs[input]]->evaluate(symbols);
    faults = faults.subspan(element / stride % symbols[kBatchSymbol], 1);
  }
  for (RowFault& fault : faults) fault = std::min(fault, static_cast<RowFault>(node.outputs[0]));
}

}  // namespace tael
