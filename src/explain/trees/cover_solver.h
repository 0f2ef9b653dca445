#pragma once

#include <array>
#include <vector>

#include "explain/trees/background.h"

namespace tael::tree_shap {

// Solves paths against the trees' covers, eight at a time in the lanes of a vector.
//
// With gain = (1 if the row meets a demand, else 0) - share, a player's value is its gain times the
// integral over t from 0 to 1 of the product of the other players' share + t * gain. The integral
// is taken in blocks of four points, each of which gives a *term* for each demand. Recorded
// decisions are replayed to the last bit, so every sum must take its terms in the order of the
// paths and their blocks. The terms of a *chunk* of paths are therefore all computed first, and
// then added in that order, to several sums side by side.
class CoverSolver final : public PathSolver {
 public:
  CoverSolver(const PathList& paths, int32_t players);

  PathScratch make_scratch() const override;
  void add_values(const uint8_t* truths, PathScratch& scratch, double* sums) const override;

 private:
  static constexpr int kLanes = 8;
  static constexpr int kBlockPoints = 4;  // They integrate a path of twice as many demands exactly.
  static constexpr int kSumsAtOnce = 4;

  // Gauss-Legendre on [0, 1].
  struct Quadrature {
    std::vector<double> points;
    std::vector<double> weights;

    explicit Quadrature(int32_t count);
  };

  // Paths with one number of blocks. A narrower one is filled up with demands that have no gain.
  struct Batch {
    std::array<double, kLanes> values{};
    int32_t width = 0;
    int32_t blocks = 0;
  };
  // One demand of each path in a batch.
  struct Demands {
    std::array<double, kLanes> shares{1, 1, 1, 1, 1, 1, 1, 1};
    std::array<int32_t, kLanes> conditions{};
    // Each has a bit for each lane.
    uint32_t negated = 0;
    uint32_t fillers = (1 << kLanes) - 1;
  };
  // Each step adds the terms of one demand to each of the sums.
  struct Run {
    std::array<int32_t, kSumsAtOnce> sums{};
    int32_t steps = 0;
  };
  struct Chunk {
    int32_t batches = 0;
    int32_t runs = 0;
    int32_t blocks = 0;  // The most of any batch. Each demand has so many terms, if need be zeros.
  };

  void add_chunk(const PathList& paths, std::vector<size_t> members, int32_t players);
  void add_runs(std::vector<std::pair<int32_t, std::vector<uint32_t>>> places_by_sum);

  // The loops, which are compiled for each instruction set.
  struct Loops;

  std::vector<Quadrature> quadratures_;  // By the number of blocks, from 1.
  size_t most_terms_ = 0;                // Of a chunk.
  int32_t widest_;

  // Each list is in the order in which it is read.
  std::vector<Chunk> chunks_;
  std::vector<Batch> batches_;
  std::vector<Demands> demands_;
  std::vector<Run> runs_;
  std::vector<std::array<uint32_t, kSumsAtOnce>> places_;  // Of each step's first terms.
};

}  // namespace tael::tree_shap
