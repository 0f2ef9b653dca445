#pragma once

#include <cstdint>

#include "ir/graph.h"

// Embedding tables under a memory budget: see kernels/table_cache.cuh.

namespace tael::cuda {

// Marks the look-ups in those tables that do not fit whole in `bytes` of the GPU's memory. Each
// table has an equal share, and what a small one leaves goes to the others.
void budget_tables(Graph& graph, int64_t bytes);

// How a table that budget_tables marked is laid out.
struct TableLayout {
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t slots = 0;       // On the device.
  int64_t shard_rows = 0;  // In each allocation of pinned memory.
};
TableLayout table_layout(const Graph& graph, ValueId table);

}  // namespace tael::cuda
