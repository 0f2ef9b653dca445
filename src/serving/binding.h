#pragma once

#include <optional>
#include <vector>

#include "engine/engine.h"
#include "explain/explainer.h"
#include "serving/config/plan.h"
#include "serving/request.h"

namespace tael::serving {

// Joins the tensors that callers see to those of an engine. Immutable.
class Binding {
 public:
  // Throws InvalidModel where the two disagree. Adds to the plan what only the model knows.
  // The explainer is for FIL's attributions, and is null without them.
  Binding(ModelPlan& plan, const Engine& engine, bool either_float,
          std::shared_ptr<const Explainer> explainer = nullptr);

  const std::shared_ptr<const Explainer>& explainer() const { return explainer_; }

  // Sets the request's engine inputs, its symbols and what the scheduler needs to know.
  void bind(Request& request) const;

  // Turns the engine's outputs, in the request, into those of the signature. `runner` runs the
  // explainer, if there is one.
  void present(Request& request, ExplainRunner* runner) const;

  // What lengthens this input of the engine.
  double padding(size_t engine_input) const;

 private:
  // Where one of the engine's inputs comes from.
  struct Source {
    int input = 0;                        // In the signature.
    std::optional<BatchInput> describes;  // Set if it is made from that input's shape.
    bool is_flat = false;
  };

  Source match_source(ModelPlan& plan, const Input& input, bool either_float) const;
  TensorView input_of(Request& request, int index) const;
  void match_input(TensorSpec& spec, const Input& input, bool either_float) const;
  void match_output(TensorSpec& spec, const Output& output) const;

  Graph graph_;
  Signature signature_;
  std::vector<Source> sources_;
  bool is_ragged_ = false;
  std::optional<FilOptions> fil_;
  std::shared_ptr<const Explainer> explainer_;
};

}  // namespace tael::serving
