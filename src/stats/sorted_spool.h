#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace tael {

// Takes any number of values, and gives them back in ascending order. What does not fit its memory
// waits in a nameless file under $TMPDIR, as sorted runs that are then merged.
class SortedSpool {
 public:
  explicit SortedSpool(size_t values_in_memory) : run_length_(values_in_memory) {}
  ~SortedSpool();
  SortedSpool(const SortedSpool&) = delete;
  SortedSpool& operator=(const SortedSpool&) = delete;

  // Not NaN.
  void add(double value);
  int64_t size() const { return size_; }

  // Ends the adding.
  void sort();
  bool empty() const { return heads_.empty(); }
  double least() const { return heads_.top().first; }
  void pop();

 private:
  struct Run {
    std::vector<double> values;
    size_t next = 0;
    int64_t first_on_disk = 0;
    int64_t left_on_disk = 0;
  };
  using Head = std::pair<double, size_t>;  // A run's least value, and the run.

  void spill();
  void offer(size_t run);

  size_t run_length_;
  int64_t size_ = 0;
  std::vector<double> newest_;
  int descriptor_ = -1;
  std::vector<Run> runs_;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
};

}  // namespace tael
