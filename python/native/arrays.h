#pragma once

#include <optional>
#include <string_view>

#include <nanobind/nanobind.h>

#include "ir/graph.h"

// NumPy's arrays, through its C interface: the general ones cost a microsecond a call. All of these
// need the interpreter's lock.

namespace tael::python {

namespace nb = nanobind;

void import_numpy();

struct ArrayView {
  DType dtype = DType::F32;  // String for an array of objects, whose elements are PyObject*.
  Shape shape;
  Shape strides;  // In bytes.
  const std::byte* data = nullptr;
  bool is_dense = false;
};

// Empty for all but a plain, aligned array of numbers or objects in this machine's byte order.
std::optional<ArrayView> view_array(nb::handle object);

// Throws InvalidArgument where that would be empty.
ArrayView require_array(nb::handle object);

// A dense array for each of the graph's inputs, in that input's type. `storage` owns whatever had
// to be converted.
std::vector<TensorView> as_inputs(const Graph& graph, const nb::list& arrays,
                                  std::vector<Tensor>& storage);

struct NewArray {
  nb::object object;
  std::byte* data = nullptr;
};

// Its elements are not set. NumPy has no bfloat16, so that gives the bits, as uint16.
NewArray new_array(DType dtype, const Shape& shape);

// A copy. Strings become str.
nb::object to_array(const TensorView& tensor);

// The UTF-8 of a str, or the bytes of a bytes, for as long as the object lives.
std::string_view text_of(nb::handle object);

// Bytes that are not UTF-8 become U+FFFD.
nb::str to_str(std::string_view text);

}  // namespace tael::python
