#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"

namespace tael {

// The files of --input NAME=FILE.npy, in the order of the graph's inputs. Where the model has one
// input, "NAME=" may be left out.
std::vector<std::string> input_paths(const Graph& graph, std::span<const std::string> arguments,
                                     std::string_view flag = "--input");

// In the element types that they are stored in.
std::vector<Tensor> read_inputs(std::span<const std::string> paths);

// Lets a forest that reads float64 take these inputs as they are, if all are float32.
EngineOptions engine_options_for(std::span<const Tensor> inputs);

// Gives each tensor the element type of its input, or throws if a value does not fit it.
void convert_inputs(const Graph& graph, std::span<Tensor> inputs);

std::vector<TensorView> views_of(std::span<const Tensor> tensors);

}  // namespace tael
