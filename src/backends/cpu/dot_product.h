#pragma once

#include "backends/cpu/narrow_panel.h"

// Narrow products on the instructions that x86 has for them: AVX-512's dot products, and AMX.

namespace tael::cpu {

// The rows are of unsigned bytes, each a level plus 128. Both give the same bits.
void multiply_bytes_vnni(const NarrowPanel& panel);
void multiply_bytes_amx(const NarrowPanel& panel);

struct BfloatOps {
  std::string_view name;  // Each sums in an order of its own, so this names a kind of device.
  bool reads_windows;
  // Writes the nearest BF16 values, and then zeros up to a multiple of 32.
  void (*round)(const float* x, int64_t count, std::byte* rounded);
  void (*multiply)(const NarrowPanel& panel);
};

// Null without instructions for BF16.
const BfloatOps* bfloat_ops(Isa isa);

}  // namespace tael::cpu
