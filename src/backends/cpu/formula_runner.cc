#include "backends/cpu/formula_runner.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/simd_lines.h"
#include "ir/dtype.h"

namespace tael::cpu {
namespace {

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

}  // namespace

FormulaRunner::FormulaRunner(const Formula& formula, Isa isa)
    : result_size_(element_size(formula.dtype())) {
  const auto& terms = formula.terms;
  std::vector<size_t> last_reader(terms.size());
  for (size_t index = 0; index < terms.size(); ++index) {
    for (int arg = 0; arg < info(terms[index].op).arity; ++arg)
      last_reader[terms[index].args[arg]] = index;
  }

  std::vector<Operand> results;
  std::vector<size_t> busy_until;  // By slot.
  for (size_t index = 0; index < terms.size(); ++index) {
    const Formula::Term& term = terms[index];
    if (term.op == ScalarOp::Input || term.op == ScalarOp::Constant) {
      if (term.op == ScalarOp::Constant) constants_.push_back(repeat_constant(term));
      results.push_back(term.op == ScalarOp::Input
                            ? Operand{Operand::Source::Input, term.args[0]}
                            : Operand{Operand::Source::Constant, std::ssize(constants_) - 1});
      continue;
    }
    Instruction instruction{fastest_loop(formula, term, isa), info(term.op).arity};
    for (int arg = 0; arg < instruction.arity; ++arg)
      instruction.args[arg] = results[term.args[arg]];
    instruction.slot =
        std::ranges::find_if(busy_until, [&](size_t until) { return until < index; }) -
        busy_until.begin();
    if (instruction.slot == std::ssize(busy_until)) busy_until.emplace_back();
    busy_until[instruction.slot] = last_reader[index];
    instructions_.push_back(instruction);
    results.push_back({Operand::Source::Slot, instruction.slot});
  }
  slot_count_ = std::ssize(busy_until);
  result_ = results.back();
  if (result_.source != Operand::Source::Slot) instructions_.clear();
}

const void* FormulaRunner::address(const Operand& operand, const void* const* inputs,
                                   std::byte* scratch) const {
  if (operand.source == Operand::Source::Input) return inputs[operand.index];
  if (operand.source == Operand::Source::Constant) return constants_[operand.index].data();
  return scratch + operand.index * kSlotBytes;
}

void FormulaRunner::run(const void* const* inputs, void* out, int64_t count,
                        std::byte* scratch) const {
  if (instructions_.empty())
    std::memcpy(out, address(result_, inputs, scratch), count * result_size_);
  for (const Instruction& instruction : instructions_) {
    std::array<const void*, 3> args{};
    for (int arg = 0; arg < instruction.arity; ++arg)
      args[arg] = address(instruction.args[arg], inputs, scratch);
    instruction.loop(
        &instruction == &instructions_.back() ? out : scratch + instruction.slot * kSlotBytes,
        args.data(), count);
  }
}

}  // namespace tael::cpu
