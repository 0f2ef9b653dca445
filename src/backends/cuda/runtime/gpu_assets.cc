#include "backends/cuda/runtime/gpu_assets.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "backends/cuda/codegen/tables.h"
#include "backends/cuda/codegen/weights.h"
#include "base/thread_pool.h"

namespace tael::cuda {

void GpuAssets::upload_weights(std::span<const Routine> routines) {
  const std::lock_guard lock(mutex_);
  for (const Routine& routine : routines) {
    for (const Launch& launch : routine.launches) {
      for (const Argument& argument : launch.arguments) {
        if (argument.kind != Argument::Kind::Weights || weights_.contains(argument.weights))
          continue;
        std::vector<PinnedMemory> shards;  // They are given back if the upload fails.
        const Buffer packed = argument.weights.form == Weights::Form::TableShards
                                  ? pin_table(argument.weights.value, shards)
                                  : pack_weights(graph_, argument.weights);
        weights_.emplace(argument.weights, gpu_.upload(packed.bytes()));
        shards_.insert(shards_.end(), shards.begin(), shards.end());
        weight_bytes_ += static_cast<int64_t>(packed.size());
      }
    }
  }
}

Buffer GpuAssets::pin_table(ValueId table, std::vector<PinnedMemory>& shards) const {
  const TableLayout layout = table_layout(graph_, table);
  const std::byte* rows = graph_.constant(table)->buffer().data();
  std::vector<CUdeviceptr> addresses;
  for (int64_t first = 0; first < layout.rows; first += layout.shard_rows) {
    const int64_t bytes = std::min(layout.shard_rows, layout.rows - first) * layout.row_bytes;
    const PinnedMemory& shard = shards.emplace_back(gpu_.allocate_pinned(bytes));
    std::copy_n(rows + first * layout.row_bytes, bytes, shard.host.data());
    addresses.push_back(shard.address);
  }
  return Buffer::copy_of(std::as_bytes(std::span(addresses)));
}

TableReads GpuAssets::table_reads() const {
  const std::lock_guard lock(mutex_);
  TableReads total;
  for (const auto& [weights, memory] : weights_) {
    if (weights.form != Weights::Form::TableCounts) continue;
    std::array<int64_t, 2> counts{};
    gpu_.download(memory, std::as_writable_bytes(std::span(counts)));
    total.from_device += counts[0];
    total.from_host += counts[1];
  }
  return total;
}

void GpuAssets::load_kernels(std::span<const Routine> routines) {
  const std::lock_guard lock(mutex_);
  std::vector<const Launch*> missing;
  std::unordered_set<std::string_view> seen;
  for (const Routine& routine : routines) {
    for (const Launch& launch : routine.launches) {
      if (!kernels_.contains(launch.source) && seen.insert(launch.source).second)
        missing.push_back(&launch);
    }
  }
  if (missing.empty()) return;

  std::vector<Kernel> loaded(missing.size());
  ThreadPool threads(std::min(available_cores(), static_cast<int>(missing.size())));
  threads.for_each(std::ssize(missing),
                   [&](int64_t index, int) { loaded[index] = gpu_.load(*missing[index]); });
  for (size_t index = 0; index < missing.size(); ++index)
    kernels_.emplace(missing[index]->source, std::move(loaded[index]));
}

CUfunction GpuAssets::function(const Launch& launch) const {
  const std::lock_guard lock(mutex_);
  return kernels_.at(launch.source).function;
}

CUdeviceptr GpuAssets::address(const Weights& weights) const {
  const std::lock_guard lock(mutex_);
  return weights_.at(weights).address;
}

int64_t GpuAssets::weight_bytes() const {
  const std::lock_guard lock(mutex_);
  return weight_bytes_;
}

}  // namespace tael::cuda
