// Kernels that only move elements, of any type.

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/strided_reader.h"

namespace tael::cpu {
namespace {

CopyMatrix copier_of_output(const Graph& graph, const Node& node, Isa isa) {
  return matrix_copier(element_size(graph.type(node.outputs[0]).dtype), isa);
}

// A Transpose, a Slice or an Expand, to which strided_views.h has given its view.
class StridedCopyKernel final : public Kernel {
 public:
  StridedCopyKernel(const Node& node, CopyMatrix copy) : view_(node, 0), copy_(copy) {}

  void run(const KernelCall& call) const override {
    const MutableTensorView& out = call.outputs[0];
    const int64_t elements = out.shape.elements();
    if (elements == 0) return;
    const Strided source = view_.at(call, out.shape);
    const StridedReader reader(source, copy_);
    share_work(call, elements, source.element_size, 0,
               [&](int64_t first, int64_t last, std::byte*) {
                 reader.copy(first, last - first,
                             static_cast<std::byte*>(out.data) + first * source.element_size);
               });
  }

  std::string name() const override { return "strided copy"; }

 private:
  OperandView view_;
  CopyMatrix copy_;
};

class ConcatKernel final : public Kernel {
 public:
  ConcatKernel(const Node& node, CopyMatrix copy)
      : axis_(static_cast<int>(node.get<int64_t>("axis"))), copy_(copy) {
    for (int input = 0; input < std::ssize(node.inputs); ++input) parts_.emplace_back(node, input);
  }

  void run(const KernelCall& call) const override {
    const MutableTensorView& out = call.outputs[0];
    const AxisSplit split = split_at(out.shape, axis_);
    const int64_t pitch = split.extent * split.inner;
    const auto size = static_cast<int64_t>(element_size(out.dtype));
    share_work(call, split.outer, pitch * size, 0, [&](int64_t first, int64_t last, std::byte*) {
      auto* next = static_cast<std::byte*>(out.data);
      for (size_t input = 0; input < parts_.size(); ++input) {
        const TensorView& part = call.inputs[input];
        const int64_t piece = part.shape[axis_] * split.inner;
        if (piece == 0) continue;
        if (parts_[input].is_dense()) {
          copy_({static_cast<const std::byte*>(part.data) + first * piece * size, piece, 1,
                 next + first * pitch * size, pitch, last - first, piece});
        } else {
          StridedReader(parts_[input].at(call, part.shape), copy_, piece, pitch)
              .copy(first * piece, (last - first) * piece, next);
        }
        next += piece * size;
      }
    });
  }

  std::string name() const override { return "join"; }

 private:
  int axis_;
  CopyMatrix copy_;
  std::vector<OperandView> parts_;
};

// Gather and Pick, which take an element or a line of their first input for each index.
template <class Index>
class IndexedKernel final : public Kernel {
 public:
  IndexedKernel(const Node& node, bool picks, Isa isa)
      : axis_(static_cast<int>(node.get<int64_t>("axis"))),
        picks_(picks),
        indices_(node, 1),
        copy_indices_(matrix_copier(sizeof(Index), isa)) {}

  void run(const KernelCall& call) const override {
    const int64_t count = call.inputs[1].shape.elements();
    if (count == 0) return;
    const AxisSplit split = split_at(call.inputs[0].shape, axis_);
    const int64_t size = static_cast<int64_t>(element_size(call.inputs[0].dtype));
    StridedReader reader(indices_.at(call, call.inputs[1].shape), copy_indices_);
    // For each outer position, a Gather reads all the indices, and a Pick its own.
    const int64_t each = picks_ ? count / split.outer : count;
    const Table table{split.extent, split.inner * size, picks_ ? size : split.inner * size, each};
    const auto take = table.bytes == 4    ? take_all<4>
                      : table.bytes == 8  ? take_all<8>
                      : table.bytes == 64 ? take_all<64>
                                          : take_all<0>;
    Cursor cursor{static_cast<const std::byte*>(call.inputs[0].data),
                  static_cast<std::byte*>(call.outputs[0].data), each};
    std::span<const Index> indices;
    for (int64_t turn = 0; turn < (picks_ ? 1 : split.outer); ++turn) {
      for (int64_t first = 0; first < count; first += kIndicesAtOnce) {
        const int64_t length = std::min(kIndicesAtOnce, count - first);
        if (turn == 0 || length < count)
          indices = std::span(static_cast<const Index*>(reader.read(first, length, call.scratch)),
                              length);
        take(call, table, indices, first, cursor);
      }
    }
  }

  std::string name() const override { return "look-up"; }
  int64_t scratch_bytes() const override { return kIndicesAtOnce * sizeof(Index); }

 private:
  static constexpr int64_t kIndicesAtOnce = 512;

  // There is one for each outer position.
  struct Table {
    int64_t extent;
    int64_t stride;   // In bytes, of an entry.
    int64_t bytes;    // That an index takes. Successive ones go round an entry's parts.
    int64_t indices;  // That are looked up in it.
  };
  struct Cursor {
    const std::byte* table;
    std::byte* out;
    int64_t left;  // Of this table's indices.
    int64_t within = 0;
  };

  // kBytes is Table::bytes, or 0 for any.
  template <int64_t kBytes>
  static void take_all(const KernelCall& call, Table table, std::span<const Index> indices,
                       int64_t first, Cursor& cursor) {
    const int64_t bytes = kBytes != 0 ? kBytes : table.bytes;
    auto [data, out, left, within] = cursor;
    for (int64_t at = 0; at < std::ssize(indices);) {
      const int64_t end = std::min(at + left, std::ssize(indices));
      left -= end - at;
      for (; at < end; ++at, out += bytes) {
        int64_t index = indices[at];
        if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(table.extent)) [[unlikely]]
          index = index < 0 ? index + table.extent : -1;
        if (index >= 0) [[likely]] {
          if (bytes > 0) std::memcpy(out, data + index * table.stride + within, bytes);
        } else {
          call.reject(1, first + at);
          std::fill_n(out, bytes, std::byte{0});
        }
        if (table.stride == bytes) continue;
        within = within + bytes == table.stride ? 0 : within + bytes;
      }
      if (left > 0) break;
      left = table.indices;
      data += table.extent * table.stride;
    }
    cursor = {data, out, left, within};
  }

  int axis_;
  bool picks_;
  OperandView indices_;
  CopyMatrix copy_indices_;
};

}  // namespace

std::unique_ptr<Kernel> make_strided_copy_kernel(const Graph& graph, const Node& node, Isa isa) {
  if (OperandView(node, 0).is_dense()) return nullptr;
  return std::make_unique<StridedCopyKernel>(node, copier_of_output(graph, node, isa));
}

std::unique_ptr<Kernel> make_concat_kernel(const Graph& graph, const Node& node, Isa isa) {
  return std::make_unique<ConcatKernel>(node, copier_of_output(graph, node, isa));
}

std::unique_ptr<Kernel> make_indexed_kernel(const Graph& graph, const Node& node, Isa isa) {
  const bool picks = node.op == "Pick";
  if (graph.type(node.inputs[1]).dtype == DType::I32)
    return std::make_unique<IndexedKernel<int32_t>>(node, picks, isa);
  return std::make_unique<IndexedKernel<int64_t>>(node, picks, isa);
}

}  // namespace tael::cpu
