#pragma once

#include <memory>
#include <span>

#include "backends/cpu/forest/crown.h"
#include "backends/cpu/isa.h"
#include "ops/op.h"

namespace tael::cpu::forest {

// Neighbouring rows of a call.
struct Rows {
  const OpCall& call;
  int64_t first;
  int count;

  Rows part(int offset, int size) const { return {call, first + offset, size}; }

  template <class X>
  const X* inputs() const {
    return static_cast<const X*>(call.inputs[0].data) + first * call.inputs[0].shape[1];
  }
  template <class T>
  T* results() const {
    return static_cast<T*>(call.outputs[0].data) + first * call.outputs[0].shape[1];
  }
};

// Turns the leaves that rows reach into the operator's result. Each row is given to start(),
// then with every chunk in order, then to finish(). A chunk comes with one row, or a block.
class Collector {
 public:
  virtual ~Collector() = default;

  virtual void start(const Rows& /*rows*/) const {}
  virtual void finish(const Rows& /*rows*/) const {}

  // The leaves are at cursors[tree * stride + row].
  virtual void take(const Chunk& chunk, const Cursor* cursors, int stride,
                    const Rows& rows) const = 0;

  // Takes the exits of whole crowns, laid out alike. Returns false if it needs cursors instead.
  virtual bool take_exits(const Chunk& /*chunk*/, const Exit* /*exits*/, int /*stride*/,
                          const Rows& /*rows*/) const {
    return false;
  }

  virtual int64_t bytes() const = 0;
};

// All but `facts` outlive the collector.
struct Packing {
  const Forest& forest;
  const WalkLayout& walk;
  std::span<const NodeFacts> facts;
};

// What each node of a walk and each exit of a block sweep adds, in the forest's sum type.
struct LeafValues {
  static constexpr size_t kSpareBytes = 512;  // After the last exit's.

  PackedArray<std::byte> by_node;
  PackedArray<std::byte> by_exit;
};

// `exits` are the block sweep's, if there is one.
LeafValues make_leaf_values(const Packing& packing, const ExitTable& exits);

// Margins of a forest that sums constant leaves, as nearly all do. It may be an outline. `exits`
// outlive the collector.
std::unique_ptr<Collector> make_sums(const Forest& forest, const WalkLayout& walk,
                                     const ExitTable& exits, const LeafValues& values, Isa isa);

// Margins of any forest.
std::unique_ptr<Collector> make_margins(const Packing& packing);

// The result of ForestLeaves.
std::unique_ptr<Collector> make_leaf_numbers(const Packing& packing);

}  // namespace tael::cpu::forest
