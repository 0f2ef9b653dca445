#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael::cpu {

enum class Feature : uint8_t {
  Avx2,      // With FMA and BMI2.
  Avx512,    // F, BW, DQ and VL.
  Vbmi,      // AVX-512's permutations of bytes.
  Vnni,      // AVX-512's dot products of bytes.
  Bfloat16,  // AVX-512's dot products of BF16.
  Amx,       // Products of tiles, of bytes and of BF16.
};

// An instruction set: the features that kernels may use. With none, they are plain C++ on x86, and
// use NEON on Arm.
class Isa {
 public:
  constexpr Isa() = default;
  constexpr Isa(std::initializer_list<Feature> features) {
    for (const Feature feature : features) add(feature);
  }

  constexpr void add(Feature feature) { bits_ |= bit_of(feature); }
  constexpr bool has(Feature feature) const { return (bits_ & bit_of(feature)) != 0; }

  // The features that both have.
  constexpr Isa operator&(Isa other) const {
    other.bits_ &= bits_;
    return other;
  }
  constexpr bool operator==(const Isa&) const = default;

 private:
  static constexpr uint32_t bit_of(Feature feature) { return 1U << static_cast<int>(feature); }

  uint32_t bits_ = 0;
};

// By its vectors: "AVX-512", "AVX2", "NEON" or "scalar".
std::string_view isa_name(Isa isa);

// Its maker's name for this processor, and the numbers of its model.
std::string processor_name();

// The features that this processor has, and that the system lets us use.
Isa processor_isa();

// A level is what TAEL_ISA names: "scalar", "avx2", "avx512" with whichever of its extensions the
// processor has, or "amx". Empty if the processor does not reach the level.
std::optional<Isa> isa_of_level(std::string_view level);

// The levels that this processor reaches, ascending.
std::vector<Isa> supported_isas();

// The processor's, capped by the environment's TAEL_ISA. Throws for a value that it does not know.
Isa default_isa();

}  // namespace tael::cpu
