#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "engine/backend.h"

namespace tael::cli {

// The shapes that an engine is tuned for, as trtexec spells them.
class TuningFlags {
 public:
  Options options();

  // The symbols of the call that matters most: --optShapes, or else the first given. Throws
  // InvalidArgument for shapes that the model does not take.
  std::optional<std::vector<int64_t>> typical_call(const Graph& graph) const;

  // If shapes were given, times the backend's choices and puts the best in the graph, beside any
  // that it holds for other hardware.
  void apply(Graph& graph, const Backend& backend, int threads) const;

 private:
  std::vector<std::vector<int64_t>> calls(const Graph& graph) const;

  std::string least_;
  std::string typical_;
  std::string most_;
  double seconds_ = 60;
};

}  // namespace tael::cli
