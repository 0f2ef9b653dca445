#include "telemetry/nvtx.h"

#include "base/shared_library.h"

namespace tael {
namespace {

struct Nvtx {
  SharedLibrary library{"libnvtx3interop.so.1", "libnvToolsExt.so.1"};
  int (*push)(const char*) = library.find<int(const char*)>("nvtxRangePushA");
  int (*pop)() = library.find<int()>("nvtxRangePop");
  bool present = push != nullptr && pop != nullptr;
};

const Nvtx& nvtx() {
  static const Nvtx instance;
  return instance;
}

}  // namespace

NvtxRange::NvtxRange(const char* name) {
  if (nvtx().present) nvtx().push(name);
}

NvtxRange::~NvtxRange() {
  if (nvtx().present) nvtx().pop();
}

}  // namespace tael
