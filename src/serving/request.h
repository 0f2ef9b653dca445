#pragma once

#include <vector>

#include "serving/arena.h"
#include "serving/scheduler/ticket.h"
#include "telemetry/model_stats.h"

namespace tael::serving {

// One call to a model. Its owner fills `inputs` and `terms`, submits it, and leaves it alone until
// it is done, but for `cancelled`. It may then be cleared and used again.
class Request : public Ticket {
 public:
  Request() = default;
  virtual ~Request() = default;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  // Called once, on any thread, for a request that Model::submit did not finish at once.
  virtual void on_done() {}

  void clear() {
    terms = {};
    status = {};
    cancelled.store(false, std::memory_order_relaxed);
    inputs.clear();
    omitted.clear();
    outputs.clear();
    memory.clear();
    bytes_held_elsewhere = 0;
    times = {};
  }

  bool omits(size_t input) const { return input < omitted.size() && omitted[input]; }

  int64_t bytes_held() const {
    return static_cast<int64_t>(memory.bytes_in_use()) + bytes_held_elsewhere;
  }

  Arena memory;
  int64_t bytes_held_elsewhere = 0;  // By its owner, for as long as it waits. Queues count them.
  std::vector<TensorView> inputs;    // In the order of the model's signature.
  std::vector<bool> omitted;  // Likewise: the optional inputs that are left out. Empty for none.
  std::vector<TensorView> outputs;  // Likewise, in `memory`, if the status is Ok.

  TimePoint submitted;
  TimePoint started;
  TimePoint ended;
  ComputeTimes times;

  // For the model's own use.
  std::vector<TensorView> engine_inputs;
  std::vector<int64_t> symbols;
};

}  // namespace tael::serving
