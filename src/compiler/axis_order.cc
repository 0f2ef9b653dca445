#include "compiler/axis_order.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "compiler/rewriter.h"
#include "compiler/uses.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

// As a Transpose's "order".
using AxisOrder = std::vector<int64_t>;

// What every symbol is taken to be, in order to compare sizes.
constexpr int64_t kTypicalExtent = 16;

AxisOrder inverse_order(const AxisOrder& order) {
  AxisOrder inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

// The items after a Transpose. Of an earlier order, that is both transposes in one.
template <class Item>
std::vector<Item> reordered(const std::vector<Item>& items, const AxisOrder& order) {
  std::vector<Item> result;
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

// With leading ones, as broadcasting sees them.
Dims at_rank(Dims dims, size_t rank) {
  dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

bool takes_any_order(const Node& node) {
  return node.op == kMap.name || node.op == kConcat.name || node.op == kSlice.name ||
         node.op == kExpand.name || node.op == kReduce.name;
}

class OrderChooser {
 public:
  explicit OrderChooser(const Graph& graph)
      : graph_(graph), uses_(graph), symbols_(graph.symbols.size(), kTypicalExtent) {}

  // By the value id of each node's output: the Transpose to apply to its inputs.
  std::map<ValueId, AxisOrder> choose() {
    std::map<ValueId, AxisOrder> chosen;
    std::vector<bool> seen(graph_.nodes.size());
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (seen[index] || !takes_any_order(graph_.nodes[index])) continue;
      find_group(index);
      const std::optional<AxisOrder> order = best_order();
      for (const int member : group_) {
        seen[member] = true;
        if (order) chosen[graph_.nodes[member].outputs[0]] = *order;
      }
    }
    return chosen;
  }

 private:
  int rank_of(int node) const { return graph_.type(graph_.nodes[node].outputs[0]).rank(); }

  const Node* transpose_at(int node) const {
    return node != Uses::kNone && graph_.nodes[node].op == kTranspose.name ? &graph_.nodes[node]
                                                                           : nullptr;
  }

  // Nodes that read the same transposed value belong together too, since it goes only if all do.
  void find_group(int first) {
    group_ = {first};
    entries_.clear();
    for (std::vector<int> open{first}; !open.empty();) {
      const Node& node = graph_.nodes[open.back()];
      open.pop_back();
      const auto reach = [&](int other) {
        if (other != Uses::kNone && takes_any_order(graph_.nodes[other]) &&
            rank_of(other) == rank_of(first) && group_.insert(other).second)
          open.push_back(other);
      };
      std::ranges::for_each(uses_.readers(node.outputs[0]), reach);
      for (const ValueId input : node.inputs) {
        const int producer = uses_.producer(input);
        reach(producer);
        if (group_.contains(producer) || graph_.constant(input) != nullptr) continue;
        if (entries_.insert(input).second && transpose_at(producer) != nullptr)
          std::ranges::for_each(uses_.readers(input), reach);
      }
    }
  }

  // The elements that a Transpose would have to move.
  double moved(const Dims& dims, AxisOrder order) const {
    std::erase_if(order, [&](int64_t axis) { return dims[axis] == 1; });
    if (std::ranges::is_sorted(order)) return 0;
    double elements = 1;
    for (const Dim& dim : dims) elements *= std::max<double>(1, dim.evaluate(symbols_));
    return elements;
  }

  bool is_read_outside(ValueId value) const {
    return uses_.is_output(value) || !std::ranges::all_of(uses_.readers(value), [&](int reader) {
             return group_.contains(reader);
           });
  }

  double entry_saving(ValueId value, const AxisOrder& order) const {
    const Node* transpose = transpose_at(uses_.producer(value));
    if (transpose == nullptr || graph_.type(value).dims.size() != order.size()) {
      const bool is_at_hand = std::ranges::any_of(uses_.readers(value), [&](int reader) {
        return transpose_at(reader) && transpose_at(reader)->get<AxisOrder>("order") == order;
      });
      return is_at_hand ? 0 : -moved(at_rank(graph_.type(value).dims, order.size()), order);
    }
    const Dims& source = graph_.type(transpose->inputs[0]).dims;
    const auto& first = transpose->get<AxisOrder>("order");
    const double after = moved(source, reordered(first, order));
    double before = is_read_outside(value) ? 0 : moved(source, first);
    // Other things being equal, a Map should follow its product, and become its epilogue.
    const int origin = uses_.producer(transpose->inputs[0]);
    if (after == 0 && origin != Uses::kNone && takes_epilogue(graph_.nodes[origin])) before *= 1.25;
    return before - after;
  }

  double exit_saving(ValueId value, const AxisOrder& order) const {
    const Dims& dims = graph_.type(value).dims;
    const Dims computed = reordered(dims, order);
    const AxisOrder back = inverse_order(order);
    double saving = 0;
    bool is_needed_as_it_was = uses_.is_output(value);
    for (const int reader : uses_.readers(value)) {
      if (const Node* transpose = transpose_at(reader)) {
        const auto& next = transpose->get<AxisOrder>("order");
        saving += moved(dims, next) - moved(computed, reordered(back, next));
      } else if (!group_.contains(reader)) {
        is_needed_as_it_was = true;
      }
    }
    return is_needed_as_it_was ? saving - moved(computed, back) : saving;
  }

  // The candidates are the orders that undo a transpose into the group, or do one out of it.
  std::optional<AxisOrder> best_order() const {
    std::set<AxisOrder> candidates;
    for (const ValueId entry : entries_) {
      const Node* transpose = transpose_at(uses_.producer(entry));
      if (transpose != nullptr && graph_.type(entry).rank() == rank_of(*group_.begin()))
        candidates.insert(inverse_order(transpose->get<AxisOrder>("order")));
    }
    for (const int member : group_) {
      for (const int reader : uses_.readers(graph_.nodes[member].outputs[0])) {
        if (transpose_at(reader)) candidates.insert(transpose_at(reader)->get<AxisOrder>("order"));
      }
    }
    std::optional<AxisOrder> best;
    double most = 0;
    for (const AxisOrder& order : candidates) {
      double saving = 0;
      for (const ValueId entry : entries_) saving += entry_saving(entry, order);
      for (const int member : group_) saving += exit_saving(graph_.nodes[member].outputs[0], order);
      if (saving <= most) continue;
      most = saving;
      best = order;
    }
    return best;
  }

  const Graph& graph_;
  const Uses uses_;
  const std::vector<int64_t> symbols_;
  std::set<int> group_;        // By position in Graph::nodes.
  std::set<ValueId> entries_;  // What the group reads from outside, but for constants.
};

ValueId add_reordered(Rewriter& rewriter, ValueId x, const AxisOrder& order) {
  const Dims dims = rewriter.graph().type(x).dims;
  if (dims.empty()) return x;
  return add_transpose(rewriter.graph(), rewriter.reshape(x, at_rank(dims, order.size())), order);
}

}  // namespace

// Each node is put between a pair of transposes. Those that meet cancel in remove_redundant_nodes.
void choose_axis_orders(Graph& graph) {
  const std::map<ValueId, AxisOrder> chosen = OrderChooser(graph).choose();
  if (chosen.empty()) return;
  Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    const auto found = chosen.find(node.outputs[0]);
    if (found == chosen.end()) return std::nullopt;
    const AxisOrder& order = found->second;
    const AxisOrder back = inverse_order(order);
    Node moved = node;
    if (node.op == kExpand.name)
      moved.set("dims", reordered(node.get<Dims>("dims"), order));
    else if (node.op != kMap.name)
      moved.set("axis", back[node.get<int64_t>("axis")]);
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = add_reordered(rewriter, input, order);
    return add_transpose(graph, rewriter.repeat(moved, inputs), back);
  });
}

}  // namespace tael
