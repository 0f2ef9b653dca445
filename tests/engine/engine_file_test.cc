#include "engine/engine_file.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "base/file.h"
#include "base/hash.h"
#include "compiler/passes.h"
#include "engine/graph_record.h"
#include "engine/runner.h"
#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "support/errors.h"
#include "support/forest_recipe.h"
#include "support/graph_case.h"
#include "support/scratch_folder.h"

namespace tael::test {
namespace {

// A little of everything that the format holds.
CaseBuilder small_model() {
  CaseBuilder c;
  Graph& graph = c.graph;
  const ForestRecipe recipe{
      .name = "", .trees = 2, .most_leaves = 3, .features = 2, .categories = 3, .linear = true};
  const ValueId margin = add_forest(graph, c.input(DType::F32, {2}),
                                    std::make_shared<Forest>(grow_forest(recipe, DType::F32, 1)));
  c.output(add_map(graph, c.dense(margin, 2), [](Expr x) { return sigmoid(x * x); }));
  const Dim length = c.symbol("length", 5);
  const std::string grades[] = {"A", "", "C\xc3\xa9"};
  const ValueId ids =
      add_slice(graph, c.input(DType::I64, {length}, 2), 1, 1, floor_div(length, 2));
  c.output(add_gather(graph, graph.add_constant(Tensor::of_strings({3}, grades)), ids, 0));
  canonicalize(graph);
  graph.inputs[0].columns = {{"age"},
                             {"job", 0, {"clerk", "chef"}, false, UnknownCategory::Missing}};
  graph.outputs[0] = {"score", graph.outputs[0].value, OutputRole::Score, false, {"good", "bad"}};
  graph.states = {{"x0", "score"}};
  graph.format = "ONNX";
  graph.facts = {{"objective", "binary", true}};
  graph.source_layers = {{"head", "Gemm"}};
  return c;
}

Buffer file_of(const Graph& graph) {
  const ScratchFolder folder;
  write_engine_file(graph, folder.path("model.tael"));
  return read_file(folder.path("model.tael"));
}

TEST(EngineFile, KeepsTheWholeModel) {
  const Buffer file = file_of(small_model().graph);
  const Graph graph = read_engine_file(file);
  EXPECT_EQ(file_of(graph).text(), file.text());
  EXPECT_EQ(graph.inputs[0].columns[1].categories[1], "chef");
  EXPECT_EQ(graph.inputs[0].columns[1].unknown, UnknownCategory::Missing);
  EXPECT_EQ(graph.outputs[0].labels[1], "bad");
  EXPECT_EQ(graph.states[0].output, "score");
  EXPECT_TRUE(graph.facts[0].announce);
  EXPECT_EQ(graph.describe(graph.type(graph.outputs[1].value)),
            "string [batch, floor_div(length, 2)]");
  EXPECT_EQ(forest_of(graph.nodes[0]).nodes[0].cover,
            forest_of(small_model().graph.nodes[0]).nodes[0].cover);
}

TEST(EngineFile, UsesItsWeightsWhereTheyLie) {
  const Buffer file = file_of(small_model().graph);
  const Graph graph = read_engine_file(file);
  const std::byte* weights = graph.constant(graph.nodes[1].inputs[1])->buffer().data();
  EXPECT_TRUE(weights > file.data() && weights < file.data() + file.size());
  EXPECT_EQ((weights - file.data()) % 64, 0);
}

TEST(EngineFile, NoticesAnyChangedByteAndAnyCut) {
  const Buffer file = file_of(small_model().graph);
  for (size_t at = 0; at < file.size(); ++at) {
    file.data()[at] ^= std::byte{0x10};
    ASSERT_TRUE(fails_with("damaged", [&] { read_engine_file(file); })) << "at byte " << at;
    file.data()[at] ^= std::byte{0x10};
    ASSERT_TRUE(fails_with("damaged", [&] { read_engine_file(file.slice(0, at)); }))
        << "cut at " << at;
  }
}

TEST(EngineFile, NamesAVersionThatItCannotRead) {
  const Buffer file = file_of(small_model().graph);
  file.as<uint32_t>()[4] = 2;
  file.as<uint64_t>()[1] = checksum(file.bytes().subspan(16, 24 + 32 * file.as<uint64_t>()[4]));
  EXPECT_TRUE(fails_with("has format 2 and numerics 1", [&] { read_engine_file(file); }));
}

// A checksum does not stop a file that was written wrong. Each is refused, or is safe to run.
TEST(EngineFile, SurvivesAnyDescription) {
  const CaseBuilder model = small_model();
  const GraphRecord record = encode_graph(model.graph);
  const TensorView inputs[] = {model.samples[0].view(), model.samples[1].view()};
  int refused = 0;
  int ran = 0;
  for (std::byte& byte : std::span(record.description.data(), record.description.size())) {
    for (const std::byte flip : {std::byte{0x01}, std::byte{0x82}}) {
      byte ^= flip;
      try {
        Runner(std::make_shared<Engine>(decode_graph(record), *make_cpu_backend())).run(inputs);
        ++ran;
      } catch (const Error&) {
        ++refused;
      }
      byte ^= flip;
    }
  }
  EXPECT_GT(ran, 0);
  EXPECT_GT(refused, ran);
}

}  // namespace
}  // namespace tael::test
