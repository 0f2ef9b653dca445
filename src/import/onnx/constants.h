#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"

namespace tael::onnx {

// The elements of a tensor of numbers, converted.
std::vector<int64_t> to_integers(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

// The strings of a tensor, each once, in the order of a look-up's keys.
std::vector<std::string> distinct_strings(const Tensor& tensor);

}  // namespace tael::onnx
