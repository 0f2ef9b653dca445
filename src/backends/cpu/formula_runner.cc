#include "backends/cpu/formula_runner.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include "backends/cpu/simd_lines.h"
#include "ir/dtype.h"

namespace tael::cpu {
namespace {

using ChainOp = ChainStep::Op;

Buffer repeat_constant(const Formula::Term& term) {
  const size_t size = element_size(term.dtype);
  Buffer copies = Buffer::allocate(FormulaRunner::kChunk * size);
  for (size_t offset = 0; offset < copies.size(); offset += size)
    std::memcpy(copies.data() + offset, &term.bits, size);
  return copies;
}

ScalarLoop fastest_loop(const Formula& formula, const Formula::Term& term, Isa isa) {
  const ScalarLoop vectorised =
      line_ops(isa).find_loop(term.op, operand_type(formula, term), term.dtype);
  return vectorised != nullptr ? vectorised : find_scalar_loop(formula, term);
}

// A term as a step of a chain.
struct Link {
  ChainOp op;
  int32_t held;  // The term that must be in the accumulator.
  std::vector<int32_t> others;
};

std::optional<Link> binary_link(const Formula& formula, const Formula::Term& term, int32_t held) {
  int32_t a = term.args[0];
  int32_t b = term.args[1];
  const bool swapped = b == held || (a != held && formula.terms[a].op == ScalarOp::Constant);
  if (swapped) std::swap(a, b);
  const Formula::Term& other = formula.terms[b];
  const bool is_constant = other.op == ScalarOp::Constant;
  const bool is_bound =
      is_constant && std::abs(std::bit_cast<float>(static_cast<uint32_t>(other.bits))) > 0;
  switch (term.op) {
    case ScalarOp::Add: return Link{ChainOp::Add, a, {b}};
    case ScalarOp::Multiply: return Link{ChainOp::Multiply, a, {b}};
    case ScalarOp::Subtract:
      return Link{swapped ? ChainOp::SubtractFrom : ChainOp::Subtract, a, {b}};
    case ScalarOp::Divide: return Link{swapped ? ChainOp::DivideInto : ChainOp::Divide, a, {b}};
    case ScalarOp::Minimum: return Link{is_bound ? ChainOp::AtMost : ChainOp::Minimum, a, {b}};
    case ScalarOp::Maximum:
      if (is_constant && other.bits == 0) return Link{ChainOp::Relu, a, {}};
      return Link{is_bound ? ChainOp::AtLeast : ChainOp::Maximum, a, {b}};
    default: return std::nullopt;
  }
}

// Empty for a term that no chain can compute. It makes use of the term `held`, if it can.
std::optional<Link> link_of(const Formula& formula, const Formula::Term& term, int32_t held) {
  if (term.dtype != DType::F32) return std::nullopt;
  switch (term.op) {
    case ScalarOp::Relu: return Link{ChainOp::Relu, term.args[0], {}};
    case ScalarOp::Negate: return Link{ChainOp::Negate, term.args[0], {}};
    case ScalarOp::Abs: return Link{ChainOp::Abs, term.args[0], {}};
    case ScalarOp::Round: return Link{ChainOp::Round, term.args[0], {}};
    case ScalarOp::Sqrt: return Link{ChainOp::Sqrt, term.args[0], {}};
    case ScalarOp::Select: {
      const Formula::Term& test = formula.terms[term.args[0]];
      if ((test.op != ScalarOp::Less && test.op != ScalarOp::LessEqual) ||
          operand_type(formula, test) != DType::F32)
        return std::nullopt;
      return Link{test.op == ScalarOp::Less ? ChainOp::KeepIfLess : ChainOp::KeepIfAtMost,
                  term.args[1],
                  {test.args[0], test.args[1], term.args[2]}};
    }
    default: return info(term.op).arity == 2 ? binary_link(formula, term, held) : std::nullopt;
  }
}

// Steps in a row that one can do, with their operands in order. The first that fits is taken.
struct Shortcut {
  std::array<ChainOp, 3> steps;
  int count;
  ChainOp op;
  bool needs_constants = true;
};
constexpr Shortcut kShortcuts[] = {
    {{ChainOp::Divide, ChainOp::Round, ChainOp::Add}, 3, ChainOp::RoundQuotient},
    {{ChainOp::AtLeast, ChainOp::AtMost}, 2, ChainOp::Between},
    {{ChainOp::Relu, ChainOp::AtMost}, 2, ChainOp::ReluAtMost},
    {{ChainOp::Subtract, ChainOp::Multiply}, 2, ChainOp::ShiftAndScale},
    {{ChainOp::Add}, 1, ChainOp::AddConstant},
    {{ChainOp::Multiply}, 1, ChainOp::MultiplyByConstant},
    {{ChainOp::Multiply, ChainOp::Add}, 2, ChainOp::MultiplyAdd, false},
};

}  // namespace

// Turns a formula into passes. A term is stored only if something reads it after it has left the
// accumulator, and its slot is free again after the pass that reads it last.
class FormulaRunner::Planner {
 public:
  Planner(FormulaRunner& runner, const Formula& formula, Isa isa)
      : runner_(runner),
        formula_(formula),
        places_(formula.terms.size()),
        reads_(formula.terms.size()) {
    const auto last = static_cast<int32_t>(formula.terms.size()) - 1;
    reads_[last] = 1;
    for (int32_t index = last; index >= 0; --index) {
      if (reads_[index] == 0) continue;
      for (const int32_t arg : arguments(index)) ++reads_[arg];
    }
    for (int32_t index = 0; index <= last; ++index) {
      if (reads_[index] > 0) add_term(index, isa);
    }
    end_chain();
    runner_.result_ = *places_[last];
  }

 private:
  static constexpr int32_t kNothing = -1;

  std::optional<Link> link(int32_t index) const {
    return runner_.run_chain_ != nullptr ? link_of(formula_, formula_.terms[index], held_)
                                         : std::nullopt;
  }

  std::vector<int32_t> arguments(int32_t index) const {
    const Formula::Term& term = formula_.terms[index];
    if (term.op == ScalarOp::Input || term.op == ScalarOp::Constant) return {};
    std::optional<Link> chained = link(index);
    if (!chained) return {term.args.begin(), term.args.begin() + info(term.op).arity};
    chained->others.push_back(chained->held);
    return chained->others;
  }

  void add_term(int32_t index, Isa isa) {
    const Formula::Term& term = formula_.terms[index];
    if (term.op == ScalarOp::Input) {
      places_[index] = Operand{Operand::Source::Input, term.args[0]};
    } else if (term.op == ScalarOp::Constant) {
      places_[index] = Operand{Operand::Source::Constant, std::ssize(runner_.constants_)};
      runner_.constants_.push_back(repeat_constant(term));
    } else if (const std::optional<Link> chained = link(index)) {
      extend_chain(*chained);
      held_ = index;
    } else {
      end_chain();
      const Step step = step_reading(ChainOp::Load, arguments(index));
      runner_.passes_.push_back({fastest_loop(formula_, term, isa), new_place(index), {step}});
      free_slots();
    }
  }

  void extend_chain(const Link& link) {
    // It may need a store, a load, the step, and a last store.
    if (chain_.size() + 4 > kLongestChain) end_chain();
    const bool is_at_hand = link.held == held_;
    if (is_at_hand) --reads_[held_];
    store_if_needed();
    if (!is_at_hand) chain_.push_back(step_reading(ChainOp::Load, {link.held}));
    chain_.push_back(step_reading(link.op, link.others));
  }

  void store_if_needed() {
    if (held_ != kNothing && reads_[held_] > 0)
      chain_.push_back({ChainOp::Store, 1, {new_place(held_)}});
  }

  void end_chain() {
    store_if_needed();
    if (!chain_.empty()) runner_.passes_.push_back({.steps = shortened(chain_)});
    chain_.clear();
    held_ = kNothing;
    free_slots();
  }

  static std::optional<Step> joined(std::span<const Step> steps, const Shortcut& shortcut) {
    if (std::ssize(steps) < shortcut.count) return std::nullopt;
    Step one{shortcut.op};
    for (int i = 0; i < shortcut.count; ++i) {
      if (steps[i].op != shortcut.steps[i]) return std::nullopt;
      if (steps[i].arity == 0) continue;
      if (shortcut.needs_constants && steps[i].args[0].source != Operand::Source::Constant)
        return std::nullopt;
      one.args[one.arity++] = steps[i].args[0];
    }
    return one;
  }

  static std::vector<Step> shortened(std::span<const Step> steps) {
    std::vector<Step> fewer;
    while (!steps.empty()) {
      const auto* shortcut = std::ranges::find_if(
          kShortcuts, [&](const Shortcut& each) { return joined(steps, each).has_value(); });
      const bool is_found = shortcut != std::end(kShortcuts);
      fewer.push_back(is_found ? *joined(steps, *shortcut) : steps[0]);
      steps = steps.subspan(is_found ? shortcut->count : 1);
    }
    return fewer;
  }

  Step step_reading(ChainOp op, const std::vector<int32_t>& args) {
    Step step{op};
    for (const int32_t arg : args) {
      step.args[step.arity++] = *places_[arg];
      --reads_[arg];
    }
    return step;
  }

  Operand new_place(int32_t index) {
    if (index + 1 == std::ssize(formula_.terms)) return places_[index].emplace();
    const int64_t slot = std::ranges::find(slots_, kNothing) - slots_.begin();
    if (slot == std::ssize(slots_)) slots_.emplace_back();
    slots_[slot] = index;
    runner_.slot_count_ = std::ssize(slots_);
    return places_[index].emplace(Operand{Operand::Source::Slot, slot});
  }

  void free_slots() {
    for (int32_t& term : slots_) {
      if (term != kNothing && reads_[term] == 0) term = kNothing;
    }
  }

  FormulaRunner& runner_;
  const Formula& formula_;
  std::vector<std::optional<Operand>> places_;  // By term.
  std::vector<int> reads_;                      // By term: those still to come.
  std::vector<int32_t> slots_;                  // The term in each.
  std::vector<Step> chain_;
  int32_t held_ = kNothing;  // The term in the accumulator.
};

FormulaRunner::FormulaRunner(const Formula& formula, Isa isa)
    : run_chain_(chain_runner(isa)), result_size_(element_size(formula.dtype())) {
  const Planner planner(*this, formula, isa);
}

void FormulaRunner::run(const void* const* inputs, void* out, int64_t count,
                        std::byte* scratch) const {
  const auto address = [&](const Operand& operand) -> const void* {
    if (operand.source == Operand::Source::Input) return inputs[operand.index];
    if (operand.source == Operand::Source::Constant) return constants_[operand.index].data();
    return operand.source == Operand::Source::Slot ? scratch + operand.index * kSlotStride : out;
  };
  if (passes_.empty()) std::memcpy(out, address(result_), count * result_size_);
  for (const Pass& pass : passes_) {
    if (pass.loop != nullptr) {
      std::array<const void*, 3> args{};
      for (int arg = 0; arg < pass.steps[0].arity; ++arg)
        args[arg] = address(pass.steps[0].args[arg]);
      pass.loop(const_cast<void*>(address(pass.result)), args.data(), count);
      continue;
    }
    std::array<ChainStep, kLongestChain> chain;
    ChainStep* next = chain.data();
    for (const Step& step : pass.steps) {
      next->op = step.op;
      for (int arg = 0; arg < step.arity; ++arg)
        next->operands[arg] = static_cast<const float*>(address(step.args[arg]));
      ++next;
    }
    run_chain_({chain.data(), next}, count);
  }
}

}  // namespace tael::cpu
