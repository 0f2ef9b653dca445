#include "ir/dtype.h"

#include <array>

namespace tael {
namespace {

struct DTypeInfo {
  std::string_view name;
  size_t size;
};

constexpr std::array<DTypeInfo, 14> kDTypes = {{
    {"bool", 1},
    {"uint8", 1},
    {"int8", 1},
    {"uint16", 2},
    {"int16", 2},
    {"uint32", 4},
    {"int32", 4},
    {"uint64", 8},
    {"int64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"string", sizeof(std::string_view)},
}};

const DTypeInfo& info_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  check_model(index < kDTypes.size(), "{} is not an element type", index);
  return kDTypes[index];
}

}  // namespace

size_t element_size(DType dtype) { return info_of(dtype).size; }

std::string_view dtype_name(DType dtype) { return info_of(dtype).name; }

}  // namespace tael
