#include <algorithm>

#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include "base/error.h"
#include "modules/arrow/common.h"

namespace tael::arrow_files {
namespace {

// A row group is held until it is whole.
constexpr int64_t kCellsInRowGroup = 2 << 20;

// Holds what the library writes, so that a failure to store it never passes through the library.
class HeldBytes : public arrow::io::OutputStream {
 public:
  std::string take() { return std::exchange(bytes_, {}); }

  using arrow::io::OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    bytes_.append(static_cast<const char*>(data), size);
    position_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::string bytes_;
  int64_t position_ = 0;
};

void check_written(const arrow::Status& status) {
  if (!status.ok()) fail(ErrorCode::Io, "cannot write Parquet: {}", status.message());
}

template <class T>
T written(arrow::Result<T> result) {
  check_written(result.status());
  return std::move(result).ValueUnsafe();
}

class ParquetSink : public BatchSink {
 public:
  explicit ParquetSink(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

  void write(const ArrowBatch& batch) override {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const ArrowColumn& column : batch.columns) {
      ArrowSchema type = share(column.type);
      ArrowArray values = share(column.values);
      fields.push_back(written(arrow::ImportField(&type)));
      arrays.push_back(written(arrow::ImportArray(&values, fields.back()->type()))
                           ->Slice(batch.first, batch.rows));
    }
    const std::shared_ptr<arrow::Schema> schema = arrow::schema(std::move(fields));
    if (!writer_) open(*schema);
    check_written(writer_->WriteRecordBatch(*arrow::RecordBatch::Make(schema, batch.rows, arrays)));
    write_(bytes_->take());
  }

  void finish() override {
    check_written(writer_->Close());
    write_(bytes_->take());
  }

 private:
  void open(const arrow::Schema& schema) {
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(arrow::system_memory_pool())
        ->max_row_group_length(std::max<int64_t>(kCellsInRowGroup / schema.num_fields(), 1024))
        ->enable_page_checksum()
        ->disable_dictionary();
    // Scores neither repeat nor compress.
    for (const std::shared_ptr<arrow::Field>& field : schema.fields()) {
      if (field->type()->id() == arrow::Type::LARGE_STRING)
        properties.enable_dictionary(field->name());
      if (field->type()->id() != arrow::Type::FLOAT)
        properties.compression(field->name(), arrow::Compression::SNAPPY);
    }
    // Parquet has no durations, so only Arrow's own schema can say that a column holds them.
    const auto extras = parquet::ArrowWriterProperties::Builder().store_schema()->build();
    writer_ = written(parquet::arrow::FileWriter::Open(schema, arrow::system_memory_pool(), bytes_,
                                                       properties.build(), extras));
  }

  std::function<void(std::string_view)> write_;
  std::shared_ptr<HeldBytes> bytes_ = std::make_shared<HeldBytes>();
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

std::unique_ptr<BatchSink> make_parquet_writer(std::function<void(std::string_view)> write) {
  return std::make_unique<ParquetSink>(std::move(write));
}

}  // namespace tael::arrow_files
