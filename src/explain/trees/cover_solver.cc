#include "explain/trees/cover_solver.h"

#include <algorithm>
#include <map>
#include <numbers>
#include <utility>

#include "base/arithmetic.h"
#include "ops/scalar_math.h"

namespace tael::tree_shap {
namespace {

// The demands of a chunk, whose terms then stay in the first-level cache.
constexpr size_t kChunkDemands = 1536;

template <class T, int kWidth>
struct VectorOf {
  using Type [[gnu::vector_size(sizeof(T) * kWidth), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
};

// The Legendre polynomial of this degree at x, and its slope.
std::pair<double, double> legendre(int32_t degree, double x) {
  double previous = 1;
  double value = x;
  for (int32_t n = 2; n <= degree; ++n)
    previous = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * previous) / n);
  return {value, degree * (x * value - previous) / (x * x - 1)};
}

}  // namespace

CoverSolver::Quadrature::Quadrature(int32_t count) {
  for (int32_t root = 0; root < count; ++root) {
    double x = math::cos(std::numbers::pi * (root + 0.75) / (count + 0.5));
    for (int newton_step = 0; newton_step < 6; ++newton_step) {
      const auto [value, slope] = legendre(count, x);
      x -= value / slope;
    }
    const double slope = legendre(count, x).second;
    points.push_back((1 + x) / 2);
    weights.push_back(1 / ((1 - x * x) * slope * slope));
  }
}

CoverSolver::CoverSolver(const PathList& paths, int32_t players) : widest_(paths.widest()) {
  for (int32_t blocks = 1; blocks <= ceil_div(widest_, 2 * kBlockPoints); ++blocks)
    quadratures_.emplace_back(blocks * kBlockPoints);
  for (size_t next = 0; next < paths.size();) {
    std::vector<size_t> members;
    for (size_t demands = 0;
         next < paths.size() && (demands < kChunkDemands || members.size() < kLanes); ++next) {
      members.push_back(next);
      demands += paths[next].demands.size();
    }
    add_chunk(paths, std::move(members), players);
  }
}

// A chunk's terms lie at [(demands * blocks + block) * kLanes + lane], after one place of zeros.
void CoverSolver::add_chunk(const PathList& paths, std::vector<size_t> members, int32_t players) {
  const size_t first_path = members[0];
  const auto width_of = [&](size_t path) { return std::ssize(paths[path].demands); };
  const auto blocks_of = [&](size_t path) {
    return static_cast<int32_t>(ceil_div(width_of(path), 2 * kBlockPoints));
  };
  std::ranges::stable_sort(members, std::greater(), width_of);
  Chunk& chunk = chunks_.emplace_back(Chunk{.blocks = blocks_of(members[0])});
  const uint32_t demand_terms = chunk.blocks * kLanes;

  std::vector<uint32_t> first_places(members.size());
  uint32_t end = demand_terms;
  for (auto member = members.begin(); member != members.end(); ++chunk.batches) {
    Batch& batch = batches_.emplace_back(
        Batch{.width = static_cast<int32_t>(width_of(*member)), .blocks = blocks_of(*member)});
    const auto demands = demands_.insert(demands_.end(), batch.width, Demands());
    for (int lane = 0;
         lane < kLanes && member != members.end() && blocks_of(*member) == batch.blocks;
         ++lane, ++member) {
      const Path path = paths[*member];
      batch.values[lane] = path.value;
      first_places[*member - first_path] = end + lane;
      for (auto own = demands; const Demand& demand : path.demands) {
        own->conditions[lane] = demand.literal.condition();
        own->negated |= uint32_t{demand.literal.negated()} << lane;
        own->fillers ^= 1U << lane;
        own++->shares[lane] = demand.share;
      }
    }
    end += batch.width * demand_terms;
  }
  most_terms_ = std::max<size_t>(most_terms_, end);

  std::map<int32_t, std::vector<uint32_t>> places_by_sum;
  for (size_t index = 0; index < members.size(); ++index) {
    const Path path = paths[first_path + index];
    for (uint32_t place = first_places[index]; const Demand& demand : path.demands)
      places_by_sum[path.output * players + demand.player].push_back(
          std::exchange(place, place + demand_terms));
  }
  add_runs({places_by_sum.begin(), places_by_sum.end()});
}

// Sums with about as many terms go together. One that runs out takes zeros, which change no sum
// that began at +0, and a run that lacks sums repeats its last.
void CoverSolver::add_runs(std::vector<std::pair<int32_t, std::vector<uint32_t>>> places_by_sum) {
  std::ranges::stable_sort(places_by_sum, std::greater(),
                           [](const auto& sum) { return sum.second.size(); });
  for (size_t first = 0; first < places_by_sum.size(); first += kSumsAtOnce) {
    Run& run =
        runs_.emplace_back(Run{.steps = static_cast<int32_t>(places_by_sum[first].second.size())});
    ++chunks_.back().runs;
    const auto steps = places_.insert(places_.end(), run.steps, {});
    for (int i = 0; i < kSumsAtOnce; ++i) {
      const auto& [sum, places] = places_by_sum[std::min(first + i, places_by_sum.size() - 1)];
      run.sums[i] = sum;
      for (int32_t step = 0; step < std::ssize(places); ++step) steps[step][i] = places[step];
    }
  }
}

// Each lane's arithmetic is the same whatever the width of the vectors.
struct CoverSolver::Loops {
  // For each demand of a batch: its gain, and for each point its factor and the earlier factors'
  // product.
  static constexpr size_t kNumbersForDemand = (1 + 2 * kBlockPoints) * kLanes;

  const CoverSolver& solver;
  const uint8_t* truths;
  double* numbers;
  double* terms;
  double* sums;

  // Takes kWidth lanes, from `lane` on.
  template <int kWidth>
  [[gnu::always_inline]] void solve(const Batch& batch, const Demands* demands, int lane,
                                    int32_t blocks, double* first_term) const {
    using Lanes = typename VectorOf<double, kWidth>::Type;
    using Flags = typename VectorOf<uint64_t, kWidth>::Type;
    const int32_t width = batch.width;
    Lanes* const gains = reinterpret_cast<Lanes*>(numbers);
    Lanes* const factors = gains + width;
    Lanes* const befores = factors + width * kBlockPoints;

    Flags lanes;
    for (int i = 0; i < kWidth; ++i) lanes[i] = lane + i;
    for (int32_t i = 0; i < width; ++i) {
      uint32_t holds = 0;
#pragma GCC unroll 8
      for (int at = 0; at < kWidth; ++at)
        holds |= uint32_t{truths[demands[i].conditions[lane + at]]} << at;
      const uint64_t met = ((holds << lane) ^ demands[i].negated) | demands[i].fillers;
      // 1 or 0 by way of their bits, since GCC 12 would select one lane at a time.
      const Flags ones = -((Flags{} + met) >> lanes & 1) & uint64_t{math::bits_of(1.0)};
      gains[i] =
          reinterpret_cast<Lanes>(ones) - *reinterpret_cast<const Lanes*>(&demands[i].shares[lane]);
    }

    const Quadrature& quadrature = solver.quadratures_[batch.blocks - 1];
    for (int32_t block = 0; block < blocks; ++block) {
      double* const own = first_term + block * kLanes + lane;
      if (block >= batch.blocks) {
        for (int32_t i = 0; i < width; ++i)
          *reinterpret_cast<Lanes*>(own + i * blocks * kLanes) = Lanes{};
        continue;
      }
      Lanes points[kBlockPoints];
      Lanes product[kBlockPoints];
#pragma GCC unroll 4
      for (int k = 0; k < kBlockPoints; ++k) {
        points[k] = Lanes{} + quadrature.points[block * kBlockPoints + k];
        product[k] = Lanes{} + quadrature.weights[block * kBlockPoints + k];
      }
      for (int32_t i = 0; i < width; ++i) {
        const Lanes share = *reinterpret_cast<const Lanes*>(&demands[i].shares[lane]);
        const Lanes gain = gains[i];
#pragma GCC unroll 4
        for (int k = 0; k < kBlockPoints; ++k) {
          befores[i * kBlockPoints + k] = product[k];
          product[k] *= factors[i * kBlockPoints + k] = share + points[k] * gain;
        }
      }
#pragma GCC unroll 4
      for (Lanes& each : product) each = *reinterpret_cast<const Lanes*>(&batch.values[lane]);
      for (int32_t i = width; i-- > 0;) {
        const Lanes* before = befores + i * kBlockPoints;
        *reinterpret_cast<Lanes*>(own + i * blocks * kLanes) =
            gains[i] * ((before[0] * product[0] + before[2] * product[2]) +
                        (before[1] * product[1] + before[3] * product[3]));
#pragma GCC unroll 4
        for (int k = 0; k < kBlockPoints; ++k) product[k] *= factors[i * kBlockPoints + k];
      }
    }
  }

  [[gnu::noinline]] void add_terms(const Run& run, const std::array<uint32_t, kSumsAtOnce>* places,
                                   int32_t blocks) const {
    double totals[kSumsAtOnce];
#pragma GCC unroll 4
    for (int i = 0; i < kSumsAtOnce; ++i) totals[i] = sums[run.sums[i]];
    const double* const end = terms + blocks * kLanes;
    for (const auto& step : std::span(places, run.steps)) {
      for (const double* block = terms; block != end; block += kLanes) {
#pragma GCC unroll 4
        for (int i = 0; i < kSumsAtOnce; ++i) totals[i] += block[step[i]];
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kSumsAtOnce; ++i) sums[run.sums[i]] = totals[i];
  }

  template <int kWidth>
  [[gnu::always_inline]] void run_chunks() const {
    const Batch* batch = solver.batches_.data();
    const Demands* demands = solver.demands_.data();
    const Run* run = solver.runs_.data();
    const auto* places = solver.places_.data();
    for (const Chunk& chunk : solver.chunks_) {
      double* next = std::fill_n(terms, chunk.blocks * kLanes, 0.0);
      for (const Batch* end = batch + chunk.batches; batch != end; demands += batch++->width) {
        for (int lane = 0; lane < kLanes; lane += kWidth)
          solve<kWidth>(*batch, demands, lane, chunk.blocks, next);
        next += batch->width * chunk.blocks * kLanes;
      }
      for (const Run* end = run + chunk.runs; run != end; places += run++->steps)
        add_terms(*run, places, chunk.blocks);
    }
  }

#ifdef __x86_64__
  [[gnu::target("avx512f,avx512dq")]] void run_on_avx512() const { run_chunks<8>(); }
  [[gnu::target("avx2")]] void run_on_avx2() const { run_chunks<4>(); }
#endif

  void run() const {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq")) return run_on_avx512();
    if (__builtin_cpu_supports("avx2")) return run_on_avx2();
#endif
    run_chunks<2>();
  }
};

PathScratch CoverSolver::make_scratch() const {
  // With room to start on a cache line.
  return {.numbers =
              std::vector<double>(kLanes + Loops::kNumbersForDemand * widest_ + most_terms_)};
}

void CoverSolver::add_values(const uint8_t* truths, PathScratch& scratch, double* sums) const {
  double* numbers = scratch.numbers.data();
  numbers += -reinterpret_cast<uintptr_t>(numbers) % 64 / sizeof(double);
  Loops{*this, truths, numbers, numbers + Loops::kNumbersForDemand * widest_, sums}.run();
}

}  // namespace tael::tree_shap
