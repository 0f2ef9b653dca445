#pragma once

#include <string_view>

#include "base/version.h"

// A module is a shared library of Tael's own, in the folder lib/tael, that is loaded when it is
// first needed. A program that never reads Parquet, say, then never pays for loading Arrow.
//
// The layer that needs a module declares its interface: a class of virtual functions, with the
// module's name as `kModuleName`. The folder of that name in src/modules implements it. A module
// has its own copy of whatever it links of Tael, so it shares no global variable with its caller.
// It may throw tael::Error.

namespace tael {

// What a module exports.
struct ModuleEntry {
  std::string_view release;
  const void* implementation = nullptr;
};

// Throws Unavailable if the module is absent, cannot be loaded, or is of another release.
const void* open_module(std::string_view name);

// The module stays loaded for good. Safe on any thread.
template <class Interface>
const Interface& load_module() {
  static const void* const implementation = open_module(Interface::kModuleName);
  return *static_cast<const Interface*>(implementation);
}

}  // namespace tael

// Written once in a module, outside any namespace.
#define TAEL_EXPORT_MODULE(Interface, Implementation)                                            \
  extern "C" __attribute__((visibility("default"))) void tael_module(tael::ModuleEntry* entry) { \
    static const Implementation implementation;                                                  \
    *entry = {tael::version(), static_cast<const Interface*>(&implementation)};                  \
  }
