#pragma once

#include <memory>
#include <span>
#include <string>

#include "backends/cpu/isa.h"
#include "base/thread_pool.h"
#include "engine/backend.h"
#include "ops/op.h"

namespace tael::cpu {

struct KernelCall : OpCall {
  std::byte* scratch;   // Kernel::scratch_bytes of it, aligned to 64, with any contents.
  ThreadPool& threads;  // Of size 1 when tiles of rows already keep the threads busy.
};

// One node, ready to run. Immutable, so threads share it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // Allocates nothing.
  virtual void run(const KernelCall& call) const = 0;

  // For `inspect`: "linear 6x64 AVX-512".
  virtual std::string name() const = 0;
  // False only for the kernel that calls the operator's own `evaluate`.
  virtual bool is_tuned() const { return true; }

  // The memory of its own copy of any weights.
  virtual int64_t packed_bytes() const { return 0; }
  // Whether run() reads this input, which it need not if it packed it.
  virtual bool reads_input(int /*input*/) const { return true; }

  // For each thread of KernelCall::threads, at any shapes; thread t's part starts at t times this.
  // A multiple of 64.
  virtual int64_t scratch_bytes() const { return 0; }
  // The same, for a kernel whose need grows with its shapes.
  virtual int64_t shaped_scratch_bytes(Symbols /*symbols*/) const { return scratch_bytes(); }

  // The rows that it would like in one call, for a kernel that gains from many.
  virtual int64_t preferred_rows() const { return 1; }

  // What tuning could settle, when its first output has this many lines along its last axis.
  virtual std::vector<Question> questions(int64_t /*rows*/) const { return {}; }
};

// Makes a kernel for a node, or returns null to leave it to the operator's own `evaluate`. The
// graph outlives the kernel.
using KernelFactory = std::unique_ptr<Kernel> (*)(const Graph& graph, const Node& node, Isa isa);

}  // namespace tael::cpu
