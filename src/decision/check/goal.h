#pragma once

#include "decision/rules/term.h"

namespace tael::decision {

// What a term must come to.
struct Goal {
  enum class Wanted : uint8_t { True, False, Present, Missing };

  const Term* term = nullptr;
  Wanted wanted = Wanted::True;
};

}  // namespace tael::decision
