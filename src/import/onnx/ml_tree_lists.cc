#include <algorithm>
#include <cmath>
#include <set>

#include "import/onnx/ml_trees.h"

namespace tael::onnx {
namespace {

using Mode = TreeList::Mode;

template <class T>
std::vector<T> sized(std::vector<T> values, size_t count, std::string_view name) {
  check_model(values.size() == count, "'{}' has {} values where {} were expected", name,
              values.size(), count);
  return values;
}

std::vector<int64_t> integers(const Layer& layer, const std::string& name, size_t count) {
  return sized(layer.integers(name), count, name);
}

std::vector<int64_t> missing_flags(const Layer& layer, size_t count) {
  const std::string name = "nodes_missing_value_tracks_true";
  return layer.integers(name).empty() ? std::vector<int64_t>(count) : integers(layer, name, count);
}

Mode mode_named(std::string_view name) {
  constexpr std::string_view kNames[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (name == "LEAF") return Mode::Leaf;
  const auto* found = std::ranges::find(kNames, name);
  refuse_if(found == std::end(kNames), fmt::format("the kind of split '{}'", name));
  return static_cast<Mode>(found - std::begin(kNames));
}

// Finds an entry by its tree and its number within that tree.
class NodeIndex {
 public:
  NodeIndex(const std::vector<int64_t>& trees, const std::vector<int64_t>& nodes) {
    for (size_t i = 0; i < trees.size(); ++i) {
      check_model(entries_.emplace(std::pair(trees[i], nodes[i]), i).second,
                  "tree {} has two nodes numbered {}", trees[i], nodes[i]);
    }
  }

  size_t at(int64_t tree, int64_t node) const {
    const auto found = entries_.find({tree, node});
    check_model(found != entries_.end(), "tree {} has no node {}", tree, node);
    return found->second;
  }

 private:
  std::map<std::pair<int64_t, int64_t>, size_t> entries_;
};

void read_weights(const Layer& layer, const std::string& prefix, const NodeIndex& index,
                  TreeList& list) {
  const std::vector<double> values = precise_numbers(layer, prefix + "_weights");
  const std::vector<int64_t> trees = integers(layer, prefix + "_treeids", values.size());
  const std::vector<int64_t> nodes = integers(layer, prefix + "_nodeids", values.size());
  const std::vector<int64_t> targets = integers(layer, prefix + "_ids", values.size());
  for (size_t i = 0; i < values.size(); ++i)
    list.entries[index.at(trees[i], nodes[i])].weights.push_back({targets[i], values[i]});
}

}  // namespace

std::vector<double> precise_numbers(const Layer& layer, const std::string& name) {
  return layer.numbers(layer.has(name + "_as_tensor") ? name + "_as_tensor" : name);
}

TreeList read_node_lists(const Layer& layer, const std::string& leaf_prefix) {
  const std::vector<std::string> modes = layer.texts("nodes_modes");
  const size_t count = modes.size();
  const std::vector<int64_t> trees = integers(layer, "nodes_treeids", count);
  const std::vector<int64_t> features = integers(layer, "nodes_featureids", count);
  const std::vector<int64_t> if_true = integers(layer, "nodes_truenodeids", count);
  const std::vector<int64_t> if_false = integers(layer, "nodes_falsenodeids", count);
  const std::vector<int64_t> missing = missing_flags(layer, count);
  const auto thresholds = sized(precise_numbers(layer, "nodes_values"), count, "nodes_values");
  const NodeIndex index(trees, integers(layer, "nodes_nodeids", count));

  TreeList list;
  std::set<int64_t> seen;
  for (size_t i = 0; i < count; ++i) {
    TreeList::Entry entry{mode_named(modes[i]), missing[i] != 0, features[i], thresholds[i]};
    if (entry.mode != Mode::Leaf) {
      entry.if_true = index.at(trees[i], if_true[i]);
      entry.if_false = index.at(trees[i], if_false[i]);
    }
    list.entries.push_back(entry);
    if (seen.insert(trees[i]).second) list.roots.push_back(i);
  }
  read_weights(layer, leaf_prefix, index, list);
  return list;
}

TreeList read_split_lists(const Layer& layer) {
  const std::vector<int64_t> modes = layer.integers("nodes_modes");
  const size_t count = modes.size();
  const std::vector<int64_t> features = integers(layer, "nodes_featureids", count);
  const std::vector<int64_t> if_true = integers(layer, "nodes_truenodeids", count);
  const std::vector<int64_t> if_false = integers(layer, "nodes_falsenodeids", count);
  const std::vector<int64_t> true_leaves = integers(layer, "nodes_trueleafs", count);
  const std::vector<int64_t> false_leaves = integers(layer, "nodes_falseleafs", count);
  const std::vector<int64_t> missing = missing_flags(layer, count);
  const auto thresholds = sized(layer.numbers("nodes_splits"), count, "nodes_splits");
  const std::vector<double> values = layer.numbers("leaf_weights");
  const std::vector<int64_t> targets = integers(layer, "leaf_targetids", values.size());
  const std::vector<double> members = layer.numbers("membership_values");

  // The leaves follow the splits.
  const auto entry_of = [&](int64_t id, bool leaf) {
    check_model(id >= 0 && id < (leaf ? values.size() : count), "there is no {} {}",
                leaf ? "leaf" : "split", id);
    return (leaf ? count : 0) + id;
  };
  TreeList list;
  auto member = members.begin();
  for (size_t i = 0; i < count; ++i) {
    refuse_if(modes[i] < 0 || modes[i] >= static_cast<int>(Mode::Leaf), "this kind of split");
    TreeList::Entry entry{static_cast<Mode>(modes[i]), missing[i] != 0, features[i], thresholds[i]};
    entry.if_true = entry_of(if_true[i], true_leaves[i] != 0);
    entry.if_false = entry_of(if_false[i], false_leaves[i] != 0);
    if (entry.mode == Mode::Member) {
      check_model(member != members.end(), "'membership_values' has too few sets");
      const auto end = std::find_if(member, members.end(), [](double x) { return std::isnan(x); });
      entry.members.assign(member, end);
      member = end == members.end() ? end : end + 1;
    }
    list.entries.push_back(entry);
  }
  for (size_t i = 0; i < values.size(); ++i)
    list.entries.push_back({.weights = {{targets[i], values[i]}}});
  for (const int64_t root : layer.integers("tree_roots"))
    list.roots.push_back(entry_of(root, false));
  return list;
}

}  // namespace tael::onnx
