#pragma once

#include <dlfcn.h>

#include "base/error.h"

namespace tael::cuda {

// The name that a function has in its library, which a header may have renamed with a macro.
#define TAEL_LINKED_NAME(function) TAEL_QUOTE(function)
#define TAEL_QUOTE(text) #text

// Throws Unavailable if the library, which `what` names, lacks the function.
template <class Function>
void bind_function(void* library, std::string_view what, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  if (function == nullptr)
    fail(ErrorCode::Unavailable, "{} lacks {}; install that of CUDA 12.4 or later", what, name);
}

}  // namespace tael::cuda
