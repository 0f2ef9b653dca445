#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tael/model.h"

namespace tael {

enum class StreamMode {
  Window,   // Each prediction is the model's for the last so many ticks, run afresh.
  Carried,  // Each is the model's for all the ticks so far, whose state goes on from one to the
            // next.
};

// An input that starts as zeros, and then takes the value that an output had for the last tick.
struct StreamState {
  std::string input;
  std::string output;
};

struct StreamOptions {
  StreamMode mode = StreamMode::Window;
  int64_t window = 0;               // In ticks. 0 takes the length that the model fixes.
  std::vector<StreamState> states;  // For a model that takes its state as inputs.
  // Of the input. By default, the axis that a recurrent layer steps along, or else axis 1.
  std::optional<int> time_axis;
};

// One sequence of ticks, for one thread at a time. On the CPU, tick(), prepare() and reset() make
// no allocation, lock or system call, unless they throw.
class __attribute__((visibility("default"))) Stream {
 public:
  // The model has one float32 input beside its states. Throws Error.
  explicit Stream(const Model& model, const StreamOptions& options = {});
  ~Stream();
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;

  // A stream with no ticks yet, such as another instrument's, that shares this one's weights.
  Stream sibling() const;

  // The number of values in a tick.
  int64_t tick_size() const;

  // What a tick gives: the model's outputs, but for its states.
  const std::vector<TensorInfo>& outputs() const;

  // The outputs are valid until the next tick. Throws Error for a tick of another size or one that
  // the model rejects, which then does not count.
  std::span<const TensorView> tick(std::span<const float> values);

  // Does the work for the next tick that does not need it. If it is not called, tick() does that.
  void prepare();

  // Forgets every tick.
  void reset();

  // Whether the last prediction had a whole window of real ticks. Before then, the older ones are
  // zeros.
  bool warm() const;

 private:
  struct Running;
  explicit Stream(std::unique_ptr<Running> running);

  std::unique_ptr<Running> running_;
};

}  // namespace tael
