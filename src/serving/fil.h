#pragma once

#include "engine/engine.h"
#include "explain/explainer.h"
#include "serving/arena.h"
#include "serving/config/plan.h"

// What Triton's FIL backend makes of a forest's scores.

namespace tael::serving {

// Declaring this output switches attributions on.
constexpr std::string_view kFilShapOutput = "treeshap_output";

// Gives a forest the one output that present_as_fil() takes, and returns its name.
std::string choose_fil_output(Graph& graph);

// Throws InvalidModel unless the signature is one that FIL would serve this forest under.
void check_fil_signature(const Signature& signature, const FilOptions& options, const Graph& graph,
                         const Explainer* explainer);

TensorView present_as_fil(const TensorView& scores, const FilOptions& options,
                          const Signature& signature, Arena& memory);

// For each row and class, an attribution for each feature and then the bias.
TensorView explain_as_fil(const TensorView& features, ExplainRunner& runner, const TensorSpec& spec,
                          Arena& memory);

}  // namespace tael::serving
