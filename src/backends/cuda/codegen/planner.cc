#include "backends/cuda/codegen/planner.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/routines.h"
#include "base/arithmetic.h"
#include "engine/tuning.h"
#include "ops/epilogue.h"

namespace tael::cuda {
namespace {

constexpr int64_t kLargestBucket = 1 << 24;
constexpr int64_t kArenaAlignment = 256;
constexpr int64_t kTypicalLength = 32;

// A chunk is small enough that the next one's copy overlaps its work, and that any batch fits.
constexpr int64_t kMostChunkRows = 16384;
constexpr int64_t kMostGrownChunkRows = 256;
constexpr std::array<int64_t, 4> kChunkTransferBytes{4 << 20, 2 << 20, 1 << 20, 512 << 10};
// Large products on the tensor cores take about as long as the copy, and the last chunk's overlap
// nothing. In float32 they take far longer, and need the larger chunk to fill the GPU.
constexpr std::array<int64_t, 4> kNarrowChunkTransferBytes{2 << 20, 4 << 20, 1 << 20, 512 << 10};
constexpr size_t kLeastLargeWeightBytes = 1 << 20;
constexpr std::string_view kChunkQuestion = "the bytes of input in a chunk";
constexpr int64_t kMostChunkArenaBytes = 1 << 30;

constexpr double kHostBytesPerCycle = 28;
constexpr double kBlockCycles = 40;        // For each block that reads host memory.
constexpr double kCyclesToLaunch = 10000;  // What a resident kernel saves.

// Of a kernel that holds the whole model.
constexpr int64_t kLargestTile = 32;
constexpr int64_t kMostWaves = 8;

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

// The powers of two. A count of tokens can be anything, and where a product has about one tile for
// each multiprocessor, tiles for a third more rows leave a quarter of them idle. So it has sizes
// between those too.
std::vector<int64_t> list_bucket_sizes(const Segment& segment) {
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size <= kLargestBucket; size *= 2) {
    sizes.push_back(size);
    if (segment.tokens && size >= 128 && size <= 1024) sizes.push_back(size + size / 2);
  }
  return sizes;
}

bool has_large_narrow_product(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return is_linear(node) && graph.type(node.inputs[1]).dtype != DType::F32 &&
           graph.constant(node.inputs[1])->buffer().size() >= kLeastLargeWeightBytes;
  });
}

int64_t output_elements(const Graph& graph, Symbols symbols) {
  int64_t count = 0;
  for (const Output& output : graph.outputs)
    count += product(graph.type(output.value).dims).evaluate(symbols);
  return count;
}

}  // namespace

int Planner::bucket_of(Symbols symbols) const {
  int64_t size = 1;
  for (const int64_t symbol :
       segment_.tokens ? symbols.subspan(segment_.tokens->index, 1) : symbols)
    size = std::min(size * std::clamp<int64_t>(symbol, 1, kLargestBucket), kLargestBucket);
  return static_cast<int>(std::ranges::lower_bound(bucket_sizes_, size) - bucket_sizes_.begin());
}

// What a call in this bucket is like: its lengths as long as they may be, and then its rows. Packed
// rows, though, are mostly short.
std::vector<int64_t> Planner::typical_symbols(int bucket, Symbols capacity) const {
  const int64_t size = bucket_sizes_[bucket];
  std::vector<int64_t> symbols(capacity.size());
  int64_t left = size;
  for (size_t symbol = capacity.size(); symbol-- > 0;) {
    symbols[symbol] = std::clamp<int64_t>(capacity[symbol], 1, left);
    if (!segment_.tokens) left = ceil_div(left, symbols[symbol]);
  }
  if (segment_.tokens)
    symbols[kBatchSymbol] = std::min(symbols[kBatchSymbol], ceil_div(size, kTypicalLength));
  return symbols;
}

Planner::Planner(Segment segment, const Target& target)
    : segment_(std::move(segment)),
      target_(target),
      step_by_step_(segment_, Schedule::Form::StepByStep),
      whole_model_(segment_, Schedule::Form::WholeModel),
      chunk_bytes_(tuned_number(segment_.graph, kChunkQuestion,
                                has_large_narrow_product(segment_.graph) ? kNarrowChunkTransferBytes
                                                                         : kChunkTransferBytes)),
      bucket_sizes_(list_bucket_sizes(segment_)),
      extents_{Dim::symbol(kBatchSymbol)} {
  const auto add_extents = [&](ValueId value) {
    for (const Dim& dim : segment_.graph.type(value).dims) {
      if (!dim.is_constant() && std::ranges::find(extents_, dim) == extents_.end())
        extents_.push_back(dim);
    }
  };
  for (const Input& input : segment_.graph.inputs) add_extents(input.value);
  for (const Node& node : segment_.graph.nodes) std::ranges::for_each(node.outputs, add_extents);
}

bool Planner::fits(Symbols chunk, Symbols capacity) const {
  return std::ranges::all_of(
      extents_, [&](const Dim& dim) { return dim.evaluate(chunk) <= dim.evaluate(capacity); });
}

int64_t Planner::most_chunk_rows(std::vector<int64_t> symbols) const {
  symbols[kBatchSymbol] = 1;
  const int64_t transfer_bytes = std::max<int64_t>(
      {input_bytes(segment_.graph, symbols), 4 * output_elements(segment_.graph, symbols), 1});
  const int64_t arena_bytes = step_by_step_.place(symbols, 4, true).bytes;
  const int64_t most = std::min(kMostChunkRows, kMostChunkArenaBytes / arena_bytes);
  auto rows = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::max<int64_t>(std::min(most, chunk_bytes_ / transfer_bytes), 1)));

  // A few large rows, such as images, cannot fill the GPU. Their chunk doubles for as long as that
  // saves well over what the longer first copy costs: chunks that overlap lose less than estimated.
  const auto cycles_for = [&](int64_t count) {
    symbols[kBatchSymbol] = count;
    return write_step_by_step(step_by_step_, target_, empty_storage(), symbols).cycles;
  };
  for (std::optional<double> cycles; 2 * rows <= std::min(most, kMostGrownChunkRows); rows *= 2) {
    const double copy = static_cast<double>(rows * transfer_bytes) / kHostBytesPerCycle;
    const double in_halves = 2 * (cycles ? *cycles : cycles_for(rows));
    cycles = cycles_for(2 * rows);
    if (in_halves - *cycles < 3 * copy) break;
  }
  return rows;
}

Storage Planner::empty_storage() const {
  const std::vector<int64_t> zeros(segment_.graph.values.size());
  return {.offsets = zeros, .elements = zeros};
}

Routine Planner::best_routine(const Storage& storage, Symbols symbols) const {
  const int64_t rows = symbols[kBatchSymbol];
  const double copy =
      static_cast<double>(input_bytes(segment_.graph, symbols)) / kHostBytesPerCycle;
  std::vector<Routine> routines{write_step_by_step(step_by_step_, target_, storage, symbols)};
  routines[0].cycles += copy;
  for (int64_t tile_rows = 1; tile_rows <= std::min(rows, kLargestTile); tile_rows *= 2) {
    if (rows / tile_rows > kMostWaves * target_.multiprocessors && tile_rows < kLargestTile / 2)
      continue;
    std::optional<Routine> whole = write_whole_model(whole_model_, target_, rows, tile_rows);
    if (!whole) continue;
    // One kernel computes its first tiles while it reads the later ones.
    const int64_t blocks = whole->launches[0].blocks;
    const double last_tile =
        whole->cycles / static_cast<double>(ceil_div(blocks, target_.multiprocessors));
    whole->cycles = std::max(whole->cycles + kBlockCycles * static_cast<double>(blocks), copy) +
                    std::min(last_tile, copy);
    routines.push_back(*std::move(whole));
  }
  std::ranges::stable_sort(routines, {}, &Routine::cycles);

  Question form{fmt::format("the form for a batch of {}", rows)};
  for (const Routine& routine : routines) {
    form.answers.push_back(routine.tile_rows == 0
                               ? "step by step"
                               : fmt::format("whole model, tiles of {}", routine.tile_rows));
  }
  Routine best = std::move(routines[apply_tuning(segment_.graph, form)]);
  if (routines.size() > 1) best.questions.insert(best.questions.begin(), std::move(form));
  return best;
}

std::vector<Question> Planner::questions(Symbols symbols) const {
  const Plan chosen = plan(symbols);
  std::vector<Question> distinct;
  if (segment_.divides_rows &&
      input_bytes(segment_.graph, symbols) > std::ranges::min(kChunkTransferBytes))
    distinct.push_back(
        number_question(std::string(kChunkQuestion), chunk_bytes_, kChunkTransferBytes));
  for (const Question& question : chosen.routines.back().questions) {
    if (std::ranges::count(distinct, question.name, &Question::name) == 0)
      distinct.push_back(question);
  }
  return distinct;
}

Routine Planner::routine_for_one_row() const {
  std::vector<int64_t> symbols(segment_.graph.symbols.size(), kTypicalLength);
  symbols[kBatchSymbol] = 1;
  return best_routine(empty_storage(), symbols);
}

std::optional<Routine> Planner::resident_routine() const {
  std::optional<Routine> resident = write_resident(whole_model_, target_);
  if (resident && resident->cycles > routine_for_one_row().cycles + kCyclesToLaunch)
    return std::nullopt;
  return resident;
}

Plan Planner::plan(Symbols symbols, Symbols earlier_capacity) const {
  // Room grows by doubling, unless some extent shrinks as a symbol grows.
  Plan plan;
  for (size_t symbol = 0; symbol < symbols.size(); ++symbol) {
    plan.capacity.push_back(std::max(power_of_two_from(symbols[symbol]),
                                     earlier_capacity.empty() ? 0 : earlier_capacity[symbol]));
  }
  if (!fits(symbols, plan.capacity)) plan.capacity.assign(symbols.begin(), symbols.end());

  if (segment_.divides_rows) {
    int64_t& rows = plan.capacity[kBatchSymbol];
    const int64_t most = most_chunk_rows(plan.capacity);
    rows = std::min(power_of_two_from(rows), most);
    plan.chunks_are_full = rows == most;
  }

  plan.storage = step_by_step_.place(plan.capacity, kArenaAlignment, true);
  for (int bucket = 0; bucket <= bucket_of(plan.capacity); ++bucket) {
    plan.routines.push_back(best_routine(plan.storage, typical_symbols(bucket, plan.capacity)));
    if (plan.routines.back().tile_rows == 0) plan.arena_bytes = plan.storage.bytes;
  }
  return plan;
}

}  // namespace tael::cuda
