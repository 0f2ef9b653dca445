#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "serving/model.h"

namespace tael::serving {

// Finds a ready model, or throws. No version means the latest.
using ModelFinder =
    std::function<std::shared_ptr<Model>(std::string_view name, std::optional<int64_t> version)>;

// A pipeline of other models. Each step is a request to its member as soon as its inputs exist, so
// it is batched with that member's other requests, and reaches whichever version is then current.
class Ensemble final : public Model {
 public:
  // Throws InvalidModel unless the steps fit together and fit the members as they are now.
  Ensemble(Identity identity, const ModelPlan& plan, ModelFinder find);

  std::vector<std::string> members() const override;
  Status readiness() const override;

 private:
  class Run;

  // A tensor of the pipeline, by its index, under the name that a member has for it.
  struct Link {
    std::string name;
    int tensor = 0;
  };
  struct Step {
    std::string model;
    std::optional<int64_t> version;
    std::vector<Link> inputs;
    std::vector<Link> outputs;
  };

  int tensor_named(const std::string& name);
  void check_flow() const;
  void check_step(const Step& step, std::vector<std::optional<TensorSpec>>& specs) const;

  bool start(Request& request, bool may_run_here) override;

  ModelFinder find_;
  std::vector<std::string> tensors_;  // The signature's inputs come first.
  std::vector<Step> steps_;
  std::vector<int> results_;  // The tensor of each of the signature's outputs.
};

}  // namespace tael::serving
