// Uses the library as a customer would: of Tael's headers, only the public ones.

#include "tael/model.h"

#include <cmath>
#include <thread>

#include <gtest/gtest.h>

#include "conformance/allocation_count.h"
#include "support/errors.h"
#include "support/scratch_folder.h"
#include "tael/explain.h"

namespace tael {
namespace {

// One tree: a margin of -1 if the amount is at most 100, else 2.
constexpr std::string_view kStump = R"(tree
version=v4
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx=1
objective=binary sigmoid:1
feature_names=amount age
feature_infos=[0:1000] [18:80]

Tree=0
num_leaves=2
num_cat=0
split_feature=0
threshold=100
decision_type=2
left_child=-1
right_child=-2
leaf_value=-1 2
shrinkage=1

end of trees

pandas_categorical:null
)";

// Protocol buffers, for values and lengths below 128.
std::string number(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}
std::string part(int field, const std::string& bytes) {
  return std::string{static_cast<char>(field << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// In ONNX, y = [10, 20, 30][i], over int64 vectors.
std::string look_up_model() {
  constexpr int kInt64 = 7;
  const std::string vector = part(2, part(1, number(1, kInt64) + part(2, part(1, part(2, "n")))));
  const std::string node = part(1, "t") + part(1, "i") + part(2, "y") + part(4, "Gather");
  const std::string table = number(1, 3) + number(2, kInt64) + part(7, {10, 20, 30}) + part(8, "t");
  const std::string graph = part(1, node) + part(5, table) + part(11, part(1, "i") + vector) +
                            part(12, part(1, "y") + vector);
  return number(1, 8) + part(7, graph) + part(8, number(2, 17));
}

class ModelTest : public testing::Test {
 protected:
  test::ScratchFolder folder_;
  std::string stump_ = folder_.write("stump.txt", kStump);
  std::array<double, 4> rows_ = {50, 30, 500, 30};
  TensorView input_ = TensorView::of(rows_.data(), {2, 2});
};

TEST_F(ModelTest, DescribesItselfAndScores) {
  const Model model = Model::load(stump_);
  ASSERT_EQ(model.inputs().size(), 1);
  EXPECT_EQ(model.inputs()[0].dtype, DType::F64);
  EXPECT_EQ(model.inputs()[0].shape, Shape({-1, 2}));
  EXPECT_EQ(model.inputs()[0].columns.at(1).name, "age");
  EXPECT_EQ(model.outputs().at(0).name, "score");

  Session session(model);
  const Prediction prediction = session.run(input_);
  EXPECT_TRUE(prediction.failed_rows.empty());
  EXPECT_DOUBLE_EQ(prediction.outputs[0].values<double>()[1], 1 / (1 + std::exp(-2.0)));
}

TEST_F(ModelTest, ExplainsARowAgainstAReferenceGroup) {
  const TensorView typical = TensorView::of(rows_.data(), {1, 2});
  ExplainSession first(Model::load(stump_), {.reference = {&typical, 1}});
  ExplainSession copy = first;
  EXPECT_EQ(copy.columns(), std::vector<std::string>({"amount", "age"}));
  const std::span<const double> shares = copy.explain(input_, 1);
  EXPECT_EQ(first.explain(input_, 0)[0], 0);
  EXPECT_EQ(std::vector(shares.begin(), shares.end()), std::vector<double>({3, 0, -1}));
  EXPECT_TRUE(test::fails_with("no row 2", [&] { copy.explain(input_, 2); }));
}

TEST_F(ModelTest, AnEngineFileKeepsEveryOutput) {
  Model::load(stump_).save(folder_.path("stump.tael"));
  Session session(Model::load(folder_.path("stump.tael"), {.outputs = {"margin"}}));
  const std::span<const double> margins = session.run(input_).outputs[0].values<double>();
  EXPECT_EQ(std::vector(margins.begin(), margins.end()), std::vector<double>({-1, 2}));
}

TEST_F(ModelTest, SlipsAreRefusedAndLoseNothing) {
  const Model model = Model::load(stump_);
  EXPECT_TRUE(test::fails_with("not an engine file", [&] { model.save(stump_); }));
  Session session(Model::load(stump_));
  EXPECT_TRUE(test::fails_with("null", [&] { session.run({DType::F64, {1, 2}, nullptr}); }));
}

TEST_F(ModelTest, ThreadsShareAModel) {
  const Model model = Model::load(stump_, {.outputs = {"margin"}});
  const auto score = [&](double amount, double margin) {
    Session session(model);
    const std::array<double, 2> row = {amount, 30};
    for (int call = 0; call < 1000; ++call)
      ASSERT_EQ(session.run(TensorView::of(row.data(), {1, 2})).outputs[0].values<double>()[0],
                margin);
  };
  const std::jthread other(score, 50, -1);
  score(500, 2);
}

TEST_F(ModelTest, ABadRowFailsAloneAndAWarmCallAllocatesNothing) {
  Session session(Model::load(folder_.write("look_up.onnx", look_up_model())));
  std::array<int64_t, 3> indices = {2, 1, 0};
  const TensorView input = TensorView::of(indices.data(), {3});
  session.run(input);

  indices[1] = 3;
  const int64_t allocations = test::allocation_count();
  const Prediction prediction = session.run(input);
  EXPECT_EQ(test::allocation_count(), allocations);
  ASSERT_EQ(prediction.failed_rows.size(), 1);
  EXPECT_EQ(prediction.failed_rows[0], 1);
  EXPECT_NE(session.failure(1), "");
  EXPECT_EQ(session.failure(0), "");
  EXPECT_EQ(prediction.outputs[0].values<int64_t>()[0], 30);
  EXPECT_EQ(prediction.outputs[0].values<int64_t>()[2], 10);
}

TEST_F(ModelTest, MistakesThrow) {
  EXPECT_TRUE(test::fails_with("absent.txt", [&] { Model::load(folder_.path("absent.txt")); }));
  EXPECT_TRUE(test::fails_with("tpu", [&] { Model::load(stump_, {.device = "tpu"}); }));
  const Model model = Model::load(stump_);
  EXPECT_TRUE(test::fails_with("at least 1 thread", [&] { const Session session(model, 0); }));
  EXPECT_TRUE(test::fails_with("[1, 4]",
                               [&] { Session(model).run(TensorView::of(rows_.data(), {1, 4})); }));
}

}  // namespace
}  // namespace tael
