#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "serving/config/plan.h"

// Triton describes each model in a config.pbtxt, and Tael reads the same file. A ModelConfig holds
// it as the protobuf message that clients can ask for, refuses what Tael cannot honour, and
// completes what it leaves out from the model itself. The rest of the server never reads that
// message. It works from a ModelPlan (plan.h), which says the same in plain, checked types.

namespace tael {
class Engine;
struct Graph;
namespace wire {
class ModelConfig;
}
}  // namespace tael

namespace tael::serving {

// A model's configuration in Triton's terms. Immutable, and cheap to copy. Whatever makes one
// throws InvalidModel for a mistake, and Unsupported, by name, for what Tael does not do.
class ModelConfig {
 public:
  enum class Kind {
    Plain,  // A model file or an engine file, as `tael score` reads it.
    Onnx,
    Fil,
    Plan,
    Ensemble,
  };

  // `version_files` are the names in the model's latest version folder. They settle the backend
  // where the configuration names none.
  static ModelConfig from_text(std::string_view text, const std::string& name,
                               const std::vector<std::string>& version_files);
  static ModelConfig from_json(std::string_view json, const std::string& name,
                               const std::vector<std::string>& version_files);
  static ModelConfig for_plain_file(const std::string& name, const std::string& file);

  const wire::ModelConfig& message() const { return *message_; }
  const std::string& name() const;
  Kind kind() const;

  // The name of the file in a version's folder.
  std::string model_file() const;
  // Of the ascending `available`, those that the version policy serves.
  std::vector<int64_t> choose_versions(const std::vector<int64_t>& available) const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> optional_inputs() const;
  std::vector<std::string> output_names() const;
  // Empty leaves the choice to the server.
  std::vector<InstanceGroup> instance_groups() const;
  // The tuning settings that have no effect here.
  std::vector<std::string> ignored_settings() const;

  bool lists_tensors() const;
  // With what it leaves out taken from the model.
  ModelConfig completed_from(const Engine& engine) const;
  ModelConfig completed_from(const Graph& graph, bool batches_rows) const;

  // Empty without sequence_batching.
  std::optional<SequencePlan> sequences() const;

  // Label files are looked for in `folder`.
  ModelPlan plan(const std::string& folder) const;

 private:
  explicit ModelConfig(std::shared_ptr<const wire::ModelConfig> message);

  std::shared_ptr<const wire::ModelConfig> message_;
};

// Throws InvalidModel unless `name` names an entry of a folder, and so cannot lead out of it.
void check_file_name(std::string_view setting, std::string_view name);

// A whole number of bytes, or a number with a unit: "512MiB", "2 GB". Throws InvalidArgument.
int64_t parse_byte_count(std::string_view text);

}  // namespace tael::serving
