#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>

#include "modules/arrow/common.h"

namespace tael::arrow_files {
namespace {

// Arrow's own format, of which Feather is another name. It is read a whole batch at a time.
class IpcSource : public BatchSource {
 public:
  IpcSource(const InputFile& file, bool is_stream)
      : memory_(std::make_shared<LimitedMemory>(file)) {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = memory_->pool();
    options.use_threads = false;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    if (is_stream) {
      // A view of just the file's bytes, so that no message can ask for more than there are.
      stream_ = checked(arrow::ipc::RecordBatchStreamReader::Open(
          checked(arrow::io::RandomAccessFile::GetStream(file, 0, checked(file->GetSize()))),
          options));
    } else {
      file_ = checked(arrow::ipc::RecordBatchFileReader::Open(file, options));
    }
    types_ = export_types(is_stream ? *stream_->schema() : *file_->schema());
  }

  std::span<const ArrowType> columns() const override { return types_; }
  void start(const BatchRequest& request) override { wanted_ = request.columns; }

  bool read(ArrowBatch& batch) override {
    if (file_ && batches_read_ == file_->num_record_batches()) return false;
    const std::shared_ptr<arrow::RecordBatch> stored =
        checked(file_ ? file_->ReadRecordBatch(batches_read_++) : stream_->Next());
    if (stored == nullptr) return false;
    check(stored->Validate());
    batch = {0, stored->num_rows()};
    for (const BatchRequest::Column& column : wanted_) {
      batch.columns.push_back(export_column(*stored->schema()->field(column.index),
                                            *stored->column(column.index), memory_));
    }
    return true;
  }

  double share_read() const override {
    return file_ ? static_cast<double>(batches_read_) / std::max(file_->num_record_batches(), 1)
                 : -1;
  }

 private:
  std::shared_ptr<LimitedMemory> memory_;  // It must outlast the readers, of which one is set.
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> file_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::vector<ArrowType> types_;
  std::vector<BatchRequest::Column> wanted_;
  int batches_read_ = 0;
};

}  // namespace

std::unique_ptr<BatchSource> open_ipc(const InputFile& file, bool is_stream) {
  return std::make_unique<IpcSource>(file, is_stream);
}

}  // namespace tael::arrow_files
