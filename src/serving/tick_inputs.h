#pragma once

#include <string>
#include <vector>

#include "engine/tick_stream.h"
#include "serving/config/plan.h"
#include "serving/request.h"

// A stream feeds its model one input and the states. A model of Triton's sequences may take more:
// further inputs from each request, and control inputs that say where in its sequence a tick is.
// Each of those becomes a state that the model hands on unchanged, and that the server sets before
// the tick. Work that depends on one is still done early, and is done again only if it has changed.

namespace tael::serving {

// Makes such states in the graph, and returns the options for its TickEngine. `listed` are the
// inputs that the configuration lists. Controls that the model never reads leave both the graph and
// the plan.
TickOptions prepare_for_ticks(Graph& graph, SequencePlan& plan,
                              const std::vector<std::string>& listed);

// Sets those states for each request. Immutable.
class TickInputs {
 public:
  // Throws InvalidModel where the configuration and the model disagree. Files of initial states are
  // looked for under `folder`.
  TickInputs(const TickEngine& engine, const Signature& signature, const SequencePlan& plan,
             const std::string& folder);

  // Throws InvalidArgument unless the request holds just one tick, and its id suits the model.
  void check(const Request& request) const;
  // Takes a request that was checked, and returns the values for the stream's own input.
  std::span<const float> feed(const Request& request, TickHistory& history) const;

 private:
  struct Given {
    std::string name;
    Shape shape;
    std::optional<size_t> state;  // Empty for the stream's own input.
  };
  struct Control {
    SequenceControl::Kind kind;
    size_t state = 0;
    Tensor when_false;
    Tensor when_true;
  };

  std::optional<size_t> tick_;  // The place of the stream's own input, if requests bring it.
  std::vector<Given> given_;    // In the order of the signature.
  std::vector<Control> controls_;
  std::vector<std::pair<size_t, Tensor>> initial_states_;
};

// The shape that the configuration gives to a tensor of one tick. Throws InvalidModel if that does
// not fit the model's own.
Shape shape_for_a_tick(const TensorSpec& spec, DType dtype, const Shape& own);

}  // namespace tael::serving
