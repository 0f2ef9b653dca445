#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/hex.h"

namespace tael::decision {

// The name of one of a decision's keys in Redis. The braces keep them all on one node, as a script
// needs.
inline std::string key_in(std::string_view decision, std::string_view kind,
                          std::string_view digest = {}) {
  return fmt::format("tael:{{{}}}:{}{}", decision, kind, to_hex(digest));
}

}  // namespace tael::decision
