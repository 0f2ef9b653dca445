#pragma once

#include <vector>

#include "backends/cuda/codegen/segments.h"
#include "base/function_ref.h"
#include "engine/backend.h"

namespace tael::cuda {

// Where the values of one call lie, as byte offsets into an arena or into shared memory.
struct Storage {
  std::vector<int64_t> offsets;  // By value id, for those that are stored.
  int64_t header = 0;            // The request's first words.
  int64_t faults = 0;            // One for each row.
  int64_t bytes = 0;
  std::vector<int64_t> elements;  // By value id, the most that it has.
};

// Which of a segment's nodes are steps, whose outputs are stored. Each of the others is computed
// element by element inside whatever reads it, so that it costs no launch and no memory.
class Schedule {
 public:
  enum class Form { StepByStep, WholeModel };

  // The segment must outlive the schedule.
  Schedule(const Segment& segment, Form form);

  const Segment& segment() const { return segment_; }
  const Graph& graph() const { return segment_.graph; }
  Form form() const { return form_; }
  const std::vector<const Node*>& steps() const { return steps_; }
  // The same steps, in groups that may run at once.
  const std::vector<std::vector<const Node*>>& waves() const { return waves_; }
  bool may_reject() const { return may_reject_; }

  // The node that computes this value where it is read, or null if it is in memory.
  const Node* inlined(ValueId value) const { return inlined_[value]; }
  // About how many instructions an element of the node's output takes, with those inlined in it.
  int64_t element_cost(const Node& node) const { return costs_[node.outputs[0]]; }

  // The Map that is computed and stored as this value is, or null. Mostly it narrows the value for
  // the tensor cores. It may read the value through other Maps, which are inlined.
  const Node* follower(ValueId value) const { return followers_[value]; }
  // Whether nothing but its follower reads the value, so that it need not be stored itself.
  bool is_only_followed(ValueId value) const { return only_followed_[value]; }

  // By output, the value that a step of the last wave puts. Empty unless that is all of every
  // output, and no step of that wave can fail a row.
  const std::vector<ValueId>& answered_by_last_wave() const { return answered_; }

  // Whether the step may read these values while the kernel before its own still runs.
  bool may_read_early(const Node& step, std::span<const ValueId> values) const;

  // How many of the steps must have run before this value can be read.
  size_t steps_before(ValueId value) const;

  // With `reuse`, values that are never alive at once share space.
  Storage place(Symbols symbols, int64_t alignment, bool reuse) const;

  // For `inspect`: the kinds of source layer in the nodes inlined into these values.
  std::vector<std::string> inlined_layers(std::span<const ValueId> values) const;

 private:
  void group_into_waves();
  std::vector<ValueId> find_answered() const;
  std::vector<ValueId> stored_by(const Node& step) const;
  std::vector<ValueId> read_by(const Node& step) const;
  std::optional<ValueId> find_leader(const Node& map, const std::vector<size_t>& made_by) const;
  // Calls visit once for each of these values and each that an inlined one reads, inputs first.
  void walk(std::span<const ValueId> values, FunctionRef<void(ValueId)> visit) const;

  const Segment& segment_;
  Form form_;
  std::vector<const Node*> steps_;
  std::vector<std::vector<const Node*>> waves_;
  std::vector<const Node*> inlined_;  // By value id, as are the next four.
  std::vector<const Node*> followers_;
  std::vector<bool> only_followed_;
  std::vector<int64_t> costs_;
  std::vector<size_t> ready_;  // The first wave that may read it.
  std::vector<ValueId> answered_;
  bool may_reject_ = false;
};

}  // namespace tael::cuda
