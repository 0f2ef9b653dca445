#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/backend.h"

// What code generation hands to the runtime. Nothing in this folder needs a GPU or a toolkit.

namespace tael::cuda {

// The GPU to generate for.
struct Target {
  int architecture = 0;  // 90 for sm_90.
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that one block may have.
  // In blocks that each fill a multiprocessor. Finding it out takes a kernel, so ask only if need
  // be.
  std::function<int()> largest_cluster = [] { return 1; };
};

// Constant data in one of the forms that kernels read.
struct Weights {
  enum class Form : uint8_t {
    Plain,
    Quads,
    Panels,
    Steps,
    // A float32 R, rounded and packed as RecurrentProductByCores takes it.
    Float16Gates,
    BFloat16Gates,
    // As kernels/table_cache.cuh has them. Kernels write to all but the first.
    TableShards,
    TableSlots,
    TableStates,
    TableCredits,
    TableCounts,
    ForestNodes,
    ForestTrees,
    ForestMembers,
    ForestLeafValues,
    ForestInitial,
    ForestLinearLeaves,
    ForestLinearTerms,
  };

  Form form = Form::Plain;
  ValueId value = 0;  // The constant, or the output of the forest's node.

  auto operator<=>(const Weights&) const = default;
};

// A matrix of bytes that the copy engine reads in boxes, each one panel of so many rows.
struct BoxedMatrix {
  int64_t rows = 0;
  int64_t row_bytes = 0;
  int64_t box_rows = 0;

  bool operator==(const BoxedMatrix&) const = default;
};

// An argument of a kernel. Most are addresses.
struct Argument {
  enum class Kind : uint8_t {
    Weights,
    Arena,      // On the device, `index` bytes in.
    TensorMap,  // Of `matrix`, which lies there too.
    Number,     // `index` itself.
    // For the rest, see kernels/protocol.h.
    Request,
    PinnedRequest,
    Staging,  // A copy of input `index`.
    Answer,   // Of output `index`.
    Faults,   // An answer for each row.
    // A resident kernel's.
    Mailbox,
    Ended,
    Pause,
  };

  Kind kind = Kind::Weights;
  int64_t index = 0;
  Weights weights;
  BoxedMatrix matrix;

  bool operator==(const Argument&) const = default;
};

struct LaunchedStep {
  const Node* node;
  StepInfo info;
};

struct Launch {
  std::string name;
  std::string source;
  int blocks = 1;
  int threads = 0;
  int shared_bytes = 0;
  int cluster_size = 1;
  bool leaves_room = false;  // Its multiprocessors must be set up for later kernels' shared memory.
  std::vector<Argument> arguments;

  // For profiles. Empty for a kernel that only receives or answers, or that is the whole model.
  std::vector<LaunchedStep> steps;
};

// Launches that run again and again, each time for so many steps of a sequence.
struct Loop {
  size_t first = 0;
  size_t end = 0;
  Dim steps;
  int64_t turn_steps = 0;
};

// Kernels that run one after another, from a request to its answers.
struct Routine {
  std::vector<Launch> launches;
  std::vector<Loop> loops;  // In order.
  std::vector<StepInfo> steps;
  std::vector<Question> questions;
  double cycles = 0;  // A rough estimate, for choosing between routines.

  // Set where the whole model is one kernel, in which each cluster takes this many rows. It reads
  // the inputs from host memory, and has blocks for a fixed number of rows at most. Any other
  // routine copies them to the arena first, and suits any call that the arena does.
  int64_t tile_rows = 0;
  int cluster_size = 1;
  bool reads_staging = false;         // It ignores the request's sources, to start reading sooner.
  std::vector<int64_t> answer_order;  // Of a resident kernel: the outputs, as it sends them.
};

}  // namespace tael::cuda
