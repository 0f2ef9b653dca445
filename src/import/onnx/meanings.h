#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ops/terms.h"

namespace tael::onnx {

// A sequence of tensors, or an optional with none or one. Its length is known at import.
struct Sequence {
  std::vector<ValueId> items;
  // The one item is all that a loop collected, already joined along its first axis.
  bool prejoined = false;
};

// Texts on their way to a TfIdfVectorizer. Their words have no fixed number, so they are never a
// tensor: the steps that would make them are noted here, and become part of the count.
struct PendingWords {
  ValueId texts = 0;
  WordRule rule;  // It has no patterns until a Tokenizer is met.
};

// What is not a tensor is passed between layers as an empty constant that stands in for it.
using StandIn = std::variant<Sequence, PendingWords>;

// The elements that a mask selects: see selections.h.
struct Selection {
  ValueId mask = 0;       // Bool [candidates].
  ValueId positions = 0;  // I64 [count]: where it is true. No node makes this value.
  int symbol = 0;         // The count.
};

// What a NonZero gave: the coordinates in `dims` of a selection of whole blocks of trailing axes.
struct SelectedBlocks {
  size_t selection = 0;
  Dims dims;
};

// What layers know about their results, beyond the types.
struct Meanings {
  std::map<ValueId, ValueId> margins;  // From a link function's result to its argument.
  std::vector<std::string> classes;    // Of the last classifier.
  int second_class_column = 1;  // Of its two scores, the one that grows with the second class.
  std::map<ValueId, StandIn> stand_ins;
  std::vector<Selection> selections;
  std::map<ValueId, SelectedBlocks> coordinates;

  // From quantised integers to the same numbers as they were computed, in F32. Reading those saves
  // two casts, and lets a NaN through.
  std::map<ValueId, ValueId> levels;
};

}  // namespace tael::onnx
