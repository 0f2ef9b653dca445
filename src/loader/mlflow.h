#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

// MLflow saves a model as a folder. Its file MLmodel lists the model's *flavours*, and the flavour
// of a training library names the file that the library wrote.

namespace tael {

constexpr std::string_view kMlflowFile = "MLmodel";

// The path of the MLmodel, if `path` is that file or a folder that holds one.
std::optional<std::string> find_mlflow_file(const std::string& path);

struct MlflowModel {
  std::string flavour;
  std::string path;  // Of the library's own file.
  // A Booster predicts with every round, where XGBoost's scikit-learn models stop at the best.
  bool uses_all_rounds = false;
  std::vector<std::string> columns;  // From the signature, if it has named columns.

  // Throws, with advice, if no flavour holds a file that is more than a pickle.
  explicit MlflowModel(const std::string& mlflow_file);

  // Adds a fact, and names the columns of a model whose own file does not.
  void describe(Graph& graph) const;
};

}  // namespace tael
