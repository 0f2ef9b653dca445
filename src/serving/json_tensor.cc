#include "serving/json_tensor.h"

#include <limits>

#include "serving/config/signature.h"
#include "table/convert.h"

namespace tael::serving {
namespace {

using Kind = JsonValue::Kind;

int64_t count_elements(const JsonValue& value) {
  if (!value.is(Kind::Array)) return 1;
  int64_t count = 0;
  for (const JsonValue& element : value)
    count += element.is(Kind::Array) ? count_elements(element) : 1;
  return count;
}

template <class Visit>
void visit_elements(const JsonValue& value, Visit& visit) {
  if (!value.is(Kind::Array)) return visit(value);
  for (const JsonValue& element : value) {
    if (element.is(Kind::Array))
      visit_elements(element, visit);
    else
      visit(element);
  }
}

template <class T>
std::optional<T> element_of(const JsonValue& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is(Kind::Bool)) return value.text() == "true";
    const std::optional<uint8_t> number = value.to_number<uint8_t>();
    return number && *number <= 1 ? std::optional<bool>(*number == 1) : std::nullopt;
  } else {
    if (std::is_floating_point_v<T> && value.is(Kind::Null))
      return std::numeric_limits<T>::quiet_NaN();
    return value.to_number<T>();
  }
}

// `store` takes an element's index and value, and returns whether it could.
template <class Store>
void read_elements(std::span<const JsonValue* const> values, DType dtype, const Store& store) {
  int64_t index = 0;
  auto visit = [&](const JsonValue& value) {
    if (!store(index++, value)) {
      fail(ErrorCode::InvalidArgument, "element {} is {}, which a tensor of {} cannot hold",
           index - 1, value.is(Kind::Number) ? value.text().substr(0, 40) : value.kind_name(),
           datatype_name(dtype));
    }
  };
  for (const JsonValue* value : values) visit_elements(*value, visit);
}

void write_elements(const TensorView& tensor, int64_t first, int64_t count, JsonWriter& json) {
  const auto write = [&]<class T>(T) {
    for (const T& element : tensor.values<T>().subspan(first, count)) json.value(element);
  };
  if (tensor.dtype == DType::String) return write(std::string_view());
  if (!is_half(tensor.dtype)) return visit_number(tensor.dtype, write);
  for (int64_t i = 0; i < count; ++i) json.value(static_cast<float>(number_at(tensor, first + i)));
}

}  // namespace

TensorView read_json_tensor(std::span<const JsonValue* const> values, DType dtype,
                            const Shape& shape, Arena& memory) {
  int64_t count = 0;
  for (const JsonValue* value : values) count += count_elements(*value);
  if (count != shape.elements()) {
    fail(ErrorCode::InvalidArgument, "the shape {} has {} elements, but the data has {}",
         format_shape(shape), shape.elements(), count);
  }
  const MutableTensorView tensor = memory.allocate(dtype, shape);
  if (dtype == DType::String) {
    read_elements(values, dtype, [&](int64_t index, const JsonValue& value) {
      if (!value.is(Kind::String)) return false;
      static_cast<std::string_view*>(tensor.data)[index] = memory.copy(value.text());
      return true;
    });
  } else if (is_half(dtype)) {
    read_elements(values, dtype, [&](int64_t index, const JsonValue& value) {
      const std::optional<double> number = element_of<double>(value);
      return number && store_number(*number, dtype, static_cast<uint16_t*>(tensor.data) + index);
    });
  } else {
    visit_number(dtype, [&]<class T>(T) {
      read_elements(values, dtype, [&](int64_t index, const JsonValue& value) {
        const std::optional<T> element = element_of<T>(value);
        static_cast<T*>(tensor.data)[index] = element.value_or(T{});
        return element.has_value();
      });
    });
  }
  return tensor;
}

Shape shape_of_json(const JsonValue& value) {
  Shape shape;
  if (!value.is(Kind::Array)) return shape;
  shape.push_back(static_cast<int64_t>(value.size()));
  if (value.size() == 0) return shape;
  const Shape inner = shape_of_json(*value.begin());
  for (auto element = value.begin(); ++element, element != value.end();) {
    if (shape_of_json(*element) != inner)
      fail(ErrorCode::InvalidArgument, "arrays side by side must have the same length");
  }
  for (const int64_t extent : inner) shape.push_back(extent);
  return shape;
}

void write_flat(const TensorView& tensor, JsonWriter& json) {
  json.begin_array();
  write_elements(tensor, 0, tensor.shape.elements(), json);
  json.end_array();
}

void write_nested(const TensorView& tensor, size_t axis, int64_t first, JsonWriter& json) {
  const Shape& shape = tensor.shape;
  if (axis == shape.rank()) return write_elements(tensor, first, 1, json);
  const int64_t step = Shape({shape.begin() + axis + 1, shape.end()}).elements();
  json.begin_array();
  for (int64_t i = 0; i < shape[axis]; ++i) write_nested(tensor, axis + 1, first + i * step, json);
  json.end_array();
}

}  // namespace tael::serving
