#pragma once

#include <string>
#include <string_view>

#include "text/steps.h"

namespace tael::text {

// A text on its way through the steps.
struct Piece {
  std::u32string_view text;
  bool starts_text = false;  // Nothing came before it, not even what a step has dropped.
};

// Applies a step that neither splits nor finds tokens. The piece may then point into `buffer`,
// which allocates only to grow. False if the step cannot be done, or would give more than `most`
// characters.
bool rewrite(const Step& step, Piece& piece, std::u32string& buffer, size_t most);

}  // namespace tael::text
