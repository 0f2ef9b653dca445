#pragma once

#include <vector>

#include "ir/tensor.h"

namespace tael::onnx {

// The elements of a tensor of numbers, converted.
std::vector<int64_t> to_integers(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

}  // namespace tael::onnx
