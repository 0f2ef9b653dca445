// What the conformance suite leaves out: pinned inputs, changing lengths, and models that come and
// go. These need a GPU.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "backends/reference/reference_backend.h"
#include "cuda/on_gpu.h"

namespace tael::cuda {
namespace {

using test::CaseBuilder;

// A case on the GPU, with the reference beside it.
class Subject {
 public:
  Subject(std::string_view name, const Backend& gpu)
      : built_(test::find_case(test::graph_cases(), name).build()),
        gpu_(std::make_shared<Engine>(built_.graph, gpu)),
        reference_(std::make_shared<Engine>(built_.graph, *make_reference_backend())) {}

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
  for (const char* name : {"odd_tower", "int8_credit_tower", "deep_and_cross", "forest_classes"}) {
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
