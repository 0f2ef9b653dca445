#include "import/pmml/binary_tree.h"

#include <algorithm>
#include <cmath>

#include "import/pmml/arithmetic.h"

namespace tael::pmml {
namespace {

using Branch = BinaryTree::Branch;

// The one scalar that the predicate reads, if it reads no other.
std::optional<Scalar> sole_subject(const Predicate& predicate) {
  std::optional<Scalar> subject;
  bool is_sole = true;
  predicate.for_each_test([&](const Predicate& test) {
    is_sole &= subject.value_or(test.subject) == test.subject;
    subject = test.subject;
  });
  return is_sole ? subject : std::nullopt;
}

// The numbers above those of the range before it, up to and including `top`.
struct Range {
  double top;
  int32_t node;
};

// Builds the splits of one choice.
class ChoiceBuilder {
 public:
  ChoiceBuilder(BinaryTree& tree, std::optional<int32_t> if_unknown, ScalarGraph& graph)
      : nodes_(tree.nodes), if_unknown_(if_unknown), graph_(graph) {}

  // By tests of the predicates' own scalars. Empty if that would repeat a subtree.
  std::optional<int32_t> add_direct(std::span<const Branch> branches, int32_t otherwise) {
    const size_t before = nodes_.size();
    while (!branches.empty() && !is_repeated_) {
      const std::optional<Scalar> subject = sole_subject(branches.back().predicate);
      if (!subject) break;
      size_t first = branches.size() - 1;
      while (first > 0 && sole_subject(branches[first - 1].predicate) == subject) --first;
      otherwise = add_run(branches.subspan(first), *subject, otherwise);
      branches = branches.first(first);
    }
    if (branches.empty() && !is_repeated_) return otherwise;
    nodes_.resize(before);
    return std::nullopt;
  }

  // By a scalar that says where each row goes. It is computed for all rows, reach it or not.
  int32_t add_routed(std::span<const Branch> branches, int32_t otherwise) {
    std::vector<Range> ranges;
    std::map<int32_t, double> places;
    const auto place_of = [&](int32_t node) {
      const auto [entry, is_new] = places.try_emplace(node, ranges.size());
      if (is_new) ranges.push_back({entry->second, node});
      return entry->second;
    };
    // The answers are numbered in the order of their precedence, so the least one wins.
    const auto answer = [&](Expr truth, Expr first, Expr none) {
      const Expr if_not_true = if_unknown_ ? select(truth > kFalse, first + 1.0, none) : none;
      return select(truth > kUnknown, first, if_not_true);
    };
    Scalars answers;
    std::vector<double> destinations;
    for (const Branch& branch : branches) {
      answers.push_back(graph_.compute(answer, branch.predicate.truth(graph_),
                                       destinations.size() * 1.0, branches.size() * 2.0));
      destinations.push_back(place_of(branch.node));
      destinations.push_back(place_of(if_unknown_.value_or(branch.node)));
    }
    destinations.push_back(place_of(otherwise));
    subject_ = graph_.pick(graph_.present(fold(graph_, answers, minimum)), destinations);
    return add_ranges(ranges).node;
  }

 private:
  struct Subtree {
    int32_t node;
    bool takes_missing;
  };

  // Where some branches, which all read the subject, send each of its values.
  int32_t add_run(std::span<const Branch> run, Scalar subject, int32_t otherwise) {
    std::vector<double> tops{kInfinity};
    std::vector<double> listed;
    const std::vector<double>* choices = nullptr;
    int64_t tests = 0;
    for (const Branch& branch : run) {
      branch.predicate.for_each_test([&](const Predicate& test) {
        if (test.kind == Predicate::Kind::AtMost) tops.push_back(test.threshold);
        std::ranges::copy(test.members, std::back_inserter(listed));
        if (test.choices) choices = test.choices.get();
        ++tests;
      });
    }
    std::ranges::sort(tops);
    std::ranges::sort(listed);
    graph_.spend(tests * (std::ssize(tops) + std::ssize(listed)) / 4);
    const auto destination = [&](double x, bool is_listed) {
      for (const Branch& branch : run) {
        const double truth = branch.predicate.truth_at(x, is_listed);
        if (truth == kTrue) return branch.node;
        if (truth == kUnknown && if_unknown_) return *if_unknown_;
      }
      return otherwise;
    };

    std::vector<Range> ranges;
    for (const double top : tops) {
      const int32_t node = destination(top, false);
      if (!ranges.empty() && ranges.back().node == node) ranges.pop_back();
      ranges.push_back({top, node});
    }
    const auto is_listed = [&](double x) { return std::ranges::binary_search(listed, x); };
    if (choices != nullptr && !listed.empty() && std::ranges::all_of(*choices, is_listed))
      ranges = {{kInfinity, destination(listed.back(), true)}};
    std::map<int32_t, std::vector<double>> exceptions;
    for (const double x : listed) {
      const int32_t node = destination(x, true);
      if (node != std::ranges::lower_bound(ranges, x, {}, &Range::top)->node)
        exceptions[node].push_back(x);
    }

    subject_ = subject;
    missing_node_ = destination(kMissing, false);
    Subtree all = add_ranges(ranges);
    for (auto& [node, members] : exceptions)
      all = add_split({.members = std::move(members)}, use(node), all);
    if (!all.takes_missing && !graph_.is_present(subject))
      all = add_split({.threshold = kInfinity}, all, use(missing_node_));
    used_.erase(all.node);  // With no split, it is what the caller will use.
    return all.node;
  }

  Subtree use(int32_t node) {
    if (!nodes_[node].leaf) is_repeated_ |= !used_.insert(node).second;
    return {node, node == missing_node_};
  }

  Subtree add_split(BinaryTree::Node split, Subtree left, Subtree right) {
    split.subject = subject_;
    split.missing_goes_left = left.takes_missing;
    split.left = left.node;
    split.right = right.node;
    nodes_.push_back(std::move(split));
    return {static_cast<int32_t>(nodes_.size()) - 1, left.takes_missing || right.takes_missing};
  }

  Subtree add_ranges(std::span<const Range> ranges) {
    if (ranges.size() == 1) return use(ranges.front().node);
    const size_t half = ranges.size() / 2;
    const Subtree left = add_ranges(ranges.first(half));
    return add_split({.threshold = ranges[half - 1].top}, left, add_ranges(ranges.subspan(half)));
  }

  std::vector<BinaryTree::Node>& nodes_;
  std::optional<int32_t> if_unknown_;
  ScalarGraph& graph_;

  Scalar subject_{};
  int32_t missing_node_ = -1;
  std::set<int32_t> used_;
  bool is_repeated_ = false;
};

}  // namespace

int32_t BinaryTree::add_leaf(int32_t number) {
  nodes.push_back({.leaf = number});
  return static_cast<int32_t>(nodes.size()) - 1;
}

int32_t BinaryTree::add_choice(std::vector<Branch> branches, std::optional<int32_t> if_unknown,
                               int32_t otherwise, ScalarGraph& graph) {
  std::erase_if(branches, [](const Branch& branch) { return branch.predicate.is_always(false); });
  const auto last = std::ranges::find_if(
      branches, [](const Branch& branch) { return branch.predicate.is_always(true); });
  if (last != branches.end()) otherwise = last->node;
  const std::span<const Branch> tested(branches.begin(), last);
  const std::optional<int32_t> direct =
      ChoiceBuilder(*this, if_unknown, graph).add_direct(tested, otherwise);
  return direct ? *direct : ChoiceBuilder(*this, if_unknown, graph).add_routed(tested, otherwise);
}

}  // namespace tael::pmml
