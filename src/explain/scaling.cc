#include "explain/scaling.h"

#include <bit>

#include "explain/input_rows.h"
#include "ops/element_trace.h"

namespace tael {
namespace {

using MaybeScaling = std::optional<Scaling>;

Scaling times(const Scaling& a, double factor) {
  return {a.source, a.scale * factor, a.offset * factor};
}

MaybeScaling plus(const Scaling& a, const Scaling& b) {
  if (a.scale != 0 && b.scale != 0 && a.source != b.source) return {};
  return Scaling{a.scale != 0 ? a.source : b.source, a.scale + b.scale, a.offset + b.offset};
}

// A term of a formula that reads the earlier terms.
MaybeScaling apply_term(const Formula::Term& term, std::span<const MaybeScaling> earlier) {
  if (!is_float(term.dtype)) return {};
  if (term.op == ScalarOp::Constant) {
    return Scaling{.offset = term.dtype == DType::F64
                                 ? std::bit_cast<double>(term.bits)
                                 : std::bit_cast<float>(static_cast<uint32_t>(term.bits))};
  }
  const MaybeScaling& a = earlier[term.args[0]];
  const MaybeScaling& b = info(term.op).arity > 1 ? earlier[term.args[1]] : a;
  if (!a || !b) return {};
  switch (term.op) {
    case ScalarOp::Cast: return a;
    case ScalarOp::Negate: return times(*a, -1);
    case ScalarOp::Add: return plus(*a, *b);
    case ScalarOp::Subtract: return plus(*a, times(*b, -1));
    case ScalarOp::Multiply:
      if (a->scale == 0) return times(*b, a->offset);
      return b->scale == 0 ? MaybeScaling(times(*a, b->offset)) : std::nullopt;
    case ScalarOp::Divide:
      return b->scale == 0 ? MaybeScaling(times(*a, 1 / b->offset)) : std::nullopt;
    default: return {};
  }
}

// A tag indexes known_.
class ScalingTrace : public ElementTrace {
 public:
  ScalingTrace(const Graph& graph, ValueId from) : ElementTrace(graph) {
    Tags tags(shape_of(from).elements());
    for (int32_t i = 0; i < std::ssize(tags); ++i) tags[i] = add(Scaling{i, 1, 0});
    set_tags(from, std::move(tags));
  }

  std::optional<std::vector<Scaling>> scalings(ValueId to) {
    std::vector<Scaling> found;
    for (const Tag tag : trace(to)) {
      if (!known_[tag]) return {};
      found.push_back(*known_[tag]);
    }
    return found;
  }

 private:
  static constexpr Tag kNoScaling = 0;

  Tag add(const MaybeScaling& scaling) {
    known_.push_back(scaling);
    return std::ssize(known_) - 1;
  }

  Tags leaf_tags(ValueId value) override {
    Tags tags(shape_of(value).elements(), kNoScaling);
    const Tensor* constant = graph().constant(value);
    if (constant == nullptr || !is_float(constant->dtype())) return tags;
    std::vector<double> numbers(tags.size());
    copy_as_doubles(constant->view(), numbers);
    for (size_t i = 0; i < tags.size(); ++i) tags[i] = add(Scaling{.offset = numbers[i]});
    return tags;
  }

  Tag map_tag(const Formula& formula, std::span<const Tag> inputs) override {
    std::vector<MaybeScaling> terms;
    for (const Formula::Term& term : formula.terms) {
      terms.push_back(term.op == ScalarOp::Input ? known_[inputs[term.args[0]]]
                                                 : apply_term(term, terms));
    }
    return add(terms.back());
  }

  Tags other_tags(const Node&, ValueId output) override {
    return Tags(shape_of(output).elements(), kNoScaling);
  }

  std::vector<MaybeScaling> known_{1};
};

}  // namespace

std::optional<std::vector<Scaling>> find_scalings(const Graph& graph, ValueId from, ValueId to) {
  return ScalingTrace(graph, from).scalings(to);
}

}  // namespace tael
