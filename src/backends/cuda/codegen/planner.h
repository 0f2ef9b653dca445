#pragma once

#include <vector>

#include "backends/cuda/codegen/launch.h"
#include "backends/cuda/codegen/schedule.h"

// This folder turns a graph into CUDA source and a list of launches, and needs no GPU to do so. The
// graph is cut into segments that the GPU can run. Which kernel is best depends on the size of a
// call, so a segment's plan has a routine for each bucket of sizes.

namespace tael::cuda {

// How to run every chunk of a call up to some size.
struct Plan {
  std::vector<int64_t> capacity;  // The symbols of the largest chunk.
  bool chunks_are_full = false;   // More rows would mean more chunks, not larger ones.
  Storage storage;
  int64_t arena_bytes = 0;        // 0 if no routine uses it.
  std::vector<Routine> routines;  // By bucket. The last also takes any above it.
};

// Makes plans for one segment. Safe to share among threads.
class Planner {
 public:
  Planner(Segment segment, const Target& target);
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  const Segment& segment() const { return segment_; }
  bool may_reject() const { return step_by_step_.may_reject(); }

  // A plan for calls with these symbols, which also keeps what room it can of an earlier one.
  Plan plan(Symbols symbols, Symbols earlier_capacity = {}) const;

  // To show and to take weights from, not to run: it has no arena.
  Routine routine_for_one_row() const;

  // Empty if the segment is too large to be a resident kernel, or to be quicker as one.
  std::optional<Routine> resident_routine() const;

  std::vector<Question> questions(Symbols symbols) const;

  // Whether a plan with this capacity has room for a chunk with these symbols. Allocates nothing.
  bool fits(Symbols chunk, Symbols capacity) const;

  // Calls are bucketed by their packed tokens, or else by the product of their symbols.
  int bucket_of(Symbols symbols) const;

 private:
  std::vector<int64_t> typical_symbols(int bucket, Symbols capacity) const;
  int64_t most_chunk_rows(std::vector<int64_t> symbols) const;
  // Room for nothing, with which a routine can be shown or estimated but not run.
  Storage empty_storage() const;
  Routine best_routine(const Storage& storage, Symbols symbols) const;

  Segment segment_;
  Target target_;
  Schedule step_by_step_;
  Schedule whole_model_;
  int64_t chunk_bytes_;
  std::vector<int64_t> bucket_sizes_;  // The most that each takes.
  Dims extents_;                       // The distinct ones that are not constant, over all values.
};

}  // namespace tael::cuda
