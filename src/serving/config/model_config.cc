#include "serving/config/model_config.h"

#include <algorithm>
#include <charconv>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "base/error.h"
#include "base/strings.h"
#include "loader/mlflow.h"
#include "serving/config/model_config.pb.h"

namespace tael::serving {
namespace {

using Kind = ModelConfig::Kind;

struct KnownBackend {
  Kind kind;
  std::string_view backend;
  std::string_view platform;
  std::string_view file;
};

constexpr KnownBackend kBackends[] = {
    {Kind::Onnx, "onnxruntime", "onnxruntime_onnx", "model.onnx"},
    {Kind::Plan, "tensorrt", "tensorrt_plan", "model.plan"},
    {Kind::Plain, "tael", "tael", "model.tael"},
    {Kind::Fil, "fil", "", ""},
    {Kind::Ensemble, "", "ensemble", ""},
};

constexpr std::pair<std::string_view, std::string_view> kFilFiles[] = {
    {"xgboost", "xgboost.model"},
    {"xgboost_json", "xgboost.json"},
    {"xgboost_ubj", "xgboost.ubj"},
    {"lightgbm", "model.txt"},
    {"treelite_checkpoint", "checkpoint.tl"},
};

// Parameters that Tael reads, beside "pad:<input>". All others are tuning for another runtime.
constexpr std::string_view kKnownParameters[] = {
    "model_type",   "is_classifier", "output_class",  "predict_proba",   "threshold",
    "memory_limit", "stream_mode",   "stream_window", "stream_time_axis"};

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

const KnownBackend& backend_of(const wire::ModelConfig& config) {
  for (const KnownBackend& known : kBackends) {
    const bool backend_fits = config.backend().empty() || config.backend() == known.backend;
    const bool platform_fits = config.platform().empty() || config.platform() == known.platform;
    if (backend_fits && platform_fits) return known;
  }
  fail(ErrorCode::Unsupported,
       "Tael does not run the backend '{}'{}. To migrate: export the model to ONNX (or save a "
       "forest in its library's own format), put it in the version folder as model.onnx, and set "
       "backend: \"onnxruntime\" (or \"fil\"). See docs/guides/migrating-from-triton.md",
       config.backend().empty() ? config.platform() : config.backend(),
       config.backend().empty() || config.platform().empty()
           ? ""
           : fmt::format(" with the platform '{}'", config.platform()));
}

void guess_backend(wire::ModelConfig& config, const std::vector<std::string>& files) {
  if (config.has_ensemble_scheduling()) return config.set_platform("ensemble");
  if (config.default_model_filename().empty() && std::ranges::count(files, kMlflowFile) > 0)
    config.set_default_model_filename(std::string(kMlflowFile));
  const std::string& named = config.default_model_filename();
  for (const KnownBackend& known : kBackends) {
    const bool present = std::ranges::find(files, known.file) != files.end();
    if (named.empty() ? present : named == known.file)
      return config.set_backend(std::string(known.backend));
  }
  check_model(!named.empty() || files.size() == 1,
              "no backend is named, and the version folder holds {}: expected model.onnx, "
              "model.tael or one other model file",
              files.empty() ? "nothing" : join(files));
  config.set_backend("tael");
  if (named.empty()) config.set_default_model_filename(files.front());
}

void refuse_unsupported(const wire::ModelConfig& config) {
  const auto refuse_if = [](bool present, std::string_view what, std::string_view remedy = "") {
    if (present) fail(ErrorCode::Unsupported, "{} is not supported{}", what, remedy);
  };
  const wire::SequenceBatching& sequences = config.sequence_batching();
  refuse_if(sequences.iterative_sequence(), "iterative_sequence");
  refuse_if(config.has_sequence_batching() && config.backend() == "fil",
            "sequence_batching in fil");
  refuse_if(config.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled");
  const bool is_ragged = config.batch_input_size() > 0 || config.batch_output_size() > 0;
  refuse_if(is_ragged && (config.has_sequence_batching() || config.has_ensemble_scheduling() ||
                          config.backend() == "fil"),
            "batch_input or batch_output in a sequence, an ensemble or fil");
  refuse_if(config.model_operations().op_library_filename_size() > 0, "model_operations");
  refuse_if(config.model_repository_agents().agents_size() > 0, "model_repository_agents",
            ": it may check or change the files, so it is not skipped");
  for (const wire::ModelInput& input : config.input()) {
    refuse_if(input.is_shape_tensor(), "is_shape_tensor");
    refuse_if(input.is_non_linear_format_io(), "is_non_linear_format_io");
  }
  for (const wire::ModelOutput& output : config.output()) {
    refuse_if(output.is_shape_tensor(), "is_shape_tensor");
    refuse_if(output.is_non_linear_format_io(), "is_non_linear_format_io");
  }
  for (const auto& step : config.ensemble_scheduling().step())
    refuse_if(!step.model_namespace().empty(), "model_namespace");
}

std::shared_ptr<const wire::ModelConfig> settle(wire::ModelConfig config, const std::string& name,
                                                const std::vector<std::string>& version_files) {
  check_model(config.name().empty() || config.name() == name,
              "the name '{}' must equal that of the model's folder, '{}'", config.name(), name);
  config.set_name(name);
  refuse_unsupported(config);
  if (config.backend().empty() && config.platform().empty()) guess_backend(config, version_files);
  const KnownBackend& known = backend_of(config);
  config.set_backend(std::string(known.backend));
  config.set_platform(std::string(known.platform));
  check_model(config.has_ensemble_scheduling() == (known.kind == Kind::Ensemble),
              "ensemble_scheduling and platform: \"ensemble\" go together");
  check_model(known.kind != Kind::Ensemble || config.instance_group_size() == 0,
              "an ensemble cannot have an instance_group");
  check_model(config.max_batch_size() >= 0, "max_batch_size must not be negative");
  if (config.version_policy().policy_choice_case() == wire::VersionPolicy::POLICY_CHOICE_NOT_SET)
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  return std::make_shared<const wire::ModelConfig>(std::move(config));
}

}  // namespace

ModelConfig::ModelConfig(std::shared_ptr<const wire::ModelConfig> message)
    : message_(std::move(message)) {}

ModelConfig ModelConfig::from_text(std::string_view text, const std::string& name,
                                   const std::vector<std::string>& version_files) {
  check_model(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
              "the file is in UTF-16: save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(32);
  wire::ModelConfig config;
  if (!parser.ParseFromString(std::string(text), &config))
    fail(ErrorCode::InvalidModel, "{}", error.text());
  return ModelConfig(settle(std::move(config), name, version_files));
}

ModelConfig ModelConfig::from_json(std::string_view json, const std::string& name,
                                   const std::vector<std::string>& version_files) {
  wire::ModelConfig config;
  const auto parsed = google::protobuf::util::JsonStringToMessage(std::string(json), &config);
  check_model(parsed.ok(), "{}", std::string(parsed.message()));
  return ModelConfig(settle(std::move(config), name, version_files));
}

ModelConfig ModelConfig::for_plain_file(const std::string& name, const std::string& file) {
  wire::ModelConfig config;
  config.set_backend("tael");
  config.set_default_model_filename(file);
  return ModelConfig(settle(std::move(config), name, {}));
}

const std::string& ModelConfig::name() const { return message_->name(); }

ModelConfig::Kind ModelConfig::kind() const { return backend_of(*message_).kind; }

std::string ModelConfig::model_file() const {
  std::string file(backend_of(*message_).file);
  if (kind() == Kind::Fil) {
    const auto given = message_->parameters().find("model_type");
    const std::string type =
        given == message_->parameters().end() ? "xgboost" : given->second.string_value();
    for (const auto& [known, known_file] : kFilFiles) {
      if (known == type) file = known_file;
    }
    if (file.empty()) {
      fail(ErrorCode::Unsupported,
           "the model_type '{}' is not supported: use xgboost, xgboost_json, xgboost_ubj, "
           "lightgbm or treelite_checkpoint",
           type);
    }
  }
  if (!message_->default_model_filename().empty()) file = message_->default_model_filename();
  check_file_name("default_model_filename", file);
  return file;
}

std::vector<int64_t> ModelConfig::choose_versions(const std::vector<int64_t>& available) const {
  const wire::VersionPolicy& policy = message_->version_policy();
  if (policy.has_all()) return available;
  if (policy.has_latest()) {
    const size_t count = std::min<size_t>(policy.latest().num_versions(), available.size());
    return {available.end() - count, available.end()};
  }
  const auto& wanted = policy.specific().versions();
  std::vector<int64_t> chosen = available;
  std::erase_if(chosen, [&](int64_t version) {
    return std::find(wanted.begin(), wanted.end(), version) == wanted.end();
  });
  return chosen;
}

std::vector<std::string> ModelConfig::input_names() const {
  std::vector<std::string> names;
  for (const wire::ModelInput& input : message_->input()) names.push_back(input.name());
  return names;
}

std::vector<std::string> ModelConfig::optional_inputs() const {
  std::vector<std::string> names;
  for (const wire::ModelInput& input : message_->input())
    if (input.optional()) names.push_back(input.name());
  return names;
}

std::vector<std::string> ModelConfig::output_names() const {
  std::vector<std::string> names;
  for (const wire::ModelOutput& output : message_->output()) names.push_back(output.name());
  return names;
}

bool ModelConfig::lists_tensors() const {
  return message_->input_size() > 0 && message_->output_size() > 0;
}

std::vector<std::string> ModelConfig::ignored_settings() const {
  const wire::ModelConfig& config = *message_;
  std::vector<std::string> ignored;
  const auto note_if = [&](bool present, const std::string& setting) {
    if (present) ignored.push_back(setting);
  };
  note_if(config.has_optimization(), "optimization");
  note_if(config.response_cache().enable(), "response_cache");
  note_if(config.has_model_metrics(), "model_metrics");
  note_if(!config.metric_tags().empty(), "metric_tags");
  note_if(!config.cc_model_filenames().empty(), "cc_model_filenames");
  note_if(!config.runtime().empty(), "runtime");
  note_if(config.ensemble_scheduling().max_inflight_requests() > 0, "max_inflight_requests");
  note_if(config.has_ensemble_scheduling() && config.model_warmup_size() > 0, "model_warmup");
  for (const wire::InstanceGroup& group : config.instance_group()) {
    note_if(group.has_rate_limiter(), "instance_group.rate_limiter");
    note_if(group.secondary_devices_size() > 0, "instance_group.secondary_devices");
    note_if(group.profile_size() > 0, "instance_group.profile");
    note_if(!group.host_policy().empty(), "instance_group.host_policy");
  }
  for (const auto& [key, value] : config.parameters()) {
    const bool known = std::ranges::find(kKnownParameters, key) != std::end(kKnownParameters);
    note_if(!known && !key.starts_with("pad:"), "parameters." + key);
  }
  std::ranges::sort(ignored);
  ignored.erase(std::unique(ignored.begin(), ignored.end()), ignored.end());
  return ignored;
}

void check_file_name(std::string_view setting, std::string_view name) {
  const bool has_separator = name.find_first_of(std::string_view("/\0", 2)) != name.npos;
  check_model(!name.empty() && name != "." && name != ".." && !has_separator,
              "{} must be the name of a file, not a path: it is '{}'", setting, name);
}

int64_t parse_byte_count(std::string_view text) {
  static constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},     {"B", 1},        {"kB", 1e3},     {"KB", 1e3},    {"MB", 1e6},
      {"GB", 1e9}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
  double number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  std::string_view unit(parsed.ptr, text.end());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  for (const auto& [name, bytes] : kUnits) {
    if (unit == name && number * bytes >= 1 && number * bytes < 0x1p62)
      return static_cast<int64_t>(number * bytes);
  }
  fail(ErrorCode::InvalidArgument, "'{}' is not a size: write one like 65536, 512MiB or 2GB", text);
}

}  // namespace tael::serving
