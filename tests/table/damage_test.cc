#include <filesystem>
#include <random>

#include <gtest/gtest.h>

#include "support/scratch_folder.h"
#include "table/npy.h"
#include "table/row_reader.h"

namespace tael {
namespace {

using namespace std::string_literals;

int64_t count_good_rows(const std::string& path, const RowSchema& schema,
                        const TableOptions& options) {
  const std::unique_ptr<Table> table = open_table(path, schema, options);
  RowReader reader(*table, schema);
  int64_t rows = 0;
  for (Block block; table->read(block);) {
    reader.start(block);
    while (reader.read(2)) rows += reader.good_rows();
  }
  return rows;
}

std::string npy_file(const test::ScratchFolder& folder) {
  OutputFile file(folder.path("array.npy"));
  write_npy(Tensor::of<float>({2, 3}, {7, 1, 0, 8, 2, 1}).view(), file);
  file.commit();
  return std::string(read_file(folder.path("array.npy")).text());
}

void damage(std::string& bytes, std::mt19937& random) {
  const std::string favourites = ",;\t\"\r\n{}[]:. -019e\\#\0\xE4\xFF"s;
  const size_t at = random() % (bytes.size() + 1);
  const char c = favourites[random() % favourites.size()];
  switch (random() % 4) {
    case 0: bytes.insert(at, 1 + random() % 3, c); break;
    case 1: bytes.replace(at, 1, 1, c); break;
    case 2: bytes.erase(at, random() % 12); break;
    default: bytes.insert(at, bytes.substr(random() % (bytes.size() + 1), 10));
  }
}

TEST(Table, ADamagedFileIsReadOrRefusedButNeverCrashes) {
  const test::ScratchFolder folder;
  const std::string samples[] = {
      "Title,,\r\nid,amount,kind\r\n\"a,\"\"1\",\"1,234.5\",x\r\n,,\r\nb,NA,\r\n",
      "sep=;\nid;amount;kind\nM\xFCller;1.234,5;x\nb;(2);y\n",
      "{\"id\":\"\\u00e4\",\"amount\":1.5,\"kind\":\"x\"}\n{\"id\":2,\"amount\":NaN}\n",
      "[{\"id\":1,\"amount\":1,\"kind\":\"x\"},\n{\"id\":2,\"amount\":2,\"kind\":\"y\"}]",
      npy_file(folder),
  };
  Graph graph;
  graph.add_input("features", {DType::F32, {Dim::symbol(kBatchSymbol), 2}},
                  {{.name = "amount"}, {.name = "kind", .categories = {"x", "y"}}});
  const RowSchema schema(graph);

  std::mt19937 random(1);
  for (const std::string& sample : samples) {
    ASSERT_EQ(count_good_rows(folder.write("table", sample), schema, {.id = "1"}), 2) << sample;
    for (int trial = 0; trial < 1000; ++trial) {
      std::string bytes = sample;
      for (int count = 1 + random() % 3; count > 0; --count) damage(bytes, random);
      std::filesystem::remove(folder.path("table"));  // Truncating it would wait for the disk.
      try {
        count_good_rows(folder.write("table", bytes), schema,
                        {.id = "1", .by_position = trial % 2 == 0});
      } catch (const Error& error) {
        ASSERT_NE(error.code(), ErrorCode::Internal) << testing::PrintToString(bytes);
      }
    }
  }
}

}  // namespace
}  // namespace tael
