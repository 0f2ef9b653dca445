#pragma once

#include <memory>
#include <span>

#include "backends/cpu/forest/sweep_layout.h"
#include "backends/cpu/isa.h"
#include "ops/op.h"

namespace tael::cpu::forest {

// One row of a call, or a block of them.
struct Rows {
  const OpCall& call;
  int64_t first;
  int count;

  template <class X>
  const X* inputs() const {
    return static_cast<const X*>(call.inputs[0].data) + first * call.inputs[0].shape[1];
  }
  template <class T>
  T* results() const {
    return static_cast<T*>(call.outputs[0].data) + first * call.outputs[0].shape[1];
  }
};

// Turns the leaves that rows reach into the operator's result. For each set of rows it is given
// start(), then every chunk in order, then finish().
class Collector {
 public:
  virtual ~Collector() = default;

  virtual void start(const Rows& /*rows*/) const {}
  virtual void finish(const Rows& /*rows*/) const {}

  // The leaves are at cursors[tree * stride + row].
  virtual void take(const Chunk& chunk, const Cursor* cursors, int stride,
                    const Rows& rows) const = 0;

  // Takes a block's exits, which are all leaves. Returns false if it needs cursors instead.
  virtual bool take_exits(const Chunk& /*chunk*/, const Exit* /*exits*/,
                          const Rows& /*rows*/) const {
    return false;
  }

  virtual int64_t bytes() const = 0;
};

// All but `facts` outlive the collector. `sweep` has no chunks if there is no sweep.
struct Packing {
  const Forest& forest;
  const WalkLayout& walk;
  const SweepLayout& sweep;
  std::span<const NodeFacts> facts;
};

// Margins of a forest that sums constant leaves, as nearly all do.
std::unique_ptr<Collector> make_sums(const Packing& packing, Isa isa);

// Margins of any forest.
std::unique_ptr<Collector> make_margins(const Packing& packing);

// The result of ForestLeaves.
std::unique_ptr<Collector> make_leaf_numbers(const Packing& packing);

}  // namespace tael::cpu::forest
