#include "table/arrow_stream.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"

namespace tael {
namespace {

class StreamSource : public BatchSource {
 public:
  StreamSource(ArrowArrayStream& stream, int64_t rows) : rows_(rows) {
    *stream_ = stream;
    stream.release = nullptr;
    const auto schema = make_released<ArrowSchema>();
    check(stream_->get_schema(stream_.get(), schema.get()));
    if (std::string_view(schema->format) != "+s")
      fail(ErrorCode::InvalidArgument, "expected a table, not a single column");
    for (int64_t i = 0; i < schema->n_children; ++i)
      types_.emplace_back(schema, schema->children[i]);
  }

  std::span<const ArrowType> columns() const override { return types_; }
  int64_t first_row_number() const override { return 0; }
  void start(const BatchRequest& request) override { wanted_ = request.columns; }

  bool read(ArrowBatch& batch) override {
    const auto array = make_released<ArrowArray>();
    check(stream_->get_next(stream_.get(), array.get()));
    if (array->release == nullptr) return false;
    batch = {array->offset, array->length};
    for (const BatchRequest::Column& column : wanted_)
      batch.columns.push_back({types_[column.index], {array, array->children[column.index]}});
    rows_read_ += batch.rows;
    return true;
  }

  double share_read() const override {
    return rows_ <= 0 ? -1 : static_cast<double>(rows_read_) / static_cast<double>(rows_);
  }

 private:
  void check(int error) const {
    if (error == 0) return;
    const char* message = stream_->get_last_error(stream_.get());
    fail(ErrorCode::InvalidArgument, "the table's stream failed: {}",
         message ? message : "it gives no cause");
  }

  std::shared_ptr<ArrowArrayStream> stream_ = make_released<ArrowArrayStream>();
  std::vector<ArrowType> types_;
  std::vector<BatchRequest::Column> wanted_;
  int64_t rows_;
  int64_t rows_read_ = 0;
};

// A stream's schema and its batches are structs, with a child for each column.
template <class Struct>
void add_children(Struct& parent, const ArrowBatch& batch,
                  std::shared_ptr<const Struct> ArrowColumn::* part) {
  struct Children {
    std::vector<std::shared_ptr<Struct>> owned;
    std::vector<Struct*> pointers;
  };
  auto* children = new Children;
  for (const ArrowColumn& column : batch.columns) {
    children->pointers.push_back(children->owned.emplace_back(make_released<Struct>()).get());
    *children->pointers.back() = share(column.*part);
  }
  parent.n_children = std::ssize(batch.columns);
  parent.children = children->pointers.data();
  parent.private_data = children;
  parent.release = [](Struct* released) {
    delete static_cast<Children*>(released->private_data);
    released->release = nullptr;
  };
}

struct StreamCursor {
  std::shared_ptr<const HeldBatches> table;
  size_t next = 0;

  static StreamCursor& of(ArrowArrayStream* stream) {
    return *static_cast<StreamCursor*>(stream->private_data);
  }
};

}  // namespace

std::unique_ptr<BatchSource> read_arrow_stream(ArrowArrayStream& stream, int64_t rows) {
  return std::make_unique<StreamSource>(stream, rows);
}

ArrowArrayStream make_arrow_stream(std::shared_ptr<const HeldBatches> table) {
  ArrowArrayStream made{.private_data = new StreamCursor{std::move(table)}};
  made.get_schema = [](ArrowArrayStream* stream, ArrowSchema* schema) {
    *schema = {.format = "+s", .name = ""};
    add_children(*schema, StreamCursor::of(stream).table->batches()[0], &ArrowColumn::type);
    return 0;
  };
  made.get_next = [](ArrowArrayStream* stream, ArrowArray* array) {
    static const void* no_validity = nullptr;
    StreamCursor& cursor = StreamCursor::of(stream);
    *array = {};
    if (cursor.next == cursor.table->batches().size()) return 0;
    const ArrowBatch& batch = cursor.table->batches()[cursor.next++];
    *array = {.length = batch.rows, .offset = batch.first, .n_buffers = 1, .buffers = &no_validity};
    add_children(*array, batch, &ArrowColumn::values);
    return 0;
  };
  made.get_last_error = [](ArrowArrayStream* /*stream*/) -> const char* { return nullptr; };
  made.release = [](ArrowArrayStream* stream) {
    delete &StreamCursor::of(stream);
    stream->release = nullptr;
  };
  return made;
}

}  // namespace tael
