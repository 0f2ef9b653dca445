#include "serving/config/signature.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/error.h"

namespace tael::serving {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 14> kDatatypeNames{
    "BOOL",   "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32",
    "UINT64", "INT64", "FP16", "BF16",   "FP32",  "FP64",   "BYTES"};

// `to` with its open extents filled in order by those that `actual` has where `from` is open.
Shape carry_extents(const Shape& actual, const Shape& from, Shape to) {
  size_t source = 0;
  for (size_t axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] != kAnyExtent) continue;
    while (from[source] != kAnyExtent) ++source;
    to[axis] = actual[source++];
  }
  return to;
}

}  // namespace

bool TensorSpec::admits(const Shape& actual) const {
  return std::ranges::equal(shape, actual, [](int64_t wanted, int64_t extent) {
    return wanted == kAnyExtent || wanted == extent;
  });
}

Shape TensorSpec::as_inside(const Shape& actual) const {
  return reshape ? carry_extents(actual, shape, *reshape) : actual;
}

Shape TensorSpec::as_outside(const Shape& computed) const {
  const Shape outside = reshape && computed.rank() == reshape->rank()
                            ? carry_extents(computed, *reshape, shape)
                            : computed;
  if (!admits(outside) || outside.elements() != computed.elements()) {
    fail(ErrorCode::InvalidArgument,
         "the output '{}' came out as {}, which does not fit the configuration's {}", name,
         format_shape(computed), format_shape(shape));
  }
  return outside;
}

void check_reshape(const TensorSpec& spec) {
  if (!spec.reshape) return;
  const auto open_and_fixed = [](const Shape& shape) {
    int64_t fixed = 1;
    for (const int64_t extent : shape)
      fixed = checked_multiply(fixed, extent == kAnyExtent ? 1 : extent);
    return std::pair(std::ranges::count(shape, kAnyExtent), fixed);
  };
  check_model(open_and_fixed(spec.shape) == open_and_fixed(*spec.reshape),
              "the dims {} and the reshape {} differ in size", format_shape(spec.shape),
              format_shape(*spec.reshape));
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
