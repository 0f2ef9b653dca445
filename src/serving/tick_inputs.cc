#include "serving/tick_inputs.h"

#include <algorithm>
#include <charconv>

#include "base/file.h"
#include "ops/recurrent.h"
#include "serving/raw_tensor.h"
#include "table/convert.h"

namespace tael::serving {
namespace {

using ControlKind = SequenceControl::Kind;

// A stream needs an input of float32. A model that has none to offer gets this one, and ignores it.
constexpr std::string_view kUnreadInput = "the unread tick";
constexpr float kUnreadTick[] = {0};

bool is_read(const Graph& graph, ValueId value) {
  return std::ranges::count(graph.outputs, value, &Output::value) > 0 ||
         std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return std::ranges::count(node.inputs, value) > 0;
         });
}

// Empty if the type cannot hold the value.
std::optional<Tensor> filled_like(const Tensor& state, long double value) {
  Tensor tensor(state.dtype(), state.shape());
  for (size_t at = 0; at < tensor.buffer().size(); at += element_size(state.dtype())) {
    if (!store_number(value, state.dtype(), tensor.buffer().data() + at)) return std::nullopt;
  }
  return tensor;
}

Tensor sequence_id_like(const Tensor& state, const std::string& id) {
  int64_t number = 0;
  const bool is_number =
      std::from_chars(id.data(), id.data() + id.size(), number).ec == std::errc();
  std::optional<Tensor> tensor = is_number ? filled_like(state, number) : std::nullopt;
  if (!tensor) {
    fail(ErrorCode::InvalidArgument, "the model takes the sequence_id as {}, which cannot hold {}",
         dtype_name(state.dtype()), id);
  }
  return std::move(*tensor);
}

}  // namespace

Shape shape_for_a_tick(const TensorSpec& spec, DType dtype, const Shape& own) {
  Shape shape = spec.admits(own) ? own : spec.shape;
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    if (shape[axis] == kAnyExtent) shape[axis] = 1;
  check_model(spec.dtype == dtype && byte_size(DType::U8, shape) == own.elements(),
              "the configuration makes '{}' {} {}, but for one tick it is {} {}", spec.name,
              dtype_name(spec.dtype), format_shape(spec.shape), dtype_name(dtype),
              format_shape(own));
  return shape;
}

TickOptions prepare_for_ticks(Graph& graph, SequencePlan& plan,
                              const std::vector<std::string>& listed) {
  std::erase_if(graph.outputs, [](const Output& output) { return output.on_request; });
  TickOptions options{plan.carried, plan.window, plan.states.empty() ? graph.states : plan.states,
                      plan.time_axis};
  const auto find_input = [&](const std::string& name) {
    const auto input = std::ranges::find(graph.inputs, name, &Input::name);
    check_model(input != graph.inputs.end(),
                "the configuration lists the input '{}', which the model does not have", name);
    return input;
  };
  // A stream finds a recurrent layer's state by itself only in a model that takes no other.
  const bool has_hidden_state = !plan.is_stateless && options.states.empty() &&
                                std::ranges::count(graph.nodes, kRecurrent.name, &Node::op) > 0;
  const auto make_state = [&](const Input& input) {
    const TensorType& type = graph.type(input.value);
    if (!plan.carried || type.dtype == DType::String) {
      fail(ErrorCode::Unsupported, "'{}' is not supported: {}", input.name,
           plan.carried
               ? "a model of sequences takes no strings"
               : "a model with a sliding window reads one input, of FP32, and no control_input");
    }
    if (has_hidden_state) {
      fail(ErrorCode::Unsupported,
           "a recurrent model that also reads '{}' must take its state as inputs, which "
           "sequence_batching lists",
           input.name);
    }
    graph.outputs.push_back({input.name + " as it came", input.value});
    options.states.push_back({input.name, graph.outputs.back().name});
  };

  std::erase_if(plan.controls, [&](const SequenceControl& control) {
    const auto input = find_input(control.name);
    const bool is_unread = !is_read(graph, input->value);
    if (is_unread) graph.inputs.erase(input);
    return is_unread;
  });
  for (const SequenceControl& control : plan.controls) make_state(*find_input(control.name));
  check_model(!plan.is_stateless || !listed.empty(),
              "with a control_input and no state, the configuration must list the inputs");
  if (listed.empty()) return options;

  // Without a state, no input may be the stream's own, or a recurrent layer would carry one.
  const auto tick = std::ranges::find_if(listed, [&](const std::string& name) {
    return !plan.is_stateless && graph.type(find_input(name)->value).dtype == DType::F32;
  });
  for (auto name = listed.begin(); name != listed.end(); ++name)
    if (name != tick) make_state(*find_input(*name));
  if (tick == listed.end()) {
    graph.add_input(std::string(kUnreadInput), {DType::F32, {Dim(1)}});
    options.time_axis = 0;
  }
  return options;
}

TickInputs::TickInputs(const TickEngine& engine, const Signature& signature,
                       const SequencePlan& plan, const std::string& folder) {
  const TickHistory blank(engine);
  const std::string& own_name = engine.interface().inputs[0].name;
  const int own = find_tensor(signature.inputs, own_name);
  check_model(own >= 0 || own_name == kUnreadInput,
              "the stream's input is '{}', but the configuration lists {}", own_name,
              list_names(signature.inputs));
  if (own >= 0) tick_ = own;
  for (const TensorSpec& spec : signature.inputs) {
    Given& given = given_.emplace_back(Given{spec.name, engine.tick_shape()});
    DType dtype = DType::F32;
    if (spec.name != own_name) {
      given.state = engine.find_state(spec.name);
      given.shape = blank.state(*given.state).shape();
      dtype = blank.state(*given.state).dtype();
    }
    shape_for_a_tick(spec, dtype, given.shape);
  }
  for (const SequenceControl& control : plan.controls) {
    const size_t state = engine.find_state(control.name);
    const auto filled = [&](double value) {
      const std::optional<Tensor> tensor = filled_like(blank.state(state), value);
      check_model(tensor.has_value(), "the control_input '{}' is {}, which cannot hold {}",
                  control.name, dtype_name(blank.state(state).dtype()), value);
      return *tensor;
    };
    controls_.push_back(
        {control.kind, state, filled(control.when_false), filled(control.when_true)});
  }
  for (const auto& [name, file] : plan.initial_files) {
    const size_t state = engine.find_state(name);
    const std::string path = fmt::format("{}/initial_state/{}", folder, file);
    const Buffer bytes = read_file(path);
    at_place(path, [&] {
      const Tensor& like = blank.state(state);
      Arena memory;
      initial_states_.emplace_back(state, Tensor::copy_of(read_raw_tensor(
                                              like.dtype(), like.shape(), bytes.text(), memory)));
    });
  }
}

void TickInputs::check(const Request& request) const {
  for (size_t i = 0; i < given_.size(); ++i) {
    const Given& given = given_[i];
    if (request.omits(i)) {
      fail(ErrorCode::InvalidArgument, "the input '{}' is missing, and a sequence has no defaults",
           given.name);
    }
    if (request.inputs[i].shape.elements() != given.shape.elements()) {
      fail(ErrorCode::InvalidArgument, "a request holds one tick, so '{}' is {}, not {}",
           given.name, format_shape(given.shape), format_shape(request.inputs[i].shape));
    }
  }
  for (const Control& control : controls_) {
    if (control.kind == ControlKind::Id)
      sequence_id_like(control.when_true, request.terms.sequence.id);
  }
}

std::span<const float> TickInputs::feed(const Request& request, TickHistory& history) const {
  const SequenceStep& step = request.terms.sequence;
  // A first tick that the model rejects does not count, so the next one starts the sequence.
  const bool is_first = history.ticks() == 0;
  for (const auto& [state, value] : initial_states_)
    if (is_first) history.set_state(state, value.buffer().data());
  for (size_t i = 0; i < given_.size(); ++i)
    if (given_[i].state) history.set_state(*given_[i].state, request.inputs[i].data);
  for (const Control& control : controls_) {
    const bool holds = control.kind == ControlKind::Ready ||
                       (control.kind == ControlKind::Start ? is_first : step.ends);
    const Tensor value = control.kind == ControlKind::Id
                             ? sequence_id_like(control.when_true, step.id)
                         : holds ? control.when_true
                                 : control.when_false;
    history.set_state(control.state, value.buffer().data());
  }
  if (!tick_) return kUnreadTick;
  return request.inputs[*tick_].values<float>();
}

}  // namespace tael::serving
