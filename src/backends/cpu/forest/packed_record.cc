// A packed forest as an engine file holds it.

#include "backends/cpu/forest/packed_forest.h"
#include "base/arithmetic.h"
#include "engine/archive.h"

namespace tael::cpu::forest {
namespace {

// Any change to the layouts, or to what the kernels make of them, needs a new number.
constexpr uint32_t kLayoutVersion = 1;

struct LayoutWriter : ArchiveWriter {};

class LayoutReader : public ArchiveReader {
 public:
  explicit LayoutReader(const Buffer& bytes) : ArchiveReader(bytes.text()), bytes_(bytes) {}

  // Skips the padding before it.
  Buffer take_array(size_t size) {
    const size_t at = take(0).data() - bytes_.as<char>();
    const size_t start = round_up(at, Buffer::kAlignment);
    take(start - at + size);
    const Buffer array = bytes_.slice(start, size);
    const bool aligned = reinterpret_cast<uintptr_t>(array.data()) % Buffer::kAlignment == 0;
    return aligned ? array : Buffer::copy_of(array.bytes());
  }

 private:
  Buffer bytes_;
};

template <class T>
void transfer(LayoutWriter& out, PackedArray<T>& items) {
  const size_t size = out.count(items.bytes().size());
  const std::string padding(-out.bytes().size() % Buffer::kAlignment, '\0');
  out.raw(padding.data(), padding.size());
  out.raw(items.data(), size);
}

template <class T>
void transfer(LayoutReader& in, PackedArray<T>& items) {
  items = PackedArray<T>(in.take_array(in.count(0)));
}

template <class A>
void transfer(A& a, Thresholds& x) {
  transfer_all(a, x.feature, x.zero_is_missing, x.values);
}
template <class A>
void transfer(A& a, std::pair<double, uint32_t>& x) {
  transfer_all(a, x.first, x.second);
}
template <class A>
void transfer(A& a, CategoryTable& x) {
  transfer_all(a, x.feature, x.first_column, x.width, x.categories, x.lines);
}
template <class A>
void transfer(A& a, Chunk& x) {
  transfer_all(a, x.index, x.first_tree, x.tree_count, x.first_node, x.most_splits, x.depth,
               x.busy_depth);
}
template <class A>
void transfer(A& a, ExitTable& x) {
  transfer_all(a, x.nodes, x.first);
}
template <class A>
void transfer(A& a, RowChunk& x) {
  transfer_all(a, x.vectors, x.first_step, x.step_count, x.columns, x.gathered, x.levels,
               x.reaches_leaves);
}
template <class A>
void transfer(A& a, Team& x) {
  transfer_all(a, x.first_step, x.step_count);
  a.raw(x.trees.data(), x.trees.size());
}
template <class A>
void transfer(A& a, BlockChunk& x) {
  transfer_all(a, x.teams, x.reaches_leaves);
}

template <class A>
void transfer(A& a, PackedForest& x) {
  transfer_all(a, x.thresholds, x.categories);
  transfer_all(a, x.walk.trees, x.walk.chunks, x.walk.nodes, x.walk.masked);
  transfer_all(a, x.row.chunks, x.row.steps, x.row.high_columns, x.row.masks, x.row.exits,
               x.row.row_steps);
  transfer_all(a, x.block.chunks, x.block.steps, x.block.masks, x.block.exits, x.block.row_steps);
  transfer_all(a, x.leaves.by_node, x.leaves.by_exit);
}

}  // namespace

Buffer encode_packed_forest(PackedForest packed) {
  LayoutWriter out;
  uint32_t version = kLayoutVersion;
  transfer_all(out, version, packed);
  return Buffer::copy_of(std::as_bytes(std::span(out.bytes())));
}

std::optional<PackedForest> decode_packed_forest(const Forest& outline) {
  if (outline.packed.size() == 0) return std::nullopt;
  return at_place("the engine file's packed forest", [&]() -> std::optional<PackedForest> {
    LayoutReader in(outline.packed);
    uint32_t version = 0;
    transfer(in, version);
    if (version != kLayoutVersion) return std::nullopt;
    PackedForest packed;
    transfer(in, packed);
    check_packed_forest(outline, packed);
    return packed;
  });
}

}  // namespace tael::cpu::forest
