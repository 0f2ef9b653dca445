// CSV, JSON Lines, NPY and gzip, for a model with names and for one without.

#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/targets.h"
#include "table/npy.h"
#include "table/row_reader.h"

namespace tael::test {
namespace {

RowSchema schema_of(DType dtype, std::vector<Column> columns) {
  Graph graph;
  graph.add_input("features", {dtype, {Dim::symbol(kBatchSymbol), 2}}, std::move(columns));
  return RowSchema(graph);
}

void read_all(const std::string& path, const RowSchema& schema, const TableOptions& options) {
  const std::unique_ptr<Table> table = open_table(path, schema, options);
  RowReader reader(*table, schema);
  for (Block block; table->read(block);) {
    reader.start(block);
    while (reader.read(2)) {
      insist(std::ssize(reader.rows()) == reader.good_rows() + !reader.problem().empty(),
             "every row is in the batch or has a problem");
    }
  }
  table->notes();
}

}  // namespace

void fuzz_table(std::string_view bytes) {
  static const RowSchema named =
      schema_of(DType::F32, {{.name = "amount"}, {.name = "kind", .categories = {"x", "y"}}});
  static const RowSchema unnamed = schema_of(DType::I64, {});
  static const int file = memfd_create("table", 0);
  insist(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == bytes.size(),
         "the input can be stored");
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  if (is_npy(bytes)) read_npy(path);
  try {
    read_all(path, named, {.id = "1", .by_position = is_npy(bytes)});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Internal) throw;
    read_all(path, unnamed, {.id = "1"});
  }
}

}  // namespace tael::test
