#include "backends/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tael::cpu {

std::string_view isa_name(Isa isa) {
  return isa == Isa::Avx512 ? "AVX-512" : isa == Isa::Avx2 ? "AVX2" : "scalar";
}

std::string processor_name() {
#ifdef __x86_64__
  // Asked once, as a hypervisor takes long to answer.
  static const std::string name = [] {
    unsigned words[13] = {};
    for (unsigned part = 0; part < 3; ++part) {
      unsigned* four = &words[size_t{4} * part];
      __get_cpuid(0x80000002 + part, &four[0], &four[1], &four[2], &four[3]);
    }
    std::string brand(reinterpret_cast<const char*>(words));
    brand.erase(brand.find_last_not_of(' ') + 1).erase(0, brand.find_first_not_of(' '));
    __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
    return fmt::format("{}, model {:x}", brand, words[0] >> 4);
  }();
  return name;
#else
  return "cpu";
#endif
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas{Isa::Scalar};
#ifdef __x86_64__
  // Highway's own test is in its shared library, which spends milliseconds timing a clock as it
  // loads. Every processor with these also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
    return isas;
  isas.push_back(Isa::Avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    isas.push_back(Isa::Avx512);
#endif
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
