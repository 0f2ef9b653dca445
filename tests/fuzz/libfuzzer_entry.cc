#include <cstdint>

#include "fuzz/targets.h"
#include "tael/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    tael::test::TAEL_FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  } catch (const tael::Error& error) {
    tael::test::insist(error.code() != tael::ErrorCode::Internal, error.what());
  }
  return 0;
}
