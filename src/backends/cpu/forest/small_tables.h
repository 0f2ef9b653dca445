#pragma once

#include "backends/cpu/forest/crown.h"
#include "backends/cpu/isa.h"

namespace tael::cpu::forest {

// The most leaves of a tree whose values are looked up in registers.
template <class T>
constexpr int kSmallTable = 512 / sizeof(T);

// Tree i's values start at values[first_exit[i]], and kSmallTable of them can be read.
template <class T>
struct SmallTables {
  const T* values;
  const int32_t* first_exit;
  const Exit* exits;  // At [tree * kBlockRows + row].
  int tree_count;
};

// Adds each tree's leaf, in order, to sums[row * stride].
template <class T>
using SmallTableAdder = void (*)(const SmallTables<T>& tables, int rows, T* sums, int64_t stride);

// Null for an instruction set that is no quicker at this than plain loads.
template <class T>
SmallTableAdder<T> small_table_adder(Isa isa);

}  // namespace tael::cpu::forest
