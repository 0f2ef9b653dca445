#include "base/module.h"

#include <array>
#include <climits>
#include <filesystem>

#include <dlfcn.h>
#include <link.h>

#include "base/error.h"

namespace tael {
namespace {

// The folder of the program, library or Python extension that holds this code.
std::filesystem::path own_folder() {
  Dl_info unused{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &unused, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  std::array<char, PATH_MAX> origin{};
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  if (is_library && dlinfo(object, RTLD_DI_ORIGIN, origin.data()) == 0) return origin.data();
  std::error_code unreadable;
  return std::filesystem::read_symlink("/proc/self/exe", unreadable).parent_path();
}

}  // namespace

const void* open_module(std::string_view name) {
  const std::filesystem::path folder = own_folder();
  // As seen from bin or lib, from the Python package, and from lib/x86_64-linux-gnu.
  for (const char* place : {"../lib/tael", "lib/tael", "../../lib/tael"}) {
    const std::filesystem::path path = folder / place / fmt::format("{}.so", name);
    if (std::error_code unreadable; !std::filesystem::exists(path, unreadable)) continue;
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    void* describe = library == nullptr ? nullptr : dlsym(library, "tael_module");
    if (describe == nullptr)
      fail(ErrorCode::Unavailable, "cannot load Tael's module {}: {}", name, dlerror());
    ModuleEntry entry;
    reinterpret_cast<void (*)(ModuleEntry*)>(describe)(&entry);
    if (entry.release == version()) return entry.implementation;
    fail(ErrorCode::Unavailable,
         "the module {} is of Tael {}, and this is {}; after an upgrade, start the program again",
         path.string(), entry.release, version());
  }
  fail(
      ErrorCode::Unavailable,
      "Tael's module {0}.so is not in a folder lib/tael near {1}; install Tael whole, or copy that "
      "folder too",
      name, folder.string());
}

}  // namespace tael
