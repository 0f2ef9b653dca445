#pragma once

#include "engine/engine.h"
#include "tael/model.h"

// This folder implements the public headers of include/tael, which name none of the engine's types,
// so that those can change without breaking a user's program. A Model is a handle to what is below.
// The C API wraps the C++ one, and backends.cc is the only place where a device's name becomes a
// backend.

namespace tael {

struct Model::Loaded {
  Graph whole_graph;  // The engine's has only the chosen outputs.
  std::shared_ptr<const Backend> backend;
  std::shared_ptr<const Engine> engine;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

}  // namespace tael
