#include <algorithm>
#include <limits>

#include "import/onnx/extents.h"
#include "import/onnx/indexing.h"
#include "import/onnx/layer.h"
#include "import/onnx/selections.h"
#include "ops/accumulate.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pick.h"
#include "ops/range.h"
#include "ops/reject.h"

namespace tael::onnx {
namespace {

// How an axis with selected elements is laid out once it is padded. Every axis of one extent must
// have the same layout, or an operator on two of them would pair the wrong elements.
struct Layout {
  Dim extent;
  std::string order;  // Its parts, written out so that layouts can be compared.
  Operand real;       // Bool, one for each padded position: whether it was selected.
};

[[noreturn]] void refuse_selected(std::string_view what) {
  fail(ErrorCode::Unsupported,
       "{} is not supported on the elements that NonZero or Compress selects, whose number depends "
       "on the data",
       what);
}

Operand neutral_for(Reduction reduction, Operand x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double value = reduction == Reduction::Min       ? kInfinity
                       : reduction == Reduction::Max     ? -kInfinity
                       : reduction == Reduction::Product ? 1
                                                         : 0;
  return x.builder().scalar(value, x.dtype());
}

class SelectionPadding {
 public:
  explicit SelectionPadding(Builder& builder)
      : builder_(builder), graph_(builder.graph()), selections_(builder.meanings().selections) {}

  void run() {
    for (const Requirement& requirement : graph_.requirements) {
      if (!is_selected(requirement.non_negative)) continue;
      fail(ErrorCode::Unsupported,
           "the model counts on how many elements NonZero or Compress selects, which depends on "
           "the data: {}",
           requirement.message);
    }
    const size_t original_nodes = graph_.nodes.size();
    const std::vector<bool> live = live_values();
    std::vector<bool> stale(graph_.values.size());
    for (const Selection& selection : selections_) stale[selection.positions] = true;

    for (size_t index = 0; index < original_nodes; ++index) {
      const Node node = graph_.nodes[index];
      if (!counts_selected(node) &&
          std::ranges::none_of(node.inputs, [&](ValueId id) { return stale[id]; }))
        continue;
      for (const ValueId output : node.outputs) stale[output] = true;
      if (std::ranges::any_of(node.outputs, [&](ValueId id) { return live[id]; })) replace(node);
    }
    for (Output& output : graph_.outputs) {
      if (selected_axis({builder_, output.value})) {
        fail(ErrorCode::Unsupported,
             "output '{}': its shape depends on the data, as it holds what NonZero or Compress "
             "selects: give the mask as an output instead",
             output.name);
      }
      output.value = padded(output.value).id();
    }

    const auto is_stale = [&](ValueId id) { return id < std::ssize(stale) && stale[id]; };
    std::erase_if(graph_.nodes, [&](const Node& node) { return is_stale(node.outputs[0]); });
    for (ValueId id = 0; id < std::ssize(stale); ++id)
      if (stale[id]) graph_.values[id] = {};
    // The symbols for counts come after all others.
    graph_.symbols.resize(selections_[0].symbol);
  }

 private:
  bool is_selected(const Dim& dim) const {
    return std::ranges::any_of(selections_,
                               [&](const Selection& s) { return dim.mentions(s.symbol); });
  }

  bool counts_selected(const Node& node) const {
    return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
      const auto* dims = std::get_if<Dims>(&attribute.value);
      return dims && std::ranges::any_of(*dims, [&](const Dim& dim) { return is_selected(dim); });
    });
  }

  std::optional<int> selected_axis(Operand x) const {
    std::optional<int> found;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!is_selected(x.dim(axis))) continue;
      if (found) refuse_selected("a second axis");
      found = axis;
    }
    return found;
  }

  std::vector<bool> live_values() const {
    std::vector<bool> live(graph_.values.size());
    for (const Output& output : graph_.outputs) live[output.value] = true;
    for (const Selection& selection : selections_) live[selection.mask] = true;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (std::ranges::any_of(node->outputs, [&](ValueId id) { return live[id]; }))
        for (const ValueId input : node->inputs) live[input] = true;
    }
    return live;
  }

  Dim candidates(const Selection& selection) const { return graph_.type(selection.mask).dims[0]; }

  Dim padded_extent(const Dim& dim) const {
    return substitute(dim, [&](int symbol) {
      const int index = symbol - selections_[0].symbol;
      return index < 0 ? Dim::symbol(symbol) : padded_extent(candidates(selections_[index]));
    });
  }

  Operand padded(ValueId value) {
    if (const auto found = replacements_.find(value); found != replacements_.end())
      return found->second;
    const auto selection = std::ranges::find(selections_, value, &Selection::positions);
    if (selection == selections_.end()) return {builder_, value};
    return builder_.range(0, padded_extent(candidates(*selection)));
  }

  Layout layout_of(const Dim& extent) {
    if (const auto found = std::ranges::find(layouts_, extent, &Layout::extent);
        found != layouts_.end())
      return *found;
    const std::string name = extent.to_string(graph_.symbols);
    if (!is_selected(extent))
      return {extent, name, expand(builder_.scalar(1, DType::Bool), {extent})};
    for (const Selection& selection : selections_) {
      if (extent != Dim::symbol(selection.symbol)) continue;
      Operand real = padded(selection.mask);
      if (is_selected(candidates(selection)))
        real = choose(layout_of(candidates(selection)).real, real, builder_.scalar(0, DType::Bool));
      return layouts_.emplace_back(Layout{extent, name, real});
    }
    refuse_selected(fmt::format("an axis of {}", name));
  }

  void record(const Layout& layout) {
    const auto found = std::ranges::find(layouts_, layout.extent, &Layout::extent);
    if (found == layouts_.end())
      layouts_.push_back(layout);
    else if (found->order != layout.order)
      refuse_selected("a second arrangement");
  }

  // Whether each position of an axis of `x` was selected, in a shape that broadcasts against it.
  Operand real_along(Operand x, int axis) {
    return unsqueeze(layout_of(x.dim(axis)).real, axis_range(1, x.rank() - axis));
  }

  // The value of an extent in this call.
  Operand number_of(const Dim& extent) {
    if (!is_selected(extent)) {
      const auto known = std::ranges::find(numbers_, extent, &std::pair<Dim, Operand>::first);
      return known != numbers_.end()
                 ? known->second
                 : numbers_.emplace_back(extent, builder_.extent(extent)).second;
    }
    Operand sum = builder_.extent(0);
    for (const Dim::Term& term : extent.terms()) {
      Operand value = builder_.extent(term.coefficient);
      for (const Dim::Factor& factor : term.factors) {
        if (factor.kind != Dim::Kind::Symbol) refuse_selected("this arithmetic on extents");
        const Dim symbol = Dim::symbol(factor.symbol);
        value =
            value * (is_selected(symbol) ? count_true(layout_of(symbol).real) : number_of(symbol));
      }
      sum = sum + value;
    }
    return sum;
  }

  static Operand count_true(Operand flags) {
    return reshape(reduce(cast(flags, DType::I64), Reduction::Sum, {0}), {});
  }

  void replace(const Node& node) {
    const size_t first = graph_.nodes.size();
    const Operands results =
        at_place(fmt::format("'{}'", node.name), [&] { return pad_node(node); });
    for (size_t at = 0; at < results.size(); ++at) {
      replacements_.emplace(node.outputs[at], results[at]);
      std::string& name = graph_.values[results[at].id()].name;
      if (name.empty()) name = graph_.values[node.outputs[at]].name;
    }
    for (Node& added : std::span(graph_.nodes).subspan(first)) added.name = node.name;
    if (graph_.nodes.size() > first) graph_.nodes.back().layers = node.layers;
  }

  Operands pad_node(const Node& node) {
    if (node.op == kRange.name) return {pad_range(node)};
    Operands inputs;
    for (const ValueId input : node.inputs) inputs.push_back(padded(input));
    const Operand first(builder_, node.inputs[0]);
    const Operand result(builder_, node.outputs[0]);
    const std::optional<int> axis = selected_axis(first);
    const auto* along = std::get_if<int64_t>(node.find("axis"));

    if (node.op == kReshape.name) {
      if (axis) follow_reshape(first, *axis, result);
      return repeat_padded(node, inputs);
    }
    if (node.op == kConcat.name && selected_axis(result) == *along) {
      follow_concat(node, static_cast<int>(*along));
      return repeat_padded(node, inputs);
    }
    if (node.op == kScatter.name && selected_axis({builder_, node.inputs[2]}) == *along &&
        (!axis || (*axis == *along && writes_back(node, inputs, *axis))))
      return {scatter_selected(node, inputs, static_cast<int>(*along))};
    if (axis && (node.op == kReduce.name || node.op == kAccumulate.name) && *axis == *along)
      return {combine_selected(node, inputs[0], *axis)};
    if (node.op == kSoftmax.name && axis == first.rank() - 1) {
      return repeat_padded(
          node, {choose(real_along(first, *axis), inputs[0], neutral_for(Reduction::Max, first))});
    }
    return pad_each_alone(node, inputs);
  }

  // Whether it takes from an axis what a mask along that very axis selects, which moves nothing.
  bool selects_again(const Node& node) const {
    if (node.op != kGather.name) return false;
    const auto selection = std::ranges::find(selections_, node.inputs[1], &Selection::positions);
    return selection != selections_.end() &&
           candidates(*selection) == graph_.type(node.inputs[0]).dims[node.get<int64_t>("axis")];
  }

  // Whether a scatter writes to the very places that a mask along its axis selects.
  bool writes_back(const Node& node, const Operands& inputs, int axis) const {
    const auto is_that_mask = [&](const Selection& selection) {
      return graph_.type(node.inputs[2]).dims[axis] == Dim::symbol(selection.symbol) &&
             graph_.type(node.inputs[0]).dims[axis] == candidates(selection);
    };
    return std::ranges::any_of(selections_, is_that_mask) &&
           follows_axis(inputs[1], axis, inputs[0].dim(axis));
  }

  // For a node that must compute each selected element alone.
  Operands pad_each_alone(const Node& node, Operands inputs) {
    const OpDef& op = find_op(node.op);
    if (node.op != kExpand.name && counts_selected(node)) refuse_selected(node.op);
    const bool indexes =
        node.op == kGather.name || node.op == kPick.name || node.op == kScatter.name;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      const Operand source(builder_, node.inputs[input]);
      const std::optional<int> axis = selected_axis(source);
      if (!axis || (input == 0 && selects_again(node))) continue;
      if (op.carry_axis == nullptr || !op.carry_axis(graph_, node, input, *axis, 0))
        refuse_selected(node.op);
      // What was not selected must not fail its row, as the ids that a mask leaves out would.
      if (op.describe_fault == nullptr || (indexes && input != 1) || forward_ramp(inputs[input]))
        continue;
      if (!indexes && node.op != kRejectNan.name) refuse_selected(node.op);
      inputs[input] =
          choose(real_along(source, *axis), inputs[input], builder_.scalar(0, source.dtype()));
    }
    if (node.op == kGather.name) return {gather(inputs[0], inputs[1], node.get<int64_t>("axis"))};
    return repeat_padded(node, inputs);
  }

  Operands repeat_padded(Node node, const Operands& inputs) {
    for (Attribute& attribute : node.attributes) {
      if (auto* dims = std::get_if<Dims>(&attribute.value))
        for (Dim& dim : *dims) dim = padded_extent(dim);
    }
    // An Expand stays last, where a scatter can see that its indices repeat.
    if (node.op == kExpand.name) return {expand(inputs[0], node.get<Dims>("dims"))};
    if (node.op == kReshape.name) return {reshape(inputs[0], node.get<Dims>("dims"))};
    return builder_.repeat(node, inputs);
  }

  // A count that is read as a number, or the serial numbers of the selected elements.
  Operand pad_range(const Node& node) {
    const Dims& range = node.get<Dims>("range");
    if (range[1] == 1) return unsqueeze(number_of(range[0]), {0});
    if (is_selected(range[0])) refuse_selected("a range that starts at their number");
    const Operand serial =
        accumulate(cast(layout_of(range[1]).real, DType::I64), Reduction::Sum, 0);
    const int64_t step = node.get<int64_t>("step");
    return serial * builder_.extent(step) + builder_.extent(range[0] - step);
  }

  // The selected axis may take in the axes after it, or give them back.
  void follow_reshape(Operand source, int axis, Operand result) {
    const std::optional<int> target = selected_axis(result);
    if (!target ||
        product(part(source.dims(), 0, axis)) != product(part(result.dims(), 0, *target)))
      refuse_selected("this reshape");
    const Dim from = source.dim(axis);
    const Dim to = result.dim(*target);
    if (from == to) return;
    const bool merges = to.divided_by(from).has_value();
    const std::optional<Dim> times = merges ? to.divided_by(from) : from.divided_by(to);
    if (!times || is_selected(*times)) refuse_selected("this reshape");
    const Layout each = layout_of(merges ? from : to);
    record({merges ? to : from, fmt::format("({}) each {} times", each.order, times->to_string()),
            flatten_from(expand(unsqueeze(each.real, {1}), {each.real.dim(0), *times}), 0)});
  }

  void follow_concat(const Node& node, int axis) {
    std::string order;
    Operands parts;
    for (const ValueId input : node.inputs) {
      const Layout layout = layout_of(Operand(builder_, input).dim(axis));
      order += (order.empty() ? "" : ", ") + layout.order;
      parts.push_back(layout.real);
    }
    record({Operand(builder_, node.outputs[0]).dim(axis), order, concat(parts, 0)});
  }

  Operand combine_selected(const Node& node, Operand x, int axis) {
    const Operand source(builder_, node.inputs[0]);
    const Reduction reduction = reduction_of(node);
    x = choose(real_along(source, axis), x, neutral_for(reduction, x));
    if (reduction != Reduction::Mean) return repeat_padded(node, {x})[0];
    return reduce(x, Reduction::Sum, {axis}) / cast(number_of(source.dim(axis)), x.dtype());
  }

  Operand scatter_selected(const Node& node, const Operands& inputs, int axis) {
    const Operand x = inputs[0];
    const Operand real = real_along({builder_, node.inputs[2]}, axis);
    if (follows_axis(inputs[1], axis, x.dim(axis)))
      return choose(real, merged(x, inputs[2], merge_of(node)), x);

    // Updates that were not selected land on one further position, which is then dropped.
    const Operand indices =
        map({real, inputs[1], number_of(x.dim(axis))}, [](std::span<const Expr> in) {
          const Expr moved =
              select(in[1] < 0.0, in[1] - 1.0, select(in[1] < in[2], in[1], in[2] + 1.0));
          return select(in[0], moved, in[2]);
        });
    const Operand wider = pad(x, axis, 0, 1, builder_.scalar(0, x.dtype()));
    return slice(scatter(wider, indices, inputs[2], axis, merge_of(node)), axis, 0, x.dim(axis));
  }

  Builder& builder_;
  Graph& graph_;
  const std::vector<Selection> selections_;
  std::map<ValueId, Operand> replacements_;
  std::vector<Layout> layouts_;
  // One node for each extent, so that the compiler sees that scatters share their indices.
  std::vector<std::pair<Dim, Operand>> numbers_;
};

}  // namespace

void pad_selections(Builder& builder) {
  if (!builder.meanings().selections.empty()) SelectionPadding(builder).run();
}

}  // namespace tael::onnx
