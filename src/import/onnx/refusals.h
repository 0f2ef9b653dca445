#pragma once

#include <string>

#include "base/error.h"
#include "import/onnx/model.h"

// What to tell someone whose model Tael does not run.

namespace tael::onnx {

// "Relu", or "com.microsoft.Gelu".
std::string full_type(const NodeDef& node);

// Throws for a node whose operator Tael lacks, with the reason if it lacks it on purpose.
[[noreturn]] void refuse_operator(const NodeDef& node);

// Throws `error` again. If it is Unsupported, the message gains every operator of the model that
// Tael lacks, and the ways to run it that this build has.
[[noreturn]] void refuse_model(const ModelDef& model, const Error& error);

}  // namespace tael::onnx
