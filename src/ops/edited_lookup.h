#pragma once

#include <string>

#include "ops/op.h"

namespace tael {

// A change to UTF-8 text. Characters are Unicode's code points.
struct TextEdit {
  // Engine files store these numbers.
  enum class Kind : uint8_t { Uppercase, Lowercase, Trim, Substring };

  Kind kind = Kind::Trim;  // Trim drops the spaces and control characters at both ends.
  int64_t start = 0;       // Of a substring, from 0.
  int64_t length = 0;

  void apply(std::string& text) const;
  bool operator==(const TextEdit&) const = default;
};

// EditedLookup(x String, keys [n]): as a Lookup that requires nothing, of each element after the
// "edits". Each edit is three numbers: its kind, its start and its length.
extern const OpDef kEditedLookup;
ValueId add_edited_lookup(Graph& graph, ValueId x, ValueId keys, std::span<const TextEdit> edits);

}  // namespace tael
