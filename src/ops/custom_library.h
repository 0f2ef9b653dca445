#pragma once

#include <string>
#include <string_view>

#include "tael/custom_op.h"

// The operators that shared libraries have added to this process. Safe from any thread.

namespace tael {

// Runs the library's code, so the path must come from the user and never from a model file.
// None is ever unloaded. Loading one again does nothing, or throws if its file has changed.
void load_op_library(const std::string& path);

// "com.example.Annuity".
std::string full_name(const TaelOp& op);

// Null if no library has an operator of this full name. Takes no lock and allocates nothing.
const TaelOp* find_custom_op(std::string_view name);

}  // namespace tael
