#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/function_ref.h"
#include "engine/backend.h"

// Where a call's time goes. A backend that finds a Profile in a Call times each step, and reports
// it with the Work that the step could not have avoided. It can also measure its device's Peaks.
// Work at those rates is the step's floor, and the time over the floor is what a better kernel
// could gain.

namespace tael {

// The kinds of arithmetic that a device does at different rates.
enum class Arithmetic : uint8_t { Float32, Half, Int8 };

class ByArithmetic {
 public:
  double& operator[](Arithmetic kind) { return values_[static_cast<size_t>(kind)]; }
  double operator[](Arithmetic kind) const { return values_[static_cast<size_t>(kind)]; }

 private:
  std::array<double, 3> values_{};
};
constexpr Arithmetic kArithmetics[] = {Arithmetic::Float32, Arithmetic::Half, Arithmetic::Int8};

struct Work {
  ByArithmetic operations;  // A multiply-add is two.
  double value_bytes = 0;   // Of inputs and outputs.
  double weight_bytes = 0;
  double bus_bytes = 0;  // Between the host and a GPU.

  Work& operator+=(const Work& other);
  double all_operations() const;
};

// The least that a node does: its products in full, one operation for each element of any other
// arithmetic, and each operand read once. Of a table it counts the rows that are looked up.
Work work_of(const Graph& graph, const Node& node, Symbols symbols);

// The best that a device does in a second. For a CPU, that is one thread.
struct Peaks {
  ByArithmetic operations;
  std::map<int64_t, double> read_bytes;  // By the size of what is read again and again.
  double bus_bytes = 0;
  double least_seconds = 0;  // The time of a step that does nothing.
};

struct StepTimes {
  StepInfo step;
  std::vector<double> seconds;  // For each call that ran the step.
  Work work;                    // Of all those calls together.
  int64_t runs = 0;             // A call that is cut into tiles runs each step several times.
};

// One thread at a time.
class Profile {
 public:
  void begin_call() { ++call_; }

  // `key` is any address that stands for the step. `describe` is called when the key is new.
  void add(const void* key, FunctionRef<StepInfo()> describe, double seconds, const Work& work);

  // In the order in which they first ran.
  const std::vector<StepTimes>& steps() const { return steps_; }

 private:
  struct Entry {
    size_t index;
    int64_t last_call = -1;
  };

  std::map<const void*, Entry> entries_;
  std::vector<StepTimes> steps_;
  int64_t call_ = 0;
};

}  // namespace tael
