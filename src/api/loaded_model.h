#pragma once

#include "engine/engine.h"
#include "tael/model.h"

namespace tael {

struct Model::Loaded {
  Graph whole_graph;  // The engine's has only the chosen outputs.
  std::shared_ptr<const Backend> backend;
  std::shared_ptr<const Engine> engine;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

}  // namespace tael
