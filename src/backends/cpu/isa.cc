#include "backends/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace tael::cpu {

namespace {

struct IsaLevel {
  std::string_view name;
  Isa needed;
  Isa allowed;
};

constexpr IsaLevel kIsaLevels[] = {
    {"scalar", {}, {}},
    {"avx2", {Feature::Avx2}, {Feature::Avx2}},
    {"avx512",
     {Feature::Avx512},
     {Feature::Avx2, Feature::Avx512, Feature::Vbmi, Feature::Vnni, Feature::Bfloat16}},
    {"amx",
     {Feature::Amx},
     {Feature::Avx2, Feature::Avx512, Feature::Vbmi, Feature::Vnni, Feature::Bfloat16,
      Feature::Amx}},
};

const IsaLevel& find_level(std::string_view name) {
  const auto* level = std::ranges::find(kIsaLevels, name, &IsaLevel::name);
  if (level == std::end(kIsaLevels))
    fail(ErrorCode::InvalidArgument, "TAEL_ISA is '{}': use amx, avx512, avx2 or scalar", name);
  return *level;
}

// Highway's own test is in its shared library, which spends milliseconds timing a clock as it
// loads.
Isa detect_features() {
  Isa isa;
#ifdef __x86_64__
  // Every processor with these also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
    return isa;
  isa.add(Feature::Avx2);
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
    return isa;
  isa.add(Feature::Avx512);
  if (__builtin_cpu_supports("avx512vbmi")) isa.add(Feature::Vbmi);
  if (__builtin_cpu_supports("avx512vnni")) isa.add(Feature::Vnni);
  if (__builtin_cpu_supports("avx512bf16")) isa.add(Feature::Bfloat16);
  if (!isa.has(Feature::Vnni) || !isa.has(Feature::Bfloat16)) return isa;

  // Linux lets a process use the tiles once it has asked.
  constexpr unsigned kAmxBits = 1 << 22 | 1 << 24 | 1 << 25;  // BF16, tiles and INT8.
  constexpr int kTileState = 18;
  unsigned words[4] = {};
  __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]);
  if ((words[3] & kAmxBits) == kAmxBits &&
      syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileState) == 0)
    isa.add(Feature::Amx);
#endif
  return isa;
}

}  // namespace

std::string_view isa_name([[maybe_unused]] Isa isa) {
#ifdef __aarch64__
  return "NEON";
#else
  return isa.has(Feature::Avx512) ? "AVX-512" : isa.has(Feature::Avx2) ? "AVX2" : "scalar";
#endif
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

Isa processor_isa() {
  static const Isa isa = detect_features();
  return isa;
}

std::optional<Isa> isa_of_level(std::string_view level) {
  const auto& [name, needed, allowed] = find_level(level);
  if ((processor_isa() & needed) != needed) return std::nullopt;
  return processor_isa() & allowed;
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  for (const IsaLevel& level : kIsaLevels) {
    if (const std::optional<Isa> isa = isa_of_level(level.name)) isas.push_back(*isa);
  }
  return isas;
}

Isa default_isa() {
  const char* cap = std::getenv("TAEL_ISA");
  if (cap == nullptr || *cap == '\0') return processor_isa();
  return processor_isa() & find_level(cap).allowed;
}

}  // namespace tael::cpu
