#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/file.h"
#include "serving/config/data_type.h"
#include "serving/config/model_config.h"

namespace tael::serving {
namespace {

constexpr int kMostInstances = 1024;

const std::string* find_parameter(const wire::ModelConfig& config, const std::string& key) {
  const auto found = config.parameters().find(key);
  return found == config.parameters().end() ? nullptr : &found->second.string_value();
}

std::optional<bool> bool_parameter(const wire::ModelConfig& config, const std::string& key) {
  const std::string* text = find_parameter(config, key);
  if (text == nullptr) return std::nullopt;
  check_model(*text == "true" || *text == "false",
              "the parameter '{}' must be \"true\" or \"false\", not \"{}\"", key, *text);
  return *text == "true";
}

std::optional<double> number_parameter(const wire::ModelConfig& config, const std::string& key) {
  const std::string* text = find_parameter(config, key);
  if (text == nullptr) return std::nullopt;
  double number = 0;
  const char* end = text->data() + text->size();
  const auto parsed = std::from_chars(text->data(), end, number);
  check_model(parsed.ec == std::errc() && parsed.ptr == end && !std::isnan(number),
              "the parameter '{}' must be a number, not \"{}\"", key, *text);
  return number;
}

Shape shape_of(const google::protobuf::RepeatedField<int64_t>& dims, bool batched) {
  Shape shape;
  if (batched) shape.push_back(kAnyExtent);
  for (const int64_t extent : dims) {
    check_model(extent >= kAnyExtent, "an extent must be -1 or a size, not {}", extent);
    shape.push_back(extent);
  }
  return shape;
}

template <class Tensor>
TensorSpec& add_spec(const Tensor& tensor, bool batched, std::vector<TensorSpec>& specs) {
  check_model(!tensor.name().empty(), "an input or output has no name");
  return at_place(tensor.name(), [&]() -> TensorSpec& {
    check_model(find_tensor(specs, tensor.name()) < 0, "it is listed twice");
    TensorSpec spec{tensor.name(), from_config_type(tensor.data_type()),
                    shape_of(tensor.dims(), batched)};
    if (tensor.has_reshape()) spec.reshape = shape_of(tensor.reshape().shape(), batched);
    return specs.emplace_back(std::move(spec));
  });
}

std::vector<std::string> read_labels(const std::string& folder, const std::string& file) {
  check_file_name("label_filename", file);
  const Buffer bytes = read_file(folder + "/" + file);
  std::string_view text = bytes.text();
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> labels;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    labels.emplace_back(line);
  }
  return labels;
}

Signature signature_of(const wire::ModelConfig& config, const std::string& folder) {
  Signature signature{.max_rows = config.max_batch_size()};
  const bool batched = signature.max_rows > 0;
  for (const wire::ModelInput& input : config.input()) {
    TensorSpec& spec = add_spec(input, batched, signature.inputs);
    spec.padding = number_parameter(config, "pad:" + input.name());
    spec.optional = input.optional();
    spec.ragged = input.allow_ragged_batch();
  }
  for (const wire::ModelOutput& output : config.output()) {
    TensorSpec& spec = add_spec(output, batched, signature.outputs);
    if (!output.label_filename().empty())
      spec.labels = read_labels(folder, output.label_filename());
  }
  for (const auto& [key, value] : config.parameters()) {
    check_model(!key.starts_with("pad:") || find_tensor(signature.inputs, key.substr(4)) >= 0,
                "the parameter '{}' names no input: the inputs are {}", key,
                list_names(signature.inputs));
  }
  return signature;
}

// For a batch_input or a batch_output.
template <class Entry>
int source_input_of(const Entry& entry, const Signature& signature) {
  check_model(entry.source_input_size() == 1, "it needs one source_input");
  const int source = find_tensor(signature.inputs, entry.source_input(0));
  check_model(source >= 0, "the source_input '{}' is none of the inputs, which are {}",
              entry.source_input(0), list_names(signature.inputs));
  check_model(wire::BatchInput::Kind_IsValid(entry.kind()), "its kind is not known");
  return source;
}

void add_batch_input(const wire::BatchInput& given, ModelPlan& plan) {
  const int source = source_input_of(given, plan.signature);
  const DType dtype = from_config_type(given.data_type());
  check_model(dtype == DType::I32 || dtype == DType::F32, "it must be TYPE_INT32 or TYPE_FP32");
  for (const std::string& name : given.target_name())
    plan.batch_inputs.push_back({name, static_cast<BatchInput::Kind>(given.kind()), dtype, source});
}

void add_batch_output(const wire::BatchOutput& given, Signature& signature) {
  const int source = source_input_of(given, signature);
  for (const std::string& name : given.target_name()) {
    const int target = find_tensor(signature.outputs, name);
    check_model(target >= 0, "the target_name '{}' is none of the outputs, which are {}", name,
                list_names(signature.outputs));
    signature.outputs[target].shaped_like = source;
  }
}

SequenceControl control_of(const wire::SequenceBatching::ControlInput& input) {
  check_model(input.control_size() == 1, "it needs one control");
  const wire::SequenceBatching::Control& given = input.control(0);
  check_model(wire::SequenceBatching::Control::Kind_IsValid(given.kind()), "its kind is not known");
  SequenceControl control{input.name(), static_cast<SequenceControl::Kind>(given.kind())};
  if (control.kind == SequenceControl::Kind::Id) return control;
  std::vector<double> values(given.int32_false_true().begin(), given.int32_false_true().end());
  values.insert(values.end(), given.fp32_false_true().begin(), given.fp32_false_true().end());
  values.insert(values.end(), given.bool_false_true().begin(), given.bool_false_true().end());
  check_model(
      values.size() == 2,
      "it needs two values, in one of int32_false_true, fp32_false_true and bool_false_true");
  control.when_false = values[0];
  control.when_true = values[1];
  return control;
}

// Padding is for all the inputs that vary in length, or for none.
bool pads(const Signature& signature) {
  const auto padded = [](const TensorSpec& spec) { return spec.padding.has_value(); };
  if (std::ranges::none_of(signature.inputs, padded)) return false;
  check_model(signature.max_rows > 0, "padding needs a max_batch_size above 0");
  for (const TensorSpec& spec : signature.inputs) {
    check_model(padded(spec) || std::ranges::count(spec.shape, kAnyExtent) == 1,
                "the input '{0}' varies in length too, so it needs the parameter 'pad:{0}'",
                spec.name);
  }
  return true;
}

Duration microseconds(uint64_t count) { return from_seconds(1e-6 * count); }

QueuePolicy queue_policy_of(const wire::QueuePolicy& policy) {
  return {.delay_on_timeout = policy.timeout_action() == wire::QueuePolicy::DELAY,
          .timeout = microseconds(policy.default_timeout_microseconds()),
          .allow_override = policy.allow_timeout_override(),
          .max_size = policy.max_queue_size()};
}

BatchPolicy batching_of(const wire::ModelConfig& config) {
  const wire::DynamicBatching& given = config.dynamic_batching();
  BatchPolicy policy{
      .max_rows = std::max(config.max_batch_size(), 1),
      .preferred_rows = {given.preferred_batch_size().begin(), given.preferred_batch_size().end()},
      .max_delay = microseconds(given.max_queue_delay_microseconds()),
      .levels = given.priority_levels(),
      .default_level = given.priority_levels() > 0 ? given.default_priority_level() : 0,
      .default_queue = queue_policy_of(given.default_queue_policy())};
  if (config.has_dynamic_batching() && config.max_batch_size() > 0) {
    const bool tuned = !policy.preferred_rows.empty() || policy.max_delay > Duration::zero();
    policy.merging = tuned ? BatchPolicy::Merging::Fixed : BatchPolicy::Merging::Adaptive;
  }
  std::ranges::sort(policy.preferred_rows);
  for (const int64_t rows : policy.preferred_rows) {
    check_model(rows >= 1 && rows <= config.max_batch_size(),
                "preferred_batch_size must be from 1 to max_batch_size ({}), not {}",
                config.max_batch_size(), rows);
  }
  const auto check_level = [&](std::string_view setting, uint64_t level) {
    check_model(level >= 1 && level <= policy.levels,
                "{} must be from 1 to priority_levels ({}), not {}", setting, policy.levels, level);
  };
  if (policy.levels > 0) check_level("default_priority_level", policy.default_level);
  for (const auto& [level, queue] : given.priority_queue_policy()) {
    check_level("a key of priority_queue_policy", level);
    policy.queues[level] = queue_policy_of(queue);
  }
  return policy;
}

Warmup warmup_of(const wire::Warmup& given) {
  Warmup warmup{given.name(), std::max(given.batch_size(), 1U), std::max(given.count(), 1U)};
  for (const auto& [name, input] : given.inputs()) {
    if (input.has_input_data_file()) check_file_name("input_data_file", input.input_data_file());
    warmup.inputs[name] = {from_config_type(input.data_type()), shape_of(input.dims(), false),
                           input.random_data(), input.input_data_file()};
  }
  return warmup;
}

EnsembleStep step_of(const wire::Ensembling::Step& given) {
  EnsembleStep step{.model = given.model_name(),
                    .inputs = {given.input_map().begin(), given.input_map().end()},
                    .outputs = {given.output_map().begin(), given.output_map().end()}};
  if (given.model_version() > 0) step.version = given.model_version();
  return step;
}

FilOptions fil_options_of(const wire::ModelConfig& config) {
  std::optional<bool> classifier = bool_parameter(config, "output_class");
  if (!classifier) classifier = bool_parameter(config, "is_classifier");
  check_model(classifier.has_value(), "the fil backend needs the parameter 'is_classifier'");
  return {.classifier = *classifier,
          .probabilities = bool_parameter(config, "predict_proba").value_or(false),
          .threshold = static_cast<float>(number_parameter(config, "threshold").value_or(0.5))};
}

}  // namespace

std::vector<InstanceGroup> ModelConfig::instance_groups() const {
  const wire::ModelConfig& config = *message_;
  std::vector<InstanceGroup> groups;
  for (const wire::InstanceGroup& given : config.instance_group()) {
    check_model(given.count() >= 0 && given.count() <= kMostInstances,
                "instance_group.count must be from 1 to {}, not {}", kMostInstances, given.count());
    InstanceGroup group{.count = std::max(given.count(), 1),
                        .gpus = {given.gpus().begin(), given.gpus().end()}};
    if (given.kind() == wire::InstanceGroup::KIND_GPU) group.kind = InstanceGroup::Kind::Gpu;
    if (given.kind() == wire::InstanceGroup::KIND_CPU) group.kind = InstanceGroup::Kind::Cpu;
    check_model(group.kind != InstanceGroup::Kind::Cpu || group.gpus.empty(),
                "an instance_group of KIND_CPU cannot list gpus");
    check_model(std::ranges::all_of(group.gpus, [](int gpu) { return gpu >= 0; }),
                "instance_group.gpus must not be negative");
    if (!given.passive()) groups.push_back(std::move(group));
  }
  check_model(!groups.empty() || config.instance_group_size() == 0,
              "every instance_group is passive, so nothing would serve requests");
  return groups;
}

std::optional<SequencePlan> ModelConfig::sequences() const {
  const wire::ModelConfig& config = *message_;
  const auto whole_number = [&](const std::string& key) -> std::optional<int> {
    const std::optional<double> number = number_parameter(config, key);
    if (!number) return std::nullopt;
    check_model(*number >= 0 && *number <= INT32_MAX && *number == static_cast<int>(*number),
                "the parameter '{}' must be a whole number", key);
    return static_cast<int>(*number);
  };
  const std::string* mode = find_parameter(config, "stream_mode");
  SequencePlan plan{.window = whole_number("stream_window").value_or(0),
                    .time_axis = whole_number("stream_time_axis")};
  if (!config.has_sequence_batching()) {
    check_model(mode == nullptr && plan.window == 0 && !plan.time_axis,
                "the stream_ parameters need sequence_batching {{}}");
    return std::nullopt;
  }
  const wire::SequenceBatching& given = config.sequence_batching();
  for (const auto& state : given.state()) {
    plan.states.push_back({state.input_name(), state.output_name()});
    for (const auto& initial : state.initial_state()) {
      if (!initial.has_data_file()) continue;
      check_file_name("initial_state.data_file", initial.data_file());
      plan.initial_files[state.input_name()] = initial.data_file();
    }
  }
  for (const auto& input : given.control_input()) {
    plan.controls.push_back(at_place(fmt::format("the control_input '{}'", input.name()),
                                     [&] { return control_of(input); }));
  }
  const bool implies_mode = plan.window > 0 || given.state_size() > 0;
  plan.is_stateless = mode == nullptr && !implies_mode && !plan.controls.empty();
  check_model(mode ? *mode == "window" || *mode == "carried" : implies_mode || plan.is_stateless,
              "sequence_batching needs a state, a control_input, the parameter 'stream_window', or "
              "the parameter "
              "'stream_mode' as \"window\" or \"carried\"");
  plan.carried = mode ? *mode == "carried" : plan.window == 0;
  constexpr uint64_t kTritonsIdleLimit = 1'000'000;
  const uint64_t idle = given.max_sequence_idle_microseconds();
  plan.idle_limit = microseconds(idle > 0 ? idle : kTritonsIdleLimit);
  plan.most_sequences = std::max(given.oldest().max_candidate_sequences(), 0);
  return plan;
}

ModelPlan ModelConfig::plan(const std::string& folder) const {
  const wire::ModelConfig& config = *message_;
  check_model(config.output_size() > 0, "the configuration lists no output");
  ModelPlan plan{signature_of(config, folder), batching_of(config)};
  // TensorRT before version 10 made every INT64 an INT32, and its configurations say so.
  for (std::vector<TensorSpec>* specs : {&plan.signature.inputs, &plan.signature.outputs}) {
    for (TensorSpec& spec : *specs)
      spec.may_narrow = kind() == Kind::Plan && spec.dtype == DType::I32;
  }
  for (const wire::BatchInput& input : config.batch_input())
    at_place("batch_input", [&] { add_batch_input(input, plan); });
  for (const wire::BatchOutput& output : config.batch_output())
    at_place("batch_output", [&] { add_batch_output(output, plan.signature); });
  plan.batching.pads = pads(plan.signature);
  plan.batching.any_timeout_counts =
      kind() == Kind::Plain && !config.dynamic_batching().has_default_queue_policy();
  for (const wire::Warmup& warmup : config.model_warmup())
    plan.warmups.push_back(at_place("model_warmup", [&] { return warmup_of(warmup); }));
  for (const auto& step : config.ensemble_scheduling().step()) plan.steps.push_back(step_of(step));
  if (kind() == Kind::Fil) plan.fil = fil_options_of(config);
  if (const std::string* limit = find_parameter(config, "memory_limit"))
    plan.memory_limit = at_place("memory_limit", [&] { return parse_byte_count(*limit); });
  return plan;
}

}  // namespace tael::serving
