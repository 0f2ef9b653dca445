#include "modules/arrow/common.h"

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/error.h"
#include "base/module.h"

namespace tael::arrow_files {
namespace {

constexpr int64_t kBytesAllowedFreely = int64_t{1} << 30;
constexpr int64_t kMostRatio = 32;

std::unique_ptr<BatchSource> open_source(InputFile file) {
  const std::string start =
      checked(file->ReadAt(0, std::min<int64_t>(6, checked(file->GetSize()))))->ToString();
  check(file->Seek(0));
  if (start.starts_with("PAR1")) return open_parquet(std::move(file));
  if (start == "ARROW1" || start.starts_with("\xFF\xFF\xFF\xFF"))
    return open_ipc(file, start != "ARROW1");
  fail(ErrorCode::InvalidArgument,
       "it is {}, and a folder of tables may hold only Parquet or Arrow files",
       start.empty() ? "empty" : "in another format");
}

class ArrowFiles : public ArrowModule {
  std::unique_ptr<BatchSource> open_file(const std::string& path) const override {
    auto file = arrow::io::ReadableFile::Open(path, arrow::system_memory_pool());
    if (!file.ok()) fail(ErrorCode::Io, "cannot open the file: {}", file.status().ToString());
    return open_source(*std::move(file));
  }

  std::unique_ptr<BatchSource> open_bytes(std::string bytes) const override {
    return open_source(
        std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(bytes))));
  }

  std::unique_ptr<BatchSink> make_parquet_sink(
      std::function<void(std::string_view)> write) const override {
    return make_parquet_writer(std::move(write));
  }
};

}  // namespace

void check(const arrow::Status& status) {
  if (status.ok()) return;
  const std::string why = status.message().substr(0, status.message().find('\n'));
  if (status.IsOutOfMemory() || why.find("Out of memory") != why.npos) {
    fail(ErrorCode::InvalidArgument,
         "reading it needs more memory than 1 GiB and {} times its size, which is the limit; if it "
         "is not damaged, write it again with smaller pages or batches",
         kMostRatio);
  }
  if (status.IsNotImplemented())
    fail(ErrorCode::InvalidArgument, "the file has something that Arrow cannot read: {}", why);
  fail(ErrorCode::InvalidArgument, "the file is damaged, cut short or encrypted: {}", why);
}

LimitedMemory::LimitedMemory(const InputFile& file)
    : counted_(arrow::system_memory_pool()),
      limited_(&counted_, kBytesAllowedFreely + kMostRatio * checked(file->GetSize())) {}

std::vector<ArrowType> export_types(const arrow::Schema& schema) {
  std::vector<ArrowType> types;
  for (const std::shared_ptr<arrow::Field>& field : schema.fields()) {
    const auto type = make_released<ArrowSchema>();
    check(arrow::ExportField(*field, type.get()));
    types.push_back(type);
  }
  return types;
}

ArrowColumn export_column(const arrow::Field& field, const arrow::Array& array,
                          std::shared_ptr<LimitedMemory> memory) {
  // Values of a fixed width have no offsets, and need no pass over them.
  const arrow::Type::type id = array.type_id();
  check(arrow::is_primitive(id) || arrow::is_decimal(id) ? array.Validate() : array.ValidateFull());
  struct Exported {
    std::shared_ptr<LimitedMemory> memory;  // It goes last.
    std::shared_ptr<ArrowArray> values = make_released<ArrowArray>();
  };
  const auto exported = std::make_shared<Exported>(Exported{std::move(memory)});
  const auto type = make_released<ArrowSchema>();
  check(arrow::ExportField(*field.WithType(array.type()), type.get()));
  check(arrow::ExportArray(array, exported->values.get()));
  return {type, {exported, exported->values.get()}};
}

}  // namespace tael::arrow_files

TAEL_EXPORT_MODULE(tael::ArrowModule, tael::arrow_files::ArrowFiles)
