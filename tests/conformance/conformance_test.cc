// Holds every backend to the reference's bits, whatever the batch and the thread count.

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include <gtest/gtest.h>

#include "api/backends.h"
#include "backends/cpu/cpu_backend.h"
#include "base/file.h"
#include "conformance/allocation_count.h"
#include "engine/engine_file.h"
#include "engine/runner.h"
#include "support/graph_case.h"
#include "support/scratch_folder.h"

namespace tael::test {
namespace {

constexpr int64_t kRows = CaseBuilder::kRows;

std::vector<TensorView> views_of(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

// A case, and what the reference makes of its samples.
struct Oracle {
  explicit Oracle(const GraphCase& source) : built(source.build()) {
    Runner runner(std::make_shared<Engine>(built.graph, *make_backend({Device::Kind::Reference})));
    const Results results = runner.run(views_of(built.samples));
    batches_rows = runner.engine().batches_rows();
    for (const TensorView& output : results.outputs) outputs.push_back(Tensor::copy_of(output));
    for (const RowFault fault : results.faults)
      faults.push_back(fault == kNoFault ? "" : runner.engine().describe(fault));
  }

  CaseBuilder built;
  bool batches_rows = false;
  std::vector<Tensor> outputs;
  std::vector<std::string> faults;
};

// `count` of the sample's rows from `first` on, going round as often as it takes.
struct Batch {
  int64_t first = 0;
  int64_t count = kRows;

  Tensor take(const Tensor& whole, bool batches_rows) const {
    if (!batches_rows) return whole;
    Shape shape = whole.shape();
    shape[0] = count;
    Tensor part(whole.dtype(), shape);
    const size_t bytes = whole.buffer().size() / kRows;
    for (int64_t row = 0; row < count; ++row) {
      std::memcpy(part.buffer().data() + row * bytes,
                  whole.buffer().data() + (first + row) % kRows * bytes, bytes);
    }
    return part;
  }

  std::vector<Tensor> inputs(const Oracle& oracle) const {
    std::vector<Tensor> parts;
    parts.reserve(oracle.built.samples.size());
    for (const Tensor& sample : oracle.built.samples)
      parts.push_back(take(sample, oracle.batches_rows));
    return parts;
  }
};

testing::AssertionResult same_bits(const TensorView& got, const Tensor& expected) {
  if (got.dtype != expected.dtype() || got.shape != expected.shape())
    return testing::AssertionFailure() << "the shape is " << format_shape(got.shape);
  if (got.dtype == DType::String) {
    return testing::AssertionResult(
        std::ranges::equal(got.values<std::string_view>(), expected.values<std::string_view>()));
  }
  if (std::memcmp(got.data, expected.buffer().data(), expected.buffer().size()) == 0)
    return testing::AssertionSuccess();
  const size_t size = element_size(got.dtype);
  for (size_t at = 0;; ++at) {
    uint64_t actual = 0;
    uint64_t wanted = 0;
    std::memcpy(&actual, static_cast<const std::byte*>(got.data) + at * size, size);
    std::memcpy(&wanted, expected.buffer().data() + at * size, size);
    if (actual != wanted) {
      return testing::AssertionFailure() << fmt::format("element {} of {} is {:#x}, not {:#x}", at,
                                                        format_shape(got.shape), actual, wanted);
    }
  }
}

void expect_conforms(Runner& runner, const Oracle& oracle, const Batch& batch) {
  SCOPED_TRACE(fmt::format("{} rows from row {}", batch.count, batch.first));
  const std::vector<Tensor> inputs = batch.inputs(oracle);
  const Results results = runner.run(views_of(inputs));
  ASSERT_EQ(results.outputs.size(), oracle.outputs.size());
  for (size_t index = 0; index < oracle.outputs.size(); ++index) {
    ASSERT_TRUE(
        same_bits(results.outputs[index], batch.take(oracle.outputs[index], oracle.batches_rows)))
        << "in output " << index;
  }
  for (size_t row = 0; row < results.faults.size(); ++row) {
    const RowFault fault = results.faults[row];
    ASSERT_EQ(fault == kNoFault ? "" : runner.engine().describe(fault),
              oracle.faults[(batch.first + row) % oracle.faults.size()])
        << "in row " << row;
  }
}

class Conformance : public testing::TestWithParam<std::tuple<std::string, size_t>> {
 protected:
  void SetUp() override {
    const auto& [target, index] = GetParam();
    std::shared_ptr<const Backend> backend;
    try {
      const std::optional<cpu::Isa> isa = target == "cuda" ? cpu::Isa() : cpu::isa_of_level(target);
      if (!isa) GTEST_SKIP() << "this processor has no " << target;
      backend = target == "cuda" ? make_backend(parse_device(target)) : make_cpu_backend(*isa);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unavailable) throw;
      GTEST_SKIP() << error.what();
    }
    static std::map<size_t, Oracle> oracles;
    oracle_ = &oracles.try_emplace(index, graph_cases()[index]).first->second;

    // By way of an engine file, so that it is held to the same bits.
    const ScratchFolder folder;
    write_engine_file(oracle_->built.graph, folder.path("case.tael"));
    engine_ =
        std::make_shared<Engine>(read_engine_file(map_file(folder.path("case.tael"))), *backend);
    ASSERT_EQ(engine_->batches_rows(), oracle_->batches_rows);
  }

  void expect_any_batch_conforms(int threads) {
    std::vector<int64_t> counts{1, 2, 3, 5, 0, 8, 17, 64, 65, 1, 203};
    if (std::get<0>(GetParam()) != "scalar") counts.push_back(1031);
    if (engine_->device().kind == Device::Kind::Cuda)
      counts.insert(counts.end(), {4, 16, 32, 128, 512, 4096, 7, 9001});
    Runner runner(engine_, threads);
    int64_t first = 0;
    for (const int64_t count : counts) {
      ASSERT_NO_FATAL_FAILURE(expect_conforms(runner, *oracle_, {first, count}));
      first += count;
    }
  }

  void expect_callers_do_not_meet() {
    const auto call = [&](int64_t count) {
      Runner runner(engine_);
      for (int64_t first = 0; first < kRows; first += count)
        expect_conforms(runner, *oracle_, {first, count});
    };
    const std::jthread other(call, 6);
    call(1);
  }

  void expect_warm_calls_allocate_nothing(int threads) {
    Runner runner(engine_, threads);
    const std::vector<Tensor> inputs[] = {Batch{0, 150}.inputs(*oracle_),
                                          Batch{0, 1}.inputs(*oracle_),
                                          Batch{0, 20}.inputs(*oracle_)};
    const std::vector<TensorView> calls[] = {views_of(inputs[0]), views_of(inputs[1]),
                                             views_of(inputs[2])};
    for (const auto& call : calls) runner.run(call);
    const int64_t before = allocation_count();
    for (const auto& call : calls) runner.run(call);
    EXPECT_EQ(allocation_count(), before);
  }

  const Oracle* oracle_ = nullptr;
  std::shared_ptr<const Engine> engine_;
};

TEST_P(Conformance, HasTheReferenceBits) {
  for (const int threads : {1, 3}) {
    SCOPED_TRACE(fmt::format("on {} threads", threads));
    ASSERT_NO_FATAL_FAILURE(expect_any_batch_conforms(threads));
    expect_warm_calls_allocate_nothing(threads);
  }
  expect_callers_do_not_meet();
}

INSTANTIATE_TEST_SUITE_P(, Conformance,
                         testing::Combine(testing::Values("scalar", "avx2", "avx512", "amx",
                                                          "cuda"),
                                          testing::Range<size_t>(0, graph_cases().size())),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  graph_cases()[std::get<1>(test.param)].name;
                         });

}  // namespace
}  // namespace tael::test
