// What the conformance suite leaves out: pinned inputs, changing lengths, and models that come and
// go. These need a GPU.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "cuda/on_gpu.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael::cuda {
namespace {

using test::CaseBuilder;

// A case on the GPU, with the reference beside it.
class Subject {
 public:
  Subject(std::string_view name, const Backend& gpu)
      : Subject(test::find_case(test::graph_cases(), name), gpu) {}

  Subject(const test::GraphCase& source, const Backend& gpu,
          const Backend& reference = *make_reference_backend())
      : built_(source.build()),
        gpu_(std::make_shared<Engine>(built_.graph, gpu)),
        reference_(std::make_shared<Engine>(built_.graph, reference)) {}

  // Fills inputs of these extents by going round the samples, in pinned memory from `offset` on.
  void expect_agrees(const std::vector<int64_t>& symbols, size_t offset = 0, int calls = 1) {
    std::vector<Buffer> memory;
    std::vector<TensorView> inputs;
    for (size_t index = 0; index < built_.samples.size(); ++index) {
      const TensorType& type = built_.graph.type(built_.graph.inputs[index].value);
      const Shape shape = evaluate(type.dims, symbols);
      const size_t bytes = byte_size(type.dtype, shape);
      const Buffer& sample = built_.samples[index].buffer();
      memory.push_back(gpu_.engine().program().allocate_host(offset + bytes));
      std::byte* data = memory.back().data() + offset;
      for (size_t at = 0; at < bytes; at += sample.size())
        std::memcpy(data + at, sample.data(), std::min(sample.size(), bytes - at));
      inputs.push_back({type.dtype, shape, data});
    }
    expect_same_results(inputs, calls);
  }

  void expect_each_row_agrees() {
    for (int64_t row = 0; row < CaseBuilder::kRows; ++row) {
      std::vector<TensorView> inputs;
      for (const Tensor& sample : built_.samples) {
        TensorView& input = inputs.emplace_back(sample.view());
        input.shape[0] = 1;
        input.data = sample.buffer().data() + row * byte_size(input.dtype, input.shape);
      }
      expect_same_results(inputs, 1);
    }
  }

  std::string first_kernel() const { return gpu_.engine().program().steps().at(0).kernel; }

 private:
  void expect_same_results(std::span<const TensorView> inputs, int calls) {
    const Results expected = reference_.run(inputs);
    for (int call = 0; call < calls; ++call) {
      const Results got = gpu_.run(inputs);
      ASSERT_TRUE(std::ranges::equal(got.faults, expected.faults));
      for (size_t index = 0; index < got.outputs.size(); ++index) {
        const TensorView& output = expected.outputs[index];
        ASSERT_EQ(std::memcmp(got.outputs[index].data, output.data,
                              byte_size(output.dtype, output.shape)),
                  0)
            << "in output " << index << " at " << format_shape(inputs[0].shape);
      }
    }
  }

  CaseBuilder built_;
  Runner gpu_;
  Runner reference_;
};

TEST_F(OnGpu, ReadsPinnedInputsWhereTheyLie) {
  Subject one_kernel("odd_tower", *backend_);
  Subject several("movements_of_float32", *backend_);
  for (const size_t offset : {0, 4, 48}) {
    for (const int64_t rows : {1, 333, 5000, 50001}) {
      one_kernel.expect_agrees({rows}, offset);
      several.expect_agrees({rows, 11}, offset);
    }
  }
}

TEST_F(OnGpu, FollowsLengthsAsTheyChange) {
  Subject encoder("short_encoder", *backend_);
  Subject recurrence("gru_ragged", *backend_);
  for (const int64_t length : {8, 1, 33, 5, 128, 64}) {
    for (const int64_t rows : {3, 1, 20}) {
      encoder.expect_agrees({rows, length});
      recurrence.expect_agrees({rows, length});
    }
  }
  recurrence.expect_agrees({2, 0});
}

// The kernels are shaped for few long rows, and then get many short ones. The reference would
// take minutes, so the CPU stands in for it.
TEST_F(OnGpu, AProductsBlockTakesTileAfterTile) {
  const test::GraphCase first_step{
      "first_step", [](CaseBuilder& c) {
        ValueId x = add_slice(c.graph, c.input(DType::F32, {c.symbol("steps", 4), 8}), 1, 0, 1);
        for (const int64_t width : {300, 520, 2})
          x = add_map(c.graph, c.dense(x, width), [](Expr sum) { return relu(sum); });
        c.output(x);
      }};
  for (const auto precision : {compress::Precision::Fp32, compress::Precision::Int8}) {
    Subject subject(test::lowered_case(first_step, precision), *backend_, *make_cpu_backend());
    subject.expect_agrees({1, 2});
    subject.expect_agrees({4001, 1});
  }
}

// The GPU has its own text for these two. The sigmoid's results are denormals below -87.
TEST_F(OnGpu, SigmoidAndTanhHaveTheReferenceBitsOverTheirRange) {
  constexpr int64_t kColumns = 4000;
  const test::GraphCase sweep{
      "sweep", [](CaseBuilder& c) {
        Tensor sample(DType::F32, {CaseBuilder::kRows, kColumns});
        for (uint32_t at = 0; float& x : sample.mutable_values<float>()) {
          x = at % 2 == 0 ? std::bit_cast<float>(at * 16001) : -68 - static_cast<float>(at) / 7000;
          ++at;
        }
        const ValueId x = c.input(std::move(sample), {kColumns});
        c.output(add_map(c.graph, x, [](Expr value) { return sigmoid(value); }));
        c.output(add_map(c.graph, x, [](Expr value) { return tanh(value); }));
      }};
  Subject(sweep, *backend_).expect_agrees({CaseBuilder::kRows});
}

// Their request is too large to be a kernel's argument.
TEST_F(OnGpu, TakesHundredsOfInputs) {
  const test::GraphCase columns{"columns", [](CaseBuilder& c) {
                                  std::vector<ValueId> parts(200);
                                  for (ValueId& part : parts) part = c.input(DType::F32, {1});
                                  c.output(c.dense(add_concat(c.graph, parts, 1), 3));
                                }};
  Subject subject(columns, *backend_);
  for (const int64_t rows : {2, 1}) subject.expect_agrees({rows});
}

TEST_F(OnGpu, RowsThatAreMixedFailAsOne) {
  const test::GraphCase mixed{"mixed", [](CaseBuilder& c) {
                                const ValueId rows = add_gather(c.graph, c.weights({3, 5}),
                                                                c.input(DType::I64, {}, 9), 0);
                                c.output(add_reduce(c.graph, c.dense(rows, 4), Reduction::Mean, 0));
                              }};
  Subject(mixed, *backend_).expect_agrees({5000});
}

TEST_F(OnGpu, ServesWhileOtherModelsComeAndGo) {
  std::atomic<bool> done = false;
  std::vector<std::jthread> callers;
  for (const char* name : {"credit_tower", "credit_tower", "forest_classes", "mixed_rows"}) {
    callers.emplace_back([&, name] {
      Subject subject(name, *backend_);
      for (int64_t round = 0; !done || round < 9; ++round)
        subject.expect_agrees({1 + round % 9}, 0, 200);
    });
  }
  for (int load = 0; load < 10; ++load) Subject("neighbourhood", *backend_).expect_agrees({5});
  done = true;
}

TEST_F(OnGpu, AResidentKernelAnswersRowAfterRow) {
  const auto resident = make_cuda_backend(0, {.resident = true});
  for (const char* name :
       {"odd_tower", "int8_credit_tower", "deep_and_cross", "forest_classes", "credit_tower"}) {
    SCOPED_TRACE(name);
    Subject subject(name, *resident);
    ASSERT_TRUE(subject.first_kernel().starts_with("resident model"));
    subject.expect_each_row_agrees();
    subject.expect_agrees({5});
    subject.expect_each_row_agrees();
  }
}

TEST_F(OnGpu, AResidentKernelComesBackAfterItsLifeAndLetsModelsComeAndGo) {
  Subject subject("credit_tower", *make_cuda_backend(0, {.resident = true}));
  subject.expect_each_row_agrees();
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  subject.expect_each_row_agrees();

  const std::jthread caller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) subject.expect_agrees({1}, 0, 2000);
  });
  for (int load = 0; load < 10; ++load) Subject("neighbourhood", *backend_).expect_agrees({5});
}

TEST_F(OnGpu, NamesAGpuThatIsNotThere) {
  try {
    make_cuda_backend(999);
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("there is no GPU cuda:999"));
  }
}

}  // namespace
}  // namespace tael::cuda
