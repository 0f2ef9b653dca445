#pragma once

#include <memory>
#include <string>
#include <vector>

#include <arrow/c/abi.h>
#include <arrow/io/type_fwd.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "table/modules.h"

// This module reads Parquet and Arrow's IPC format, and writes Parquet, with Arrow's own libraries.
// Arrays leave and enter it through the C data interface, so nothing else in Tael links Arrow.

namespace tael::arrow_files {

using InputFile = std::shared_ptr<arrow::io::RandomAccessFile>;

std::unique_ptr<BatchSource> open_parquet(InputFile file);
std::unique_ptr<BatchSource> open_ipc(const InputFile& file, bool is_stream);
std::unique_ptr<BatchSink> make_parquet_writer(std::function<void(std::string_view)> write);

// Throws what a failure in reading means to the user.
void check(const arrow::Status& status);

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

// The memory for reading one file. A few bytes of a file can ask for terabytes, so it has a limit.
class LimitedMemory {
 public:
  explicit LimitedMemory(const InputFile& file);

  arrow::MemoryPool* pool() { return &limited_; }

 private:
  arrow::ProxyMemoryPool counted_;
  arrow::CappedMemoryPool limited_;
};

std::vector<ArrowType> export_types(const arrow::Schema& schema);
// Checks that the array is sound, since its readers trust every offset. It keeps the memory alive.
ArrowColumn export_column(const arrow::Field& field, const arrow::Array& array,
                          std::shared_ptr<LimitedMemory> memory);

}  // namespace tael::arrow_files
