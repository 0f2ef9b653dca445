#pragma once

#include <cstdint>

// A row is first turned into codes: one byte for each *column*, which depends on one feature alone.
// Nothing is lost, and every kind of split becomes the same test of one byte. So the kernels know
// nothing of float types, missing values or categories.
namespace tael::cpu::forest {

using Code = int8_t;
constexpr Code kLowestCode = -128;
constexpr Code kHighestCode = 127;

// One row's codes are at [column], and a block's at [column * kBlockRows + row].
constexpr int kBlockRows = 64;

// A split, which sends a row right if (its code in `column` & mask) > limit. The default never
// does.
struct Test {
  uint32_t column = 0;
  Code mask = -1;
  Code limit = kHighestCode;
  bool swapped = false;  // "Right" is the split's left child.
};

}  // namespace tael::cpu::forest
