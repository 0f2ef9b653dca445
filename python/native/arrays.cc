#include "native/arrays.h"

#include <cstring>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "table/convert.h"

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

// Keeps `storage` as the owner of what it had to convert.
TensorView as_tensor(const ArrayView& array, DType dtype, Tensor& storage) {
  if (!array.is_dense) fail(ErrorCode::InvalidArgument, "expected a dense array");
  if (array.dtype == DType::String) {
    storage = Tensor(DType::String, array.shape);
    const auto* objects = reinterpret_cast<PyObject* const*>(array.data);
    for (std::string_view& text : storage.mutable_values<std::string_view>())
      text = text_of(*objects++);
  } else if (array.dtype == dtype) {
    return {dtype, array.shape, array.data};
  } else {
    const Buffer borrowed({}, const_cast<std::byte*>(array.data),
                          byte_size(array.dtype, array.shape));
    storage = Tensor(array.dtype, array.shape, borrowed);
  }
  storage = convert(storage, dtype);
  return storage.view();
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

ArrayView require_array(nb::handle object) {
  const std::optional<ArrayView> array = view_array(object);
  if (!array) fail(ErrorCode::InvalidArgument, "expected an array of real numbers or of text");
  return *array;
}

std::vector<TensorView> as_inputs(const Graph& graph, const nb::list& arrays,
                                  std::vector<Tensor>& storage) {
  storage.resize(graph.inputs.size());
  std::vector<TensorView> inputs;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Input& input = graph.inputs[index];
    inputs.push_back(at_place(fmt::format("input '{}'", input.name), [&] {
      return as_tensor(require_array(arrays[index]), graph.type(input.value).dtype, storage[index]);
    }));
  }
  return inputs;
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
  if (!PyUnicode_CheckExact(object.ptr()) && !PyUnicode_Check(object.ptr())) {
    if (!PyBytes_Check(object.ptr()))
      fail(ErrorCode::InvalidArgument, "expected text, not {}", nb::inst_name(object).c_str());
    return {PyBytes_AsString(object.ptr()), static_cast<size_t>(PyBytes_Size(object.ptr()))};
  }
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
