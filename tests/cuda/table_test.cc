// Embedding tables under a memory budget.

#include <cstring>
#include <thread>

#include "backends/cuda/codegen/tables.h"
#include "backends/reference/reference_backend.h"
#include "cuda/on_gpu.h"
#include "ops/gather.h"

namespace tael::cuda {
namespace {

constexpr int64_t kTableRows = 5000;

Graph look_up_in(DType dtype, int64_t width) {
  test::CaseBuilder c;
  c.output(
      add_gather(c.graph, c.weights({kTableRows, width}, 100, dtype), c.input(DType::I64, {4}), 0));
  return c.graph;
}

// Both sides of one graph, for one caller.
class LookUps {
 public:
  LookUps(std::shared_ptr<const Engine> engine, uint64_t seed)
      : random_(seed),
        gpu_(engine),
        reference_(std::make_shared<Engine>(engine->graph(), *make_reference_backend())) {}

  void expect_agree(int64_t rows, int64_t least_id, int64_t most_id) {
    Tensor ids(DType::I64, {rows, 4});
    for (int64_t& id : ids.mutable_values<int64_t>()) id = random_.between(least_id, most_id);
    const std::array inputs{ids.view()};
    const Results expected = reference_.run(inputs);
    const Results got = gpu_.run(inputs);
    ASSERT_TRUE(std::ranges::equal(got.faults, expected.faults));
    const TensorView& output = expected.outputs[0];
    ASSERT_EQ(std::memcmp(got.outputs[0].data, output.data, byte_size(output.dtype, output.shape)),
              0);
  }

 private:
  test::Random random_;
  Runner gpu_;
  Runner reference_;
};

std::shared_ptr<const Engine> with_budget(const Graph& graph, int64_t bytes) {
  return std::make_shared<Engine>(graph, *make_cuda_backend(0, {.table_bytes = bytes}));
}

TEST(TableBudget, KeepsSmallTablesWholeAndSharesTheRest) {
  test::CaseBuilder c;
  const ValueId ids = c.input(DType::I64, {});
  std::vector<ValueId> tables;
  for (const int64_t rows : {9000, 10, 3000}) {
    tables.push_back(c.weights({rows, 4}));
    c.output(add_gather(c.graph, tables.back(), ids, 0));
  }
  budget_tables(c.graph, 160 + 50'000);
  EXPECT_EQ(c.graph.nodes[1].attributes.size(), 1);
  EXPECT_EQ(table_layout(c.graph, tables[0]).slots, 1000);
  EXPECT_EQ(table_layout(c.graph, tables[2]).slots, 1000);
}

TEST_F(OnGpu, TheTableBudgetChangesNoBit) {
  for (const auto& [dtype, width] :
       {std::pair{DType::F32, 16}, {DType::F32, 3}, {DType::F32, 200}, {DType::I8, 7}}) {
    for (const int64_t bytes : {0, 20'000}) {
      LookUps look_ups(with_budget(look_up_in(dtype, width), bytes), 1);
      for (const int64_t rows : {1, 60, 1, 60, 60})
        look_ups.expect_agree(rows, -kTableRows - 50, kTableRows + 50);
    }
  }
}

TEST_F(OnGpu, HotRowsComeToStayWithinTheBudget) {
  constexpr int64_t kBytes = kTableRows * 64 / 4;
  const auto engine = with_budget(look_up_in(DType::F32, 16), kBytes);
  const Program& program = engine->program();
  EXPECT_LE(program.memory_use(std::array<int64_t, 1>{1}).weight_bytes, kBytes + 64);

  LookUps look_ups(engine, 1);
  look_ups.expect_agree(1, 4000, 4000);
  EXPECT_GT(program.table_reads().from_host, 0);
  for (int call = 0; call < 20; ++call) look_ups.expect_agree(50, 4000, 4100);
  const TableReads warm = program.table_reads();
  look_ups.expect_agree(50, 4000, 4100);
  EXPECT_EQ(program.table_reads().from_device - warm.from_device, 200);
  EXPECT_EQ(program.table_reads().from_host, warm.from_host);
}

TEST_F(OnGpu, CallersFightOverAFewSlotsAndNeverSeeAMixedRow) {
  const auto engine = with_budget(look_up_in(DType::F32, 200), 5000);
  std::vector<std::jthread> callers;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    callers.emplace_back([=] {
      LookUps look_ups(engine, seed);
      for (int call = 0; call < 300; ++call) look_ups.expect_agree(64, 0, 17);
    });
  }
}

}  // namespace
}  // namespace tael::cuda
