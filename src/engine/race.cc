#include "engine/race.h"

#include <algorithm>
#include <cstring>

#include "base/clock.h"

namespace tael {
namespace {

constexpr int kLeastTurns = 3;
constexpr int kMostTurns = 15;

// A runner, with the inputs in the host memory that its device reads fastest.
class Contestant {
 public:
  Contestant(Runner& runner, std::span<const Tensor> inputs) : runner_(runner) {
    for (const Tensor& input : inputs) {
      views_.push_back(input.view());
      if (input.dtype() == DType::String || input.buffer().size() == 0) continue;
      memory_.push_back(runner.engine().program().allocate_host(input.buffer().size()));
      views_.back().data =
          std::memcpy(memory_.back().data(), input.buffer().data(), input.buffer().size());
    }
    runner_.run(views_);
  }

  void take_turn(Duration length) {
    const TimePoint start = Clock::now();
    for (TimePoint before = start, now;; before = now) {
      runner_.run(views_);
      now = Clock::now();
      times_.push_back(now - before);
      if (now - start >= length) return;
    }
  }

  // The first quartile: other programs only ever add time.
  double seconds() {
    const auto quartile = times_.begin() + std::ssize(times_) / 4;
    std::ranges::nth_element(times_, quartile);
    return to_seconds(*quartile);
  }

 private:
  Runner& runner_;
  std::vector<Buffer> memory_;
  std::vector<TensorView> views_;
  std::vector<Duration> times_;
};

}  // namespace

RaceTimes race(Runner& first, Runner& second, std::span<const Tensor> inputs, double seconds) {
  Contestant a(first, inputs);
  Contestant b(second, inputs);
  const TimePoint end = Clock::now() + from_seconds(seconds);
  for (int turn = 0; turn < kLeastTurns || (turn < kMostTurns && Clock::now() < end); ++turn) {
    for (Contestant* each : {&a, &b}) each->take_turn(from_seconds(seconds / (2 * kMostTurns)));
  }
  return {a.seconds(), b.seconds()};
}

}  // namespace tael
