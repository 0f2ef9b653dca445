#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/file.h"
#include "ir/tensor.h"

// NumPy's .npy format, versions 1 to 3.

namespace tael {

bool is_npy(std::string_view start);

struct NpyHeader {
  DType dtype = DType::F32;
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  bool wide_characters = false;  // Strings are UTF-32 rather than bytes.
  size_t item_size = 0;          // As stored.
  size_t data_offset = 0;
};

// `start` is the beginning of the file, with all of the header.
NpyHeader parse_npy_header(std::string_view start);

// The stored elements as a row-major tensor of native elements. It shares `data` where it can.
Tensor decode_npy(const NpyHeader& header, const Buffer& data);

// Every error names the file.
Tensor read_npy(const std::string& path);

// Leaves the commit to the caller. NumPy has no bfloat16, so that is widened to float32.
void write_npy(const TensorView& tensor, OutputFile& file);
// For a tensor of numbers whose elements the caller goes on to write.
void write_npy_header(DType dtype, const Shape& shape, OutputFile& file);

}  // namespace tael
