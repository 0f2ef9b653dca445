// Streams of ticks, launched and resident. These need a GPU.

#include <list>
#include <thread>

#include "cuda/on_gpu.h"
#include "support/sequence_model.h"

namespace tael::cuda {
namespace {

using test::SequenceModel;

class StreamOnGpu : public OnGpu, public testing::WithParamInterface<int> {};

// The wider models take a cluster, and some have more weights than registers.
TEST_P(StreamOnGpu, HasTheBitsOfAWholeRun) {
  const int seed = GetParam();
  for (const bool carried : {false, true}) {
    const SequenceModel model(seed, carried || seed % 3 > 0, seed % 2 == 0 ? 70 : 200);
    for (const bool resident : {false, true}) {
      SCOPED_TRACE(fmt::format("carried: {}, resident: {}", carried, resident));
      test::check_against_whole_runs(model, *make_cuda_backend(0, {.resident = resident}), carried);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, StreamOnGpu, testing::Values(0, 1, 2, 3, 4, 5, 6, 9));

// A stream with resident kernels, beside one on the reference.
class TwinStreams {
 public:
  using Engines = std::array<std::shared_ptr<const TickEngine>, 2>;

  static Engines make_engines() {
    const SequenceModel model(2, true, 200);
    const auto on = [&](const Backend& backend) {
      return std::make_shared<const TickEngine>(model.graph(), backend,
                                                TickOptions{.carried = true});
    };
    return {on(*make_cuda_backend(0, {.resident = true})), on(*make_reference_backend())};
  }

  explicit TwinStreams(const Engines& engines)
      : gpu_(engines[0]),
        reference_(engines[1]),
        gpu_history_(*engines[0]),
        reference_history_(*engines[1]) {}

  // Ends as Stream::prepare does, so that the next tick finds its other inputs on the GPU.
  void expect_ticks_agree(int count) {
    for (int tick = 0; tick < count; ++tick) {
      const Tensor values = random_.tensor(DType::F32, {SequenceModel::kFeatures});
      ASSERT_EQ(test::bits_of(gpu_.tick(gpu_history_, values.values<float>())[0]),
                test::bits_of(reference_.tick(reference_history_, values.values<float>())[0]));
      gpu_.prepare(gpu_history_);
      gpu_.rehearse(gpu_history_);
    }
  }

 private:
  TickRunner gpu_;
  TickRunner reference_;
  TickHistory gpu_history_;
  TickHistory reference_history_;
  test::Random random_{5};
};

TEST_F(OnGpu, AResidentStreamOutlivesItsKernelsAndLetsModelsComeAndGo) {
  TwinStreams stream(TwinStreams::make_engines());
  stream.expect_ticks_agree(20);
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  stream.expect_ticks_agree(20);

  const std::jthread ticker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) stream.expect_ticks_agree(10);
  });
  for (int load = 0; load < 5; ++load)
    TwinStreams(TwinStreams::make_engines()).expect_ticks_agree(3);
}

TEST_F(OnGpu, MoreResidentStreamsThanFitTakeTheirTurns) {
  const TwinStreams::Engines engines = TwinStreams::make_engines();
  std::list<TwinStreams> streams;
  for (int count = 0; count < 12; ++count) streams.emplace_back(engines);
  for (int round = 0; round < 5; ++round) {
    for (TwinStreams& stream : streams) stream.expect_ticks_agree(1);
  }
}

}  // namespace
}  // namespace tael::cuda
