#include "native/arrays.h"

#include <cstring>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace tael::python {
namespace {

// By DType.
constexpr int kNumpyTypes[] = {NPY_BOOL,   NPY_UINT8,   NPY_INT8,    NPY_UINT16, NPY_INT16,
                               NPY_UINT32, NPY_INT32,   NPY_UINT64,  NPY_INT64,  NPY_HALF,
                               NPY_UINT16, NPY_FLOAT32, NPY_FLOAT64, NPY_OBJECT};

std::optional<DType> from_numpy_type(int type) {
  if (type == NPY_LONGLONG) return DType::I64;
  if (type == NPY_ULONGLONG) return DType::U64;
  const auto found = std::ranges::find(kNumpyTypes, type);
  if (found == std::end(kNumpyTypes)) return std::nullopt;
  return static_cast<DType>(found - kNumpyTypes);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

std::optional<ArrayView> view_array(nb::handle object) {
  if (!PyArray_CheckExact(object.ptr())) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const std::optional<DType> dtype = from_numpy_type(PyArray_TYPE(array));
  if (!dtype || !PyArray_ISBEHAVED_RO(array)) return std::nullopt;
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  return ArrayView{*dtype, Shape(std::span(PyArray_DIMS(array), rank)),
                   Shape(std::span(PyArray_STRIDES(array), rank)),
                   static_cast<const std::byte*>(PyArray_DATA(array)),
                   PyArray_IS_C_CONTIGUOUS(array) != 0};
}

NewArray new_array(DType dtype, const Shape& shape) {
  PyObject* array = PyArray_SimpleNew(static_cast<int>(shape.rank()), shape.begin(),
                                      kNumpyTypes[static_cast<int>(dtype)]);
  if (array == nullptr) throw nb::python_error();
  return {nb::steal(array),
          static_cast<std::byte*>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array)))};
}

nb::object to_array(const TensorView& tensor) {
  NewArray array = new_array(tensor.dtype, tensor.shape);
  if (tensor.dtype == DType::String) {
    auto** element = reinterpret_cast<PyObject**>(array.data);
    for (const std::string_view text : tensor.values<std::string_view>())
      *element++ = to_str(text).release().ptr();
  } else {
    std::memcpy(array.data, tensor.data, tensor.shape.elements() * element_size(tensor.dtype));
  }
  return std::move(array.object);
}

std::string_view text_of(nb::handle object) {
  if (PyBytes_Check(object.ptr()))
    return {PyBytes_AS_STRING(object.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(object.ptr()))};
  if (!PyUnicode_Check(object.ptr()))
    fail(ErrorCode::InvalidArgument, "expected text, not {}", Py_TYPE(object.ptr())->tp_name);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

nb::str to_str(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace tael::python
