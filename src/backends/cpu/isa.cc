#include "backends/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include <hwy/targets.h>

#include "base/error.h"

namespace tael::cpu {

std::string_view isa_name(Isa isa) {
  return isa == Isa::Avx512 ? "AVX-512" : isa == Isa::Avx2 ? "AVX2" : "scalar";
}

std::vector<Isa> supported_isas() {
  static const int64_t targets = hwy::SupportedTargets();
  std::vector<Isa> isas{Isa::Scalar};
  if ((targets & HWY_AVX2) != 0) isas.push_back(Isa::Avx2);
  if ((targets & HWY_AVX3) != 0) isas.push_back(Isa::Avx512);
  return isas;
}

Isa default_isa() {
  const Isa best = supported_isas().back();
  const char* variable = std::getenv("TAEL_ISA");
  const std::string_view cap = variable == nullptr ? "" : variable;
  if (cap.empty() || cap == "avx512") return best;
  if (cap == "avx2") return std::min(best, Isa::Avx2);
  if (cap == "scalar") return Isa::Scalar;
  fail(ErrorCode::InvalidArgument, "TAEL_ISA is '{}': use avx512, avx2 or scalar", cap);
}

}  // namespace tael::cpu
