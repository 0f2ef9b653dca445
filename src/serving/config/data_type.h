#pragma once

#include <algorithm>
#include <array>

#include "base/error.h"
#include "serving/config/model_config.pb.h"
#include "tael/tensor.h"

namespace tael::serving {

// In the order of DType.
inline constexpr std::array kConfigTypes{
    wire::TYPE_BOOL,   wire::TYPE_UINT8, wire::TYPE_INT8,   wire::TYPE_UINT16, wire::TYPE_INT16,
    wire::TYPE_UINT32, wire::TYPE_INT32, wire::TYPE_UINT64, wire::TYPE_INT64,  wire::TYPE_FP16,
    wire::TYPE_BF16,   wire::TYPE_FP32,  wire::TYPE_FP64,   wire::TYPE_STRING};

inline wire::DataType to_config_type(DType dtype) {
  return kConfigTypes[static_cast<size_t>(dtype)];
}

inline DType from_config_type(wire::DataType type) {
  const auto found = std::ranges::find(kConfigTypes, type);
  check_model(found != kConfigTypes.end(), "data_type is missing");
  return static_cast<DType>(found - kConfigTypes.begin());
}

}  // namespace tael::serving
