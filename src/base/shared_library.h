#pragma once

#include <initializer_list>

#include <dlfcn.h>

namespace tael {

// A library that may be absent. It stays loaded for good.
class SharedLibrary {
 public:
  // Takes the first of these that loads.
  SharedLibrary(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (handle_ == nullptr) handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
  }

  // Null if the library or the function is absent.
  template <class Function>
  Function* find(const char* name) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(handle_, name));
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace tael
