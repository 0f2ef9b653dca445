#pragma once

#include <optional>
#include <string>
#include <vector>

// Each folder here reads one kind of model file, and returns a Graph of Tael's own operators. All
// of a format's quirks end there, so that nothing above needs to know where a model came from. What
// an importer cannot run as the model's own library would, it refuses by name. loader/formats.cc
// tells the formats apart.

namespace tael {

// What a model file does not say. An engine file has these settled.
struct ImportOptions {
  // XGBoost with early stopping: use every round, as Booster.predict does, rather than stop at the
  // best one, as the scikit-learn wrappers do.
  bool all_rounds = false;

  // XGBoost: a value that stands for missing, as its `missing=` argument.
  std::optional<double> missing;

  // LightGBM: the columns that had pandas' category type, where the file leaves that open.
  std::vector<std::string> category_columns;

  // ONNX: inner tensors to give as further outputs.
  std::vector<std::string> extra_outputs;

  // ONNX: "native", or "onnxruntime" to leave the whole model to ONNX Runtime.
  std::string backend = "native";

  // Shared libraries with custom operators. An engine file that uses one needs it too.
  std::vector<std::string> op_libraries;

  // ONNX: inputs that stay inputs, though the file has a default that would make them constants.
  std::vector<std::string> optional_inputs;
};

}  // namespace tael
