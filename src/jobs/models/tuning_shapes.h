#pragma once

#include <string>
#include <vector>

#include "jobs/models/scorer.h"

namespace tael {

// The shapes that an engine is tuned for, as trtexec spells them.
struct TuningShapes {
  std::string least;
  std::string typical;
  std::string most;
  double seconds = 60;

  // The symbols of the call that matters most: the typical one, or else the first given. Throws
  // InvalidArgument for shapes that the model does not take.
  std::optional<std::vector<int64_t>> typical_call(const Graph& graph) const;

  // If shapes were given, times the backend's choices and puts the best in the graph, beside any
  // that it holds for other hardware.
  void apply(Graph& graph, const Backend& backend, int threads, const Notify& notify) const;

 private:
  std::vector<std::vector<int64_t>> calls(const Graph& graph) const;
};

}  // namespace tael
