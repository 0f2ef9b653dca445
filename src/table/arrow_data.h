#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// Tables with types cross every boundary in Arrow's C data interface: to and from the module that
// reads Parquet, and to and from Python. It is three plain structs, so it needs no library.

// The interface fixes these layouts, and the macros by which its users avoid declaring them twice.
// NOLINTBEGIN(readability-identifier-naming)
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t n_buffers;
  int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};
#endif
// NOLINTEND(readability-identifier-naming)

namespace tael {

// An empty struct of the interface, for a producer to fill. It is released with its last owner.
template <class Struct>
std::shared_ptr<Struct> make_released() {
  return {new Struct{}, [](Struct* filled) {
            if (filled->release != nullptr) filled->release(filled);
            delete filled;
          }};
}

// A struct for a consumer to release, which keeps the original alive until then. The original has
// no children and no dictionary.
template <class Struct>
Struct share(std::shared_ptr<const Struct> original) {
  Struct copy = *original;
  copy.private_data = new std::shared_ptr<const Struct>(std::move(original));
  copy.release = [](Struct* released) {
    delete static_cast<std::shared_ptr<const Struct>*>(released->private_data);
    released->release = nullptr;
  };
  return copy;
}

using ArrowType = std::shared_ptr<const ArrowSchema>;  // A column's type, with its name.

struct ArrowColumn {
  ArrowType type;
  std::shared_ptr<const ArrowArray> values;
};

// Some rows of some columns, which begin at the same place in each.
struct ArrowBatch {
  int64_t first = 0;
  int64_t rows = 0;
  std::vector<ArrowColumn> columns;
};

// What is wanted of a source.
struct BatchRequest {
  struct Column {
    int32_t index = 0;
    bool prefers_dictionary = false;  // It has few distinct texts.
  };

  std::vector<Column> columns;
  int64_t rows = 0;  // About so many in a batch. A source that holds larger ones may give those.
  int threads = 1;
};

// A table with types, which is read once from start to end, by one thread at a time.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Every column. A batch may have another type for one, as the files of a folder may.
  virtual std::span<const ArrowType> columns() const = 0;
  // The number that messages give its first row.
  virtual int64_t first_row_number() const { return 1; }

  // Called once, before any read. Batches then have these columns, in this order.
  virtual void start(const BatchRequest& request) = 0;
  // False at the end.
  virtual bool read(ArrowBatch& batch) = 0;
  // From 0 to 1, or negative where the size is unknown.
  virtual double share_read() const = 0;
};

// Takes a table with types. It gets at least one batch, which may have no rows.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  virtual void write(const ArrowBatch& batch) = 0;
  virtual void finish() {}
};

}  // namespace tael
