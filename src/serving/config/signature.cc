#include "serving/config/signature.h"

#include <algorithm>
#include <array>

namespace tael::serving {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 14> kDatatypeNames{
    "BOOL",   "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32",
    "UINT64", "INT64", "FP16", "BF16",   "FP32",  "FP64",   "BYTES"};

}  // namespace

bool TensorSpec::admits(const Shape& actual) const {
  return std::ranges::equal(shape, actual, [](int64_t wanted, int64_t extent) {
    return wanted == kAnyExtent || wanted == extent;
  });
}

int find_tensor(const std::vector<TensorSpec>& specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  return found == specs.end() ? -1 : static_cast<int>(found - specs.begin());
}

std::string list_names(const std::vector<TensorSpec>& specs) {
  std::string names;
  for (const TensorSpec& spec : specs) names += (names.empty() ? "'" : ", '") + spec.name + "'";
  return names;
}

std::string_view datatype_name(DType dtype) { return kDatatypeNames[static_cast<size_t>(dtype)]; }

std::optional<DType> parse_datatype(std::string_view name) {
  const auto found = std::ranges::find(kDatatypeNames, name);
  if (found == kDatatypeNames.end()) return std::nullopt;
  return static_cast<DType>(found - kDatatypeNames.begin());
}

}  // namespace tael::serving
