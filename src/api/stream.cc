#include "tael/stream.h"

#include "api/loaded_model.h"
#include "engine/tick_stream.h"

namespace tael {

struct Stream::Running {
  explicit Running(const std::shared_ptr<const TickEngine>& engine)
      : runner(engine), history(*engine) {}

  TickRunner runner;
  TickHistory history;
};

Stream::Stream(const Model& model, const StreamOptions& options) {
  TickOptions chosen{.carried = options.mode == StreamMode::Carried,
                     .window = options.window,
                     .time_axis = options.time_axis};
  for (const auto& [input, output] : options.states) chosen.states.push_back({input, output});
  running_ = std::make_unique<Running>(std::make_shared<const TickEngine>(
      model.loaded_->engine->graph(), *model.loaded_->backend, chosen));
  prepare();
}

Stream::Stream(std::unique_ptr<Running> running) : running_(std::move(running)) { prepare(); }
Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

Stream Stream::sibling() const {
  return Stream(std::make_unique<Running>(running_->runner.engine()));
}

int64_t Stream::tick_size() const { return running_->runner.engine()->tick_shape().elements(); }

std::span<const TensorView> Stream::tick(std::span<const float> values) {
  return running_->runner.tick(running_->history, values);
}

void Stream::prepare() {
  auto& [runner, history] = *running_;
  if (history.is_prepared()) return;
  runner.prepare(history);
  // On a GPU, a rehearsal also takes the early work to a resident kernel.
  const TickEngine& engine = *runner.engine();
  if (engine.window() > 1 || engine.device().kind == Device::Kind::Cuda) runner.rehearse(history);
}

void Stream::reset() { running_->history.reset(*running_->runner.engine()); }

bool Stream::warm() const {
  return running_->history.ticks() >= running_->runner.engine()->window();
}

}  // namespace tael
