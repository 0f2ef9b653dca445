#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/codegen/segments.h"

namespace tael::cuda {

// Where the inputs of a resident kernel lie in its shared memory, and so in its mailbox: see
// kernels/protocol.h.
//
// Every input of a model of rows is polled. In a model with no rows, those after the first are
// kept: for a stream they are the state and the early work, which are known before the tick is.
struct MailboxLayout {
  std::vector<int64_t> offsets;  // By input, in bytes.
  int64_t polled_words = 0;
  int64_t first_kept_byte = 0;
  int64_t kept_bytes = 0;
};

// Empty if the segment has no inputs, or if they are too large. Its only symbol must be the batch.
std::optional<MailboxLayout> lay_out_mailbox(const Segment& segment);

}  // namespace tael::cuda
