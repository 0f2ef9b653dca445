#pragma once

#include <cstdint>

// AMX's instructions. GCC 12's intrinsics are macros that take no template argument for a tile's
// number, and that do not tell the compiler which memory they touch.

namespace tael::cpu::amx {

// While one lives, this thread has eight tiles of 16 lines of 64 bytes. They are given back at its
// end, or the system would save them at every switch of threads.
class Tiles {
 public:
  Tiles() {
    struct alignas(64) Configuration {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t lines[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Configuration kConfiguration;
    asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
  }
  ~Tiles() { asm volatile("tilerelease"); }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
};

template <int kTile>
void clear() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

// The stride is in bytes.
template <int kTile>
void load(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
void store(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

// The rows are unsigned, and the weights signed.
template <int kSums, int kRows, int kWeights>
void add_byte_product() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
}

template <int kSums, int kRows, int kWeights>
void add_bfloat_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
}

}  // namespace tael::cpu::amx
