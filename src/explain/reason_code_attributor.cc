#include <algorithm>
#include <numeric>

#include "engine/runner.h"
#include "explain/methods.h"

namespace tael {
namespace {

// The model has worked out each code's share already. What is left of the score is the baselines.
class ReasonCodeAttributor final : public Attributor {
 public:
  explicit ReasonCodeAttributor(std::shared_ptr<const Engine> engine)
      : engine_(std::move(engine)) {}

  std::unique_ptr<Context> make_context() const override {
    return std::make_unique<ReasonCodeContext>(engine_);
  }

 private:
  class ReasonCodeContext final : public Context {
   public:
    explicit ReasonCodeContext(std::shared_ptr<const Engine> engine) : runner_(std::move(engine)) {}

    bool explain(std::span<const TensorView> row, std::span<double> result) override {
      const Results results = runner_.run(row);
      const auto points = results.outputs[1].values<double>();
      if (results.failed_rows > 0 || points.size() + 1 != result.size()) return false;
      std::ranges::copy(points, result.begin());
      result.back() = results.outputs[0].values<double>()[0] -
                      std::accumulate(points.begin(), points.end(), 0.0);
      return true;
    }

   private:
    Runner runner_;
  };

  std::shared_ptr<const Engine> engine_;
};

}  // namespace

std::unique_ptr<Attributor> make_reason_code_attributor(std::shared_ptr<const Engine> engine) {
  return std::make_unique<ReasonCodeAttributor>(std::move(engine));
}

}  // namespace tael
