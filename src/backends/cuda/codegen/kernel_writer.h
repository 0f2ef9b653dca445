#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backends/cuda/codegen/launch.h"
#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/schedule.h"
#include "base/error.h"

namespace tael::cuda {

// What a kernel is written for.
struct Setting {
  const Schedule& schedule;
  Target target;
  const Storage& storage;

  // A kernel that holds the whole model is compiled for exactly these, the batch being its tile's
  // rows. Any other reads the symbols when it runs, and is only tuned for these.
  Symbols symbols;
  int cluster_size = 1;
  // How many of each thread's registers a step of such a kernel may keep its weights in.
  int64_t free_registers = 0;
  bool is_resident = false;  // It then keeps them for good, and leaves fewer to the next.
  // Whether the steps that make the outputs send them to the host themselves.
  bool steps_answer = false;
  size_t wave = 0;  // Of the schedule, which the kernel belongs to.
};

// Builds the source and the arguments of one kernel. Names are given in order of use, so layers of
// one shape come out as the same text and are compiled once.
class KernelWriter {
 public:
  // Writers of the parts of one kernel need suffixes that differ, for their names.
  explicit KernelWriter(const Setting& setting, std::string suffix = {})
      : setting_(setting), suffix_(std::move(suffix)) {}

  const Setting& setting() const { return setting_; }
  const Graph& graph() const { return setting_.schedule.graph(); }
  bool whole_model() const { return setting_.schedule.form() == Schedule::Form::WholeModel; }

  // What an extent is expected to be, and at least 1.
  int64_t expected(const Dim& dim) const;
  // The Share that a step runs on if blocks have no need to exchange its results.
  std::string_view share() const { return whole_model() ? "this_block()" : "blocks"; }
  // About how long that Share takes for so many instructions.
  double cycles_for(double instructions) const;

  // Each returns an expression, having declared what it needs.

  std::string signed_extent(const Dim& dim);
  std::string extent(const Dim& dim);  // An Index.
  std::string elements(ValueId value);
  // The offset that `strides` give to the element at `position` of a dense tensor of `dims`.
  std::string strided(Dims dims, Dims strides, std::string_view position);

  std::string reader(ValueId value);
  // The value's memory. Empty if it is computed where it is read.
  std::string dense(ValueId value);
  // The value in the arena whose memory that is, if there is one.
  std::optional<ValueId> in_arena(ValueId value) const;
  // A TensorMap of kernels/barrier.cuh, for a value in the arena.
  std::string tensor_map(ValueId value, int64_t row_bytes, int64_t box_rows);
  // The function through which a step stores its result, or publishes it through an exchange.
  std::string put(ValueId value, std::string_view exchange = {});

  // These are for a kernel that holds the whole model. Shared memory to keep throughout.
  std::string hold(int64_t bytes);
  // Declares an Exchange of kernels/exchange.cuh, for so many bytes.
  std::string exchange(int64_t bytes);
  int64_t held_bytes() const { return held_bytes_; }

  std::string weights(Weights::Form form, ValueId value, std::string_view element_type);
  std::string argument(const Argument& argument, std::string_view element_type,
                       std::string_view stem);
  // The words of the request, which is the kernel's argument unless it is too large.
  std::string request();
  // An argument of the kind Number.
  std::string number();
  size_t argument_count() const { return arguments_.size(); }
  std::string header();
  std::string faults();
  std::string fault_reader();

  // A statement that fails the row which holds this element of one of the node's inputs.
  std::string reject(const Node& node, int input, std::string_view element);

  // Has a step that is a kernel of its own also run these statements for each `at` below `count`.
  void check_each(const Dim& count, std::string_view statements);

  // Declares a lambda, and returns its name.
  std::string lambda(std::string_view stem, std::string_view signature, std::string_view body);
  std::string fresh_name(std::string_view stem);
  // Makes Index wide enough to number the value's elements.
  void allow_for(ValueId value);
  void include(std::string_view file) { includes_.emplace(file); }
  // Takes over the arguments of another part of this kernel, and returns its declarations.
  std::string adopt(const KernelWriter& part);

  // Which of the answers to take: the one that tuning chose, or else the first.
  size_t choose(Question question);
  const std::vector<Question>& questions() const { return questions_; }

  // Code for one of the schedule's steps.
  std::optional<StepCode> step(const Node& node);
  // Adds the checks and the last wait to code that was not written by step().
  void complete(StepCode& code);
  // A step in which threads compute the elements of the node's output one by one.
  StepCode store_elements(const Node& node);
  // The same with this reader, whose elements each take about so many instructions.
  StepCode store_elements(const Node& node, std::string_view read, int64_t cost);

  // Takes the statements that follow the declarations, and a launch with all but its source and
  // arguments.
  Launch finish(std::string_view statements, Launch launch, int resident_blocks,
                int neighbour_threads = 0) const;

 private:
  struct Check {
    std::string arguments;  // The count and the lambda.
    int64_t expected = 0;
  };

  void add_checks(StepCode& code);
  std::string stored(int64_t offset, std::string_view element_type, std::string_view stem);
  std::string element_reader(const Node& node);
  std::string follower_text(ValueId leader);

  Setting setting_;
  std::string suffix_;
  std::set<std::string> includes_{"transfer.cuh"};
  std::vector<Argument> arguments_;
  std::vector<std::string> parameters_;
  std::string declarations_;
  std::map<std::string, int, std::less<>> name_counts_;
  std::map<ValueId, std::string> readers_;
  std::map<ValueId, std::string> addresses_;
  std::set<int> symbols_read_;
  std::vector<Check> checks_;
  std::string header_;
  std::string faults_;
  std::vector<Question> questions_;
  int64_t held_bytes_ = 0;
  bool needs_wide_indexes_ = false;
};

// A step's code, with the writer that has its declarations.
struct WrittenStep {
  KernelWriter writer;
  StepCode code;
};

// For `inspect`.
StepInfo describe_step(const Schedule& schedule, const Node& node, std::string kernel);
// Adds a step for each output that is computed as it is sent.
void describe_answers(const Schedule& schedule, const std::string& kernel,
                      std::vector<StepInfo>& steps);

}  // namespace tael::cuda
