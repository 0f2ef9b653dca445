#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "serving/config/signature.h"
#include "serving/scheduler/policy.h"

namespace tael::serving {

struct InstanceGroup {
  enum class Kind { Auto, Gpu, Cpu };

  Kind kind = Kind::Auto;
  int count = 1;          // On each of its GPUs.
  std::vector<int> gpus;  // Empty for all.
};

// A made-up request that must succeed before a model is ready.
struct Warmup {
  struct Input {
    DType dtype = DType::F32;
    Shape shape;  // Of one row.
    bool random = false;
    std::string file;  // In the model's warmup folder.
  };

  std::string name;
  int64_t rows = 1;
  int64_t count = 1;
  std::map<std::string, Input> inputs;
};

struct EnsembleStep {
  std::string model;
  std::optional<int64_t> version;  // Empty for the latest.
  // From the member's names to the pipeline's.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

// How Triton's FIL backend presents a forest's scores.
struct FilOptions {
  bool classifier = false;
  bool probabilities = false;
  float threshold = 0.5F;
};

// An input through which the model is told where in its sequence a tick is.
struct SequenceControl {
  enum class Kind { Start, Ready, End, Id };  // In the order of Triton's.

  std::string name;
  Kind kind = Kind::Start;
  double when_false = 0;
  double when_true = 1;
};

// How a model with sequence_batching runs its ticks.
struct SequencePlan {
  bool carried = false;
  bool is_stateless = false;  // It has control inputs, and nothing goes from one tick to the next.
  int64_t window = 0;
  std::optional<int> time_axis;
  std::vector<State> states;
  std::map<std::string, std::string> initial_files;  // By state. The others start as zeros.
  std::vector<SequenceControl> controls;

  Duration idle_limit{};
  int64_t most_sequences = 0;  // Zero leaves it to the memory limit.
};

// An input that the server makes, to tell the model about the extents of a ragged one.
struct BatchInput {
  // In the order of Triton's.
  enum class Kind { Count, Accumulated, AccumulatedWithZero, CountAsShape, Shapes, FlatShapes };

  std::string name;
  Kind kind = Kind::Count;
  DType dtype = DType::I32;
  int source = 0;  // In the signature.
};

// A model's configuration, checked and in plain types.
struct ModelPlan {
  Signature signature;
  BatchPolicy batching;
  std::vector<Warmup> warmups;
  std::vector<EnsembleStep> steps;
  std::optional<FilOptions> fil;
  std::optional<int64_t> memory_limit;
  std::vector<BatchInput> batch_inputs;
};

}  // namespace tael::serving
