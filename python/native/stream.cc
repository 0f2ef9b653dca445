#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "engine/tick_stream.h"
#include "native/arrays.h"
#include "native/bindings.h"

namespace tael::python {
namespace {

// It keeps the interpreter's lock, which makes it one thread's at a time.
struct Ticks {
  explicit Ticks(const std::shared_ptr<const TickEngine>& engine)
      : runner(engine), history(*engine) {}

  TickRunner runner;
  TickHistory history;
};

void make_ticks(Ticks* ticks, Graph graph, const Backend& backend, bool carried, int64_t window,
                const std::vector<std::pair<std::string, std::string>>& states,
                std::optional<int> time_axis) {
  TickOptions options{.carried = carried, .window = window, .time_axis = time_axis};
  for (const auto& [input, output] : states) options.states.push_back({input, output});
  std::erase_if(graph.outputs, [](const Output& output) { return output.on_request; });
  new (ticks) Ticks(std::make_shared<const TickEngine>(graph, backend, options));
}

nb::object take_tick(Ticks& ticks, nb::handle values) {
  const std::optional<ArrayView> array = view_array(values);
  if (!array || !array->is_dense) fail(ErrorCode::InvalidArgument, "expected a dense array");
  const TensorView tick{array->dtype, array->shape, array->data};
  const TensorView& first = ticks.runner.tick(ticks.history, tick.values<float>())[0];
  return to_array({first.dtype, {first.shape.elements()}, first.data});
}

void prepare_tick(Ticks& ticks) {
  if (ticks.history.is_prepared()) return;
  ticks.runner.prepare(ticks.history);
  // This takes the early work to a resident kernel.
  if (ticks.runner.engine()->device().kind == Device::Kind::Cuda)
    ticks.runner.rehearse(ticks.history);
}

}  // namespace

void bind_stream(nb::module_& module) {
  nb::class_<Ticks>(module, "Ticks")
      .def("__init__", make_ticks, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("tick", take_tick)
      .def("prepare", prepare_tick)
      .def("reset", [](Ticks& self) { self.history.reset(*self.runner.engine()); })
      .def("warm",
           [](Ticks& self) { return self.history.ticks() >= self.runner.engine()->window(); });
}

}  // namespace tael::python
