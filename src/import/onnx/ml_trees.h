#pragma once

#include "import/onnx/layer.h"
#include "ir/forest.h"

namespace tael::onnx {

// The trees of an ensemble as its attributes list them. Several splits may share a child.
struct TreeList {
  // In the order of TreeEnsemble's numbers.
  enum class Mode : uint8_t {
    LessEqual,
    Less,
    GreaterEqual,
    Greater,
    Equal,
    NotEqual,
    Member,
    Leaf
  };

  struct Weight {
    int64_t target = 0;
    double value = 0;
  };

  struct Entry {
    Mode mode = Mode::Leaf;
    bool missing_is_true = false;
    int64_t feature = 0;
    double threshold = 0;
    std::vector<double> members;
    size_t if_true = 0;  // Indexes into `entries`.
    size_t if_false = 0;
    std::vector<Weight> weights;
  };

  std::vector<Entry> entries;
  std::vector<size_t> roots;
};

// For TreeEnsembleRegressor and TreeEnsembleClassifier, whose leaves' attributes begin with
// `leaf_prefix`.
TreeList read_node_lists(const Layer& layer, const std::string& leaf_prefix);
// For TreeEnsemble.
TreeList read_split_lists(const Layer& layer);

// The attribute `name`, or its float64 twin `name`_as_tensor.
std::vector<double> precise_numbers(const Layer& layer, const std::string& name);

// Adds the trees to a forest whose features, outputs, sum type and aggregate are set.
void plant(const TreeList& list, Forest& forest);

}  // namespace tael::onnx
