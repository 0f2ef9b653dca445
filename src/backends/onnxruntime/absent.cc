#include "backends/onnxruntime/program.h"

namespace tael {

std::unique_ptr<Program> make_onnxruntime_program(const Graph& /*graph*/) {
  fail(ErrorCode::Unavailable,
       "this build has no ONNX Runtime: install its C library and headers, and build Tael again "
       "(see docs/reference/onnx.md)");
}

}  // namespace tael
