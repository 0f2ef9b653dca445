#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ops/attention.h"

// The inner loops of attention. Each lane of a vector holds one query, and keys and values are
// broadcast one number at a time. So a softmax never sums across lanes, keys and values are read as
// they lie, and a head of 4 columns fills the vectors as well as one of 64.

namespace tael::cpu {

constexpr int64_t kMostBlockQueries = 32;

// Some of a row's keys for one head, in order.
struct KeyList {
  int64_t count = 0;
  AttentionCall::Lines keys;
  AttentionCall::Lines values;
  const int32_t* positions = nullptr;
  const float* biases = nullptr;
  // Null if a query skips the keys outside its band.
  const float* outside_biases = nullptr;
};

// A few neighbouring queries of one head.
struct QueryBlock {
  int64_t count = 0;
  AttentionCall::Lines queries;
  int32_t positions[kMostBlockQueries] = {};          // For the band. Spare lanes repeat the last.
  const float* score_biases[kMostBlockQueries] = {};  // The line of each, or null.

  // The keys that any of them attends to.
  int64_t first_key = 0;
  int64_t end_key = 0;

  uint32_t wanted = 0;  // A bit for each query whose result is to be written.
  float* results = nullptr;
};

struct AttentionLoops {
  int64_t block_queries;
  // `scratch` has kMostBlockQueries floats for each key, and twice as many for each of a head's
  // columns.
  void (*attend)(const AttentionShape& shape, int64_t run_length, const KeyList& list,
                 const QueryBlock& block, float* scratch);
};

const AttentionLoops& attention_loops(Isa isa);

}  // namespace tael::cpu
