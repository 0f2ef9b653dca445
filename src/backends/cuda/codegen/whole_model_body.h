#pragma once

#include <optional>

#include "backends/cuda/codegen/kernel_writer.h"

// What a kernel that holds the whole model has, whether it is launched for a call or stays.
//
// A tile of rows is a call of its own with a constant batch, whose arena is shared memory. In a
// cluster every block has a copy of that arena: the blocks divide each float32 Linear and publish
// its results, and all of them do the other steps.

namespace tael::cuda {

// Of 255. A block that has a multiprocessor to itself keeps weights in them.
constexpr int64_t kWeightRegisters = 176;

bool can_be_one_kernel(const Schedule& schedule);
int choose_cluster_size(const Schedule& schedule, const Target& target, int64_t tiles);

class WholeModelBody {
 public:
  // `form` goes before the name of each step's kernel, for `inspect`.
  WholeModelBody(const Setting& setting, std::string_view form);

  // False if some step cannot be part of such a kernel.
  bool has_all_steps() const { return steps_.size() == writer_.setting().schedule.steps().size(); }
  size_t step_count() const { return steps_.size(); }
  KernelWriter& writer() { return writer_; }
  Routine& routine() { return routine_; }

  // These add statements.
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  // Starts the loads of as many further steps as the registers that are free now can hold.
  void preload();
  // Starts the next step that has something to prepare, so that its weights are on their way.
  void prepare_from(size_t step);
  void clear_faults();
  // Runs a step, and waits for its results.
  void compute(size_t step);

  // An output, or the faults.
  struct Answer {
    int64_t row_elements;
    std::string reader;
    std::string words;
  };
  Answer answer_of(int64_t output);
  std::optional<Answer> answer_of_faults();

  // Empty if the kernel needs more shared memory than `most_bytes`.
  std::optional<Routine> finish(int64_t blocks, int64_t most_bytes);

 private:
  KernelWriter writer_;
  Routine routine_;
  std::vector<StepCode> steps_;
  size_t preloaded_ = 0;  // So many of the steps.
  int64_t held_registers_ = 0;
  std::string text_;
};

}  // namespace tael::cuda
