#include "tael/stream.h"

#include <utility>

#include "api/loaded_model.h"
#include "api/ports.h"
#include "compiler/passes.h"
#include "engine/tick_stream.h"

namespace tael {
namespace {

// The chosen outputs, and those that give the next states, which the choice may have left out.
Graph graph_for_stream(Graph graph, std::span<const TensorInfo> chosen,
                       const TickOptions& options) {
  const std::vector<Output> all = std::exchange(graph.outputs, {});
  const auto add = [&](const std::string& name) {
    const auto found = std::ranges::find(all, name, &Output::name);
    if (found != all.end()) graph.outputs.push_back(*found);
  };
  for (const TensorInfo& output : chosen) add(output.name);
  for (const State& state : options.states.empty() ? graph.states : options.states) {
    if (std::ranges::count(chosen, state.output, &TensorInfo::name) == 0) add(state.output);
  }
  remove_dead_code(graph);
  return graph;
}

}  // namespace

struct Stream::Running {
  explicit Running(const std::shared_ptr<const TickEngine>& engine)
      : runner(engine), history(*engine), outputs(describe_outputs(engine->interface())) {}

  TickRunner runner;
  TickHistory history;
  std::vector<TensorInfo> outputs;
};

Stream::Stream(const Model& model, const StreamOptions& options) {
  TickOptions chosen{.carried = options.mode == StreamMode::Carried,
                     .window = options.window,
                     .time_axis = options.time_axis};
  for (const auto& [input, output] : options.states) chosen.states.push_back({input, output});
  const Model::Loaded& loaded = *model.loaded_;
  const Graph graph = graph_for_stream(loaded.whole_graph, loaded.outputs, chosen);
  running_ =
      std::make_unique<Running>(std::make_shared<const TickEngine>(graph, *loaded.backend, chosen));
  prepare();
}

Stream::Stream(std::unique_ptr<Running> running) : running_(std::move(running)) { prepare(); }
Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

Stream Stream::sibling() const {
  return Stream(std::make_unique<Running>(running_->runner.engine()));
}

const std::vector<TensorInfo>& Stream::outputs() const { return running_->outputs; }

int64_t Stream::tick_size() const { return running_->runner.engine()->tick_shape().elements(); }

std::span<const TensorView> Stream::tick(std::span<const float> values) {
  return running_->runner.tick(running_->history, values);
}

void Stream::prepare() {
  auto& [runner, history, outputs] = *running_;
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
