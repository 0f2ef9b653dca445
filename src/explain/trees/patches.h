#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "explain/trees/background.h"

namespace tael::tree_shap {

// Neighbouring leaves that together depend on few conditions.
struct Patch {
  size_t first_path = 0;
  size_t path_count = 0;
  std::vector<int32_t> conditions;  // At most kMostSteps. None for a path that lists no steps.
};

// Covers all the paths, in order.
std::vector<Patch> cut_into_patches(const PathList& paths);

// The Shapley values of patches, worked out beforehand for every answer to their conditions.
class PatchTables {
 public:
  // Successive patches add to different copies of the sums, so that none waits for the last.
  static constexpr int32_t kBanks = 4;

  static int64_t bytes_for(const Patch& patch, DType dtype);

  PatchTables() = default;
  // The tables hold F32 or F64. A bank has a sum for each output and player.
  PatchTables(std::span<const Patch> patches, const PathList& paths, const Background& background,
              DType dtype, int32_t outputs, int32_t players);

  // The sums that add_values needs: the banks, and then some that mean nothing.
  int64_t sum_count() const { return kBanks * bank_size_ + kMostSteps; }

  void add_values(const uint8_t* truths, double* sums) const;

 private:
  // The patches with one number of conditions, n. Each has a table of 2^n entries of n values.
  struct Shelf {
    std::vector<int32_t> conditions;
    std::vector<int32_t> targets;  // The sum that each value of an entry is added to.
    Buffer tables;
  };

  template <class T, size_t kWidth = 1>
  void add_shelves(const uint8_t* truths, double* sums) const;

  std::array<Shelf, kMostSteps + 1> shelves_;
  DType dtype_ = DType::F64;
  int64_t bank_size_ = 0;
};

}  // namespace tael::tree_shap
