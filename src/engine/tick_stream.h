#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/tick_split.h"
#include "engine/runner.h"

namespace tael {

// A model that is ready to run a tick at a time. Immutable, and safe to share among threads.
class TickEngine {
 public:
  // Takes a canonical graph with just the outputs that are wanted.
  TickEngine(const Graph& graph, const Backend& backend, const TickOptions& options);

  // The shape of the model's input for one tick of one sequence.
  const Shape& tick_shape() const { return tick_shape_; }
  int64_t window() const { return window_; }
  // A graph with no nodes, whose input is a tick and whose outputs are what a tick gives.
  const Graph& interface() const { return interface_; }
  const Device& device() const { return late_->device(); }
  int64_t weight_bytes() const;

  // The place of the state that the model takes as this input. Throws if it takes none.
  size_t find_state(std::string_view input) const;

 private:
  friend class TickHistory;
  friend class TickRunner;

  std::shared_ptr<const Engine> early_;  // Null if nothing can be done early.
  std::shared_ptr<const Engine> late_;
  Shape tick_shape_;
  int64_t window_;
  int time_axis_;
  Graph interface_;
  std::vector<Tensor> first_history_;
};

// All that one sequence has to keep between its ticks.
class TickHistory {
 public:
  // As before any tick: a window of zeros, or the first state.
  explicit TickHistory(const TickEngine& engine);
  void reset(const TickEngine& engine);

  // A state, by its place, as the next tick will find it.
  const Tensor& state(size_t place) const { return past_[place]; }
  // Takes as many bytes as the state has. If they differ, the early work is to be done again.
  void set_state(size_t place, const void* bytes);

  int64_t ticks() const { return ticks_; }
  bool is_prepared() const { return is_prepared_; }
  int64_t bytes() const;

 private:
  friend class TickRunner;

  std::vector<Tensor> past_;   // The older ticks of the next window, or the states.
  std::vector<Tensor> ready_;  // What the early work made of them, if `is_prepared_`.
  Tensor last_tick_;           // It has yet to join the window, if `must_slide_`.
  bool must_slide_ = false;
  bool is_prepared_ = false;
  int64_t ticks_ = 0;
  RowFault early_fault_ = kNoFault;
};

// Runs the ticks of any number of sequences, for one thread at a time. On the CPU, neither call
// allocates, locks or enters the kernel, unless it throws.
class TickRunner {
 public:
  explicit TickRunner(std::shared_ptr<const TickEngine> engine);

  const std::shared_ptr<const TickEngine>& engine() const { return engine_; }

  // Does the work for the next tick that does not need it. Does nothing if that is done. If the
  // device fails, it throws and may be called again.
  void prepare(TickHistory& history);

  // After prepare(), which may have pushed them out, brings a tick's weights back into the cache.
  void rehearse(const TickHistory& history);

  // Gives the predictions, which last until the next call of tick(). Throws InvalidArgument for a
  // tick that is of the wrong size or that the model rejects, and then leaves the history as it
  // was.
  std::span<const TensorView> tick(TickHistory& history, std::span<const float> values);

 private:
  void slide(TickHistory& history) const;
  Results run_late(const TickHistory& history, const float* values);

  std::shared_ptr<const TickEngine> engine_;
  std::optional<Runner> early_;
  Runner late_;
  std::vector<TensorView> early_inputs_;
  std::vector<TensorView> late_inputs_;
  std::vector<Tensor> results_;
  std::vector<TensorView> predictions_;
};

}  // namespace tael
