#pragma once

#include "engine/engine.h"
#include "serving/arena.h"
#include "serving/config/plan.h"

// What Triton's FIL backend makes of a forest's scores.

namespace tael::serving {

// Gives a forest the one output that present_as_fil() takes, and returns its name.
std::string choose_fil_output(Graph& graph);

// Throws InvalidModel unless the signature is one that FIL would serve this forest under.
void check_fil_signature(const Signature& signature, const FilOptions& options, const Graph& graph);

TensorView present_as_fil(const TensorView& scores, const FilOptions& options,
                          const Signature& signature, Arena& memory);

}  // namespace tael::serving
