#include <algorithm>
#include <optional>

#include <arrow/array/concatenate.h>
#include <arrow/chunked_array.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include "base/thread_pool.h"
#include "modules/arrow/common.h"

namespace tael::arrow_files {
namespace {

// A batch has fewer rows where they are so long that it would be larger than this.
constexpr int64_t kMostBatchBytes = 64 << 20;

// The library gives most failures as a status, and throws the rest.
template <class Work>
decltype(auto) catching(Work work) {
  try {
    return work();
  } catch (const parquet::ParquetException& exception) {
    check(arrow::Status::IOError(exception.what()));
    throw;
  }
}

// Each wanted column has a reader of its own, which holds one page at a time.
class ParquetSource : public BatchSource {
 public:
  explicit ParquetSource(InputFile file)
      : memory_(std::make_shared<LimitedMemory>(file)), file_(std::move(file)) {
    // Spark's times in 96 bits may lie beyond the 584 years that nanoseconds can count.
    properties_.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    properties_.set_arrow_extensions_enabled(true);
    properties_.set_pre_buffer(false);
    open_reader();
    check(catching([&] { return reader_->GetSchema(&schema_); }));
    types_ = export_types(*schema_);
  }

  std::span<const ArrowType> columns() const override { return types_; }

  void start(const BatchRequest& request) override {
    request_ = request;
    for (const auto [index, prefers_dictionary] : request.columns) {
      const parquet::arrow::SchemaField& field = reader_->manifest().schema_fields[index];
      if (prefers_dictionary && field.is_leaf())
        properties_.set_read_dictionary(field.column_index, true);
    }
    open_reader();
    for (const BatchRequest::Column& column : request.columns)
      check(catching([&] { return reader_->GetColumn(column.index, &readers_.emplace_back()); }));
    // The job's other threads are busy with the batches that came before.
    threads_.emplace(std::clamp<int>(std::ssize(readers_), 1, std::max(1, request.threads / 2)));
  }

  bool read(ArrowBatch& batch) override {
    if (!catching([&] { return find_rows(); })) return false;
    batch = {0, std::min(rows_left_in_group_, rows_in_batch_)};
    batch.columns.resize(readers_.size());
    threads_->for_each(std::ssize(readers_), [&](int64_t i, int /*worker*/) {
      batch.columns[i] = catching([&] { return read_column(i, batch.rows); });
    });
    rows_left_in_group_ -= batch.rows;
    rows_read_ += batch.rows;
    return true;
  }

  double share_read() const override {
    const int64_t all = metadata_->num_rows();
    return rows_read_ >= all ? 1 : static_cast<double>(rows_read_) / static_cast<double>(all);
  }

 private:
  void open_reader() {
    parquet::ReaderProperties reading(memory_->pool());
    reading.enable_buffered_stream();
    reading.set_page_checksum_verification(true);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(file_, reading, metadata_));
    reader_ = checked(catching(
        [&] { return builder.memory_pool(memory_->pool())->properties(properties_)->Build(); }));
    metadata_ = reader_->parquet_reader()->metadata();
  }

  // Moves on to a row group that has rows left. A batch lies within one, and so has one dictionary.
  bool find_rows() {
    while (rows_left_in_group_ <= 0) {
      if (next_group_ == metadata_->num_row_groups()) return false;
      const std::unique_ptr<parquet::RowGroupMetaData> group = metadata_->RowGroup(next_group_++);
      rows_left_in_group_ = group->num_rows();
      if (rows_left_in_group_ < 0) check(arrow::Status::Invalid("a row group's size is negative"));
      const int64_t row_bytes =
          group->total_byte_size() / std::max<int64_t>(rows_left_in_group_, 1);
      rows_in_batch_ =
          std::clamp<int64_t>(kMostBatchBytes / std::max<int64_t>(row_bytes, 1), 1, request_.rows);
    }
    return true;
  }

  ArrowColumn read_column(int64_t which, int64_t rows) {
    const arrow::Field& field = *schema_->field(request_.columns[which].index);
    std::shared_ptr<arrow::ChunkedArray> chunks;
    check(readers_[which]->NextBatch(rows, &chunks));
    if (chunks == nullptr || chunks->length() != rows)
      check(arrow::Status::Invalid("the column '", field.name(), "' has too few rows"));
    const std::shared_ptr<arrow::Array> values =
        chunks->num_chunks() == 1 ? chunks->chunk(0)
                                  : checked(arrow::Concatenate(chunks->chunks(), memory_->pool()));
    return export_column(field, *values, memory_);
  }

  std::shared_ptr<LimitedMemory> memory_;  // It must outlast all that is below.
  InputFile file_;
  parquet::ArrowReaderProperties properties_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<ArrowType> types_;

  BatchRequest request_;
  std::vector<std::unique_ptr<parquet::arrow::ColumnReader>> readers_;
  std::optional<ThreadPool> threads_;
  int next_group_ = 0;
  int64_t rows_left_in_group_ = 0;
  int64_t rows_in_batch_ = 0;
  int64_t rows_read_ = 0;
};

}  // namespace

std::unique_ptr<BatchSource> open_parquet(InputFile file) {
  return std::make_unique<ParquetSource>(std::move(file));
}

}  // namespace tael::arrow_files
