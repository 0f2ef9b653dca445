#pragma once

#include <span>
#include <string>
#include <string_view>

#include "decision/features/window.h"

// A sequence is a window whose value is a key's latest events, for a model to read as tensors. Like
// a subgraph's, its value is a text, which the record keeps and from which the tensors follow.

namespace tael::decision {

// What a series keeps of an event: each column as a float32, with NaN for a missing value. Throws
// InvalidArgument for an infinite one, which would reach the key's later decisions.
std::string pack_sequence_row(std::span<const Expression> columns, std::span<const Value> event);

// The events are oldest first, and their ages are as of `time`.
std::string sequence_as_text(const Window& window, std::span<const Event> events, int64_t time);

struct SequenceTensors {
  Tensor values;
  Tensor ages;
  Tensor mask;
};

// The newest event is in the last row, and the rows before the oldest are zeros. A missing value
// gives only those. Nothing for a text of another definition.
std::optional<SequenceTensors> sequence_tensors(const Window& window, const Value& value);

// Gives the frame those tensors. The sequence becomes unavailable if its text does not fit.
void expand_sequence(const Window& window, Frame& frame);

}  // namespace tael::decision
