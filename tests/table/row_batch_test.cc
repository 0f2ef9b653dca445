#include "table/row_batch.h"

#include <cmath>

#include <gtest/gtest.h>

namespace tael {
namespace {

Graph mixed_inputs() {
  Graph graph;
  const Dim batch = Dim::symbol(kBatchSymbol);
  graph.add_input("features", {DType::F32, {batch, 3}},
                  {{.name = "loan_amount"},
                   {.name = "region", .categories = {"EU", "NA", " padded"}},
                   {.name = "term",
                    .categories = {"36", "60"},
                    .numeric_categories = true,
                    .unknown = UnknownCategory::Missing}});
  graph.add_input("card", {DType::I64, {batch}});
  graph.add_input("note", {DType::String, {batch, 1}});
  return graph;
}

using Members = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// As a server would bind a JSON object.
std::optional<BadCell> add_object(const RowSchema& schema, RowBatch& batch, Members members) {
  std::vector<std::string_view> cells(schema.fields().size());
  for (const auto& [name, text] : members) cells[schema.find(name).value()] = text;
  return batch.add_row(cells, DecimalMark::PointOnly);
}

TEST(RowBatch, BindsObjectsWithNamedMembers) {
  const RowSchema schema(mixed_inputs());
  RowBatch batch(schema);
  EXPECT_FALSE(add_object(schema, batch,
                          {{"note", "kept"},
                           {"Loan Amount", "0.1"},
                           {"region", "NA"},
                           {"term", "60.0"},
                           {"card", "9007199254740993"}}));
  EXPECT_TRUE(batch.unknown_fields().empty());
  EXPECT_FALSE(add_object(schema, batch, {{"region", "padded"}, {"term", "48"}, {"card", "7"}}));
  ASSERT_EQ(batch.unknown_fields().size(), 1);
  EXPECT_EQ(batch.unknown_fields()[0], schema.find("term"));

  const std::span<const TensorView> tensors = batch.tensors();
  ASSERT_EQ(tensors[0].shape, Shape({2, 3}));
  const std::span<const float> features = tensors[0].values<float>();
  EXPECT_EQ(features[0], 0.1F);
  EXPECT_EQ(features[1], 1);
  EXPECT_EQ(features[2], 1);
  EXPECT_TRUE(std::isnan(features[3]));
  EXPECT_EQ(features[4], 2);
  EXPECT_TRUE(std::isnan(features[5]));
  EXPECT_EQ(tensors[1].values<int64_t>()[0], 9007199254740993);
  EXPECT_EQ(tensors[2].values<std::string_view>()[0], "kept");
  EXPECT_EQ(tensors[2].values<std::string_view>()[1], "");
}

TEST(RowBatch, LeavesOutARowWithABadCell) {
  const RowSchema schema(mixed_inputs());
  RowBatch batch(schema);
  const std::optional<BadCell> bad = add_object(schema, batch, {{"region", "eu"}, {"card", "1"}});
  ASSERT_TRUE(bad);
  EXPECT_EQ(bad->field, schema.find("region"));
  EXPECT_EQ(bad->reason, "the model was not trained on the category 'eu'; did you mean 'EU'?");
  EXPECT_EQ(add_object(schema, batch, {{"card", "1.5"}}).value().field, schema.find("card"));
  EXPECT_EQ(batch.rows(), 0);
}

}  // namespace
}  // namespace tael
