#include "compiler/receptive_fields.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/rewriter.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/window.h"

namespace tael {
namespace {

// Of a field's first to its last position. It keeps every product below within 64 bits.
constexpr int64_t kWidestField = 1 << 20;

// Evenly spaced positions along axis 1. Some may be outside the value, where a window finds
// padding.
struct Field {
  Dim first;
  int64_t span = 0;  // To the last.
  int64_t step = 0;  // 0 for a single position.

  int64_t stride() const { return std::max<int64_t>(step, 1); }
  // How many come before the value, and how many are inside it.
  Dim skipped() const {
    if (span == 0 && !first.is_constant()) return 0;  // It is the last: see can_narrow.
    return max(floor_div(Dim(stride() - 1) - first, stride()), 0);
  }
  Dim inside(const Dim& extent) const {
    return min(floor_div(extent - 1 - first, stride()), span / stride()) + 1 - skipped();
  }

  bool has(const Dim& position) const {
    const Dim offset = position - first;
    return offset.is_constant() && offset.constant() >= 0 && offset.constant() <= span &&
           offset.constant() % stride() == 0;
  }
};

// Empty stands for the whole.
using Need = std::optional<Field>;

Need field_of(const Dim& first, int64_t span, int64_t step) {
  return span <= kWidestField ? Need({first, span, span == 0 ? 0 : step}) : std::nullopt;
}

Need both_needs(const Need& a, const Need& b) {
  if (!a || !b || !(b->first - a->first).is_constant()) return std::nullopt;
  const int64_t offset = (b->first - a->first).constant();
  if (offset < -kWidestField || offset > kWidestField) return std::nullopt;
  if (offset < 0) return both_needs(b, a);
  return field_of(a->first, std::max(a->span, offset + b->span),
                  std::gcd(std::gcd(a->step, b->step), offset));
}

// How a node reads an input along axis 1, as a window: single taps for a slice or for work on each
// position alone. Empty for any other way.
std::optional<Window::Axis> reading_of(const Graph& graph, const Node& node, int input) {
  const Dims& from = graph.type(node.inputs[input]).dims;
  const Dims& to = graph.type(node.outputs[0]).dims;
  if (to.size() < 3 || from.size() != to.size() || to[1].mentions(kBatchSymbol))
    return std::nullopt;
  if (has_window(node)) return input == 0 ? std::optional(window_of(node).axes[0]) : std::nullopt;
  if (node.op == kSlice.name && node.get<int64_t>("axis") == 1) {
    const int64_t step = node.get<int64_t>("step");
    if (step < 1 || step > kWidestField) return std::nullopt;
    return Window::Axis{.stride = step, .before = 0 - node.get<Dims>("range")[0]};
  }
  const bool works_by_position = node.op == kMap.name || node.op == kLinear.name ||
                                 node.op == kLayerNorm.name || node.op == kSoftmax.name ||
                                 node.op == kSlice.name;
  return works_by_position && from[1] == to[1] ? std::optional(Window::Axis{}) : std::nullopt;
}

class FieldNarrower {
 public:
  explicit FieldNarrower(Graph& graph) : graph_(graph), fields_(graph.values.size()) {
    std::map<ValueId, Need> needs;
    for (const Output& output : graph.outputs) needs[output.value] = std::nullopt;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const Need& need = needs[node->outputs[0]];
      if (need && can_narrow(*node, *need)) fields_[node->outputs[0]] = need;
      for (int input = 0; input < std::ssize(node->inputs); ++input) {
        const Need wanted = need_of_input(*node, input);
        const auto [entry, is_new] = needs.try_emplace(node->inputs[input], wanted);
        if (!is_new) entry->second = both_needs(entry->second, wanted);
      }
    }
  }

  std::optional<ValueId> rewrite(Rewriter& rewriter, const Node& node) {
    const ValueId output = node.outputs[0];
    if (!fields_[output] &&
        std::ranges::none_of(node.inputs, [&](ValueId id) { return narrowed_.contains(id); }))
      return std::nullopt;
    const Field field = *computed_field(node);
    const Dim count = field.inside(graph_.type(output).dims[1]);
    Node copy = node;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const std::optional<Window::Axis> reading = reading_of(graph_, node, input);
      if (!reading) continue;
      ValueId& x = copy.inputs[input];
      const Window::Axis axis = narrowed_reading(*reading, field, count, x);
      if (const auto made = narrowed_.find(x); made != narrowed_.end()) x = made->second;
      if (has_window(node)) {
        Window window = window_of(node);
        window.axes[0] = axis;
        set_window(copy, window);
      } else if (!axis.is_identity(graph_.type(x).dims[1])) {
        x = add_slice(graph_, x, 1, 0 - axis.before, count, axis.stride);
      }
    }
    const bool is_done = node.op == kSlice.name && node.get<int64_t>("axis") == 1;
    const ValueId result = is_done ? copy.inputs[0] : rewriter.repeat(copy, copy.inputs);
    if (!fields_[output]) return result;
    narrowed_[output] = result;
    return std::nullopt;
  }

 private:
  // It must gain, and surely leave some position.
  bool can_narrow(const Node& node, const Field& field) const {
    const Dims& dims = graph_.type(node.outputs[0]).dims;
    bool reads_positions = false;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      const bool is_read = reading_of(graph_, node, input).has_value();
      const Dims& own = graph_.type(node.inputs[input]).dims;
      // Such as a table of positions with no axis for the rows.
      if (!is_read && own.size() + 1 == dims.size() && own[0] != 1 && node.op == kMap.name)
        return false;
      reads_positions |= is_read;
    }
    if (!reads_positions) return false;
    const Dim count = field.inside(dims[1]);
    if (!dims[1].is_constant()) return field.has(0) || field.has(dims[1] - 1);
    return count.is_constant() && count.constant() > 0 && count.constant() < dims[1].constant();
  }

  // The positions of its output that the node is to compute, if they are a field.
  Need computed_field(const Node& node) const {
    if (fields_[node.outputs[0]]) return fields_[node.outputs[0]];
    const Dims& dims = graph_.type(node.outputs[0]).dims;
    if (dims.size() < 3 || !dims[1].is_constant() || dims[1].constant() < 1) return std::nullopt;
    return field_of(0, dims[1].constant() - 1, 1);
  }

  Need need_of_input(const Node& node, int input) const {
    const Need field = computed_field(node);
    const std::optional<Window::Axis> axis = field ? reading_of(graph_, node, input) : std::nullopt;
    if (!axis) return std::nullopt;
    return field_of(field->first * axis->stride - axis->before,
                    field->span * axis->stride + axis->reach() - 1,
                    std::gcd(field->step * axis->stride, axis->size > 1 ? axis->dilation : 0));
  }

  // The window that gives just the field, from whatever is computed of x.
  Window::Axis narrowed_reading(Window::Axis axis, const Field& field, const Dim& count,
                                ValueId x) const {
    const Field have = narrowed_.contains(x) ? *fields_[x] : Field{};
    const Dim first = field.first * axis.stride - axis.before - have.first;
    axis.stride = std::max<int64_t>(field.step * axis.stride / have.stride(), 1);
    axis.dilation = std::max<int64_t>(axis.dilation / have.stride(), 1);
    axis.before = have.skipped() - floor_div(first, have.stride()) - field.skipped() * axis.stride;
    axis.count = count;
    return axis;
  }

  Graph& graph_;
  std::vector<Need> fields_;  // By value id: what to compute in place of the whole.
  std::map<ValueId, ValueId> narrowed_;
};

}  // namespace

void compute_only_receptive_fields(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, has_window)) return;
  FieldNarrower narrower(graph);
  Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node) {
    return narrower.rewrite(rewriter, node);
  });
}

}  // namespace tael
