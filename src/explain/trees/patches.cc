#include "explain/trees/patches.h"

#include <algorithm>
#include <bit>

#include "ir/dtype.h"

namespace tael::tree_shap {
namespace {

// Four leaves at depth 6 ask seven questions, and their table is about as large as two pairs'.
constexpr size_t kMostMergedConditions = 7;

// Its place in the list, to which it is added if it is new.
int32_t place_in(std::vector<int32_t>& list, int32_t item) {
  const auto place = static_cast<int32_t>(std::ranges::find(list, item) - list.begin());
  if (place == std::ssize(list)) list.push_back(item);
  return place;
}

// Works out one patch's table at a time.
class TableMaker {
 public:
  TableMaker(const PathList& paths, const Background& background)
      : paths_(paths), background_(background) {
    for (int32_t width = 1; width <= kMostSteps; ++width) {
      for (int32_t before = 0; before < width; ++before)
        weights_[width][before] = order_weight(before, width - 1 - before);
    }
  }

  void make(const Patch& patch) {
    width_ = patch.conditions.size();
    table_.assign(width_ << width_, 0);
    players_.clear();
    for (size_t i = 0; i < patch.path_count; ++i) add_path(patch, paths_[patch.first_path + i]);
  }

  const std::vector<double>& table() const { return table_; }
  // Of each value in an entry. There may be fewer.
  const std::vector<int32_t>& players() const { return players_; }

 private:
  static constexpr size_t kMostSets = size_t{1} << kMostSteps;
  using ByPlayer = std::array<double, kMostSteps>;

  // For each set of demands that a row may meet, each player's value. A coalition S within that set
  // is worth chances[S], and any other nothing. The differences come before the sums over subsets,
  // so that a player who changes nothing gets exactly 0.
  void solve(const Path& path) {
    const size_t width = path.demands.size();
    const size_t sets = size_t{1} << width;
    background_.fill_chances(path, std::span(chances_).first(sets));
    for (size_t set = 0; set < sets; ++set) {
      const int size = std::popcount(set);
      for (size_t i = 0; i < width; ++i) {
        const size_t bit = size_t{1} << i;
        values_[set][i] = (set & bit) != 0
                              ? weights_[width][size - 1] * (chances_[set] - chances_[set ^ bit])
                              : -weights_[width][size] * chances_[set];
      }
    }
    for (size_t other = 0; other < width; ++other) {
      const size_t bit = size_t{1} << other;
      for (size_t set = bit; set < sets; set = (set + 1) | bit) {
        const double own = values_[set][other];
        const ByPlayer without = values_[set ^ bit];
        for (size_t i = 0; i < kMostSteps; ++i) values_[set][i] += without[i];
        values_[set][other] = own;
      }
    }
  }

  void add_path(const Patch& patch, const Path& path) {
    solve(path);
    std::array<int32_t, kMostSteps> slots{};
    for (size_t i = 0; i < path.demands.size(); ++i)
      slots[i] = place_in(players_, path.demands[i].player);
    // The demands that fail when a condition is false, and when it is true.
    std::array<std::array<uint8_t, 2>, kMostSteps> failing{};
    for (const Step& step : path.steps) {
      const auto found = std::ranges::find(patch.conditions, step.literal.condition());
      failing[found - patch.conditions.begin()][step.literal.negated()] |= 1 << step.demand;
    }
    std::array<uint8_t, kMostSets> met;
    met[0] = (1 << path.demands.size()) - 1;
    for (size_t i = 0; i < width_; ++i) {
      for (size_t key = 0; key < size_t{1} << i; ++key) {
        met[key | size_t{1} << i] = met[key] & ~failing[i][1];
        met[key] &= ~failing[i][0];
      }
    }
    for (size_t key = 0; key < size_t{1} << width_; ++key) {
      for (size_t i = 0; i < path.demands.size(); ++i)
        table_[key * width_ + slots[i]] += path.value * values_[met[key]][i];
    }
  }

  const PathList& paths_;
  const Background& background_;
  std::array<ByPlayer, kMostSteps + 1> weights_{};
  std::array<double, kMostSets> chances_{};
  std::array<ByPlayer, kMostSets> values_{};
  size_t width_ = 0;
  std::vector<double> table_;
  std::vector<int32_t> players_;
};

// The tables are larger than a core's cache, so each entry is asked for well before it is read.
template <class T, size_t kWidth>
void add_entries(size_t patches, const int32_t* conditions, const int32_t* targets, const T* tables,
                 const uint8_t* truths, double* sums) {
  constexpr size_t kLead = 32;
  std::array<const T*, kLead> entries{};
  for (size_t patch = 0; patch < patches + kLead; ++patch) {
    const T*& entry = entries[patch % kLead];
    if (patch >= kLead) {
#pragma GCC unroll 8
      for (size_t i = 0; i < kWidth; ++i) sums[targets[i]] += entry[i];
      targets += kWidth;
    }
    if (patch >= patches) continue;
    size_t key = patch;
#pragma GCC unroll 8
    for (size_t i = 1; i <= kWidth; ++i) key = 2 * key + truths[conditions[kWidth - i]];
    conditions += kWidth;
    entry = tables + key * kWidth;
    __builtin_prefetch(entry);
    __builtin_prefetch(entry + kWidth - 1);
  }
}

}  // namespace

std::vector<Patch> cut_into_patches(const PathList& paths) {
  std::vector<Patch> patches;
  for (size_t index = 0; index < paths.size(); ++index) {
    const Path path = paths[index];
    std::vector<int32_t> own;
    for (const Step& step : path.steps) place_in(own, step.literal.condition());
    if (!own.empty() && index > 0 && !patches.back().conditions.empty() &&
        paths[index - 1].output == path.output) {
      Patch& last = patches.back();
      std::vector<int32_t> both = last.conditions;
      for (const int32_t condition : own) place_in(both, condition);
      if (both.size() <= std::max({kMostMergedConditions, own.size(), last.conditions.size()})) {
        last.conditions = std::move(both);
        ++last.path_count;
        continue;
      }
    }
    patches.push_back({index, 1, std::move(own)});
  }
  return patches;
}

int64_t PatchTables::bytes_for(const Patch& patch, DType dtype) {
  return element_size(dtype) * patch.conditions.size() << patch.conditions.size();
}

PatchTables::PatchTables(std::span<const Patch> patches, const PathList& paths,
                         const Background& background, DType dtype, int32_t outputs,
                         int32_t players)
    : dtype_(dtype), bank_size_(int64_t{outputs} * players) {
  std::array<int64_t, kMostSteps + 1> bytes{};
  for (const Patch& patch : patches) bytes[patch.conditions.size()] += bytes_for(patch, dtype);
  for (size_t width = 1; width <= kMostSteps; ++width)
    shelves_[width].tables = Buffer::allocate(bytes[width]);

  TableMaker maker(paths, background);
  for (const Patch& patch : patches) {
    const size_t width = patch.conditions.size();
    Shelf& shelf = shelves_[width];
    const size_t index = shelf.conditions.size() / width;
    maker.make(patch);
    visit_float(dtype, [&]<class T>(T) {
      std::ranges::copy(maker.table(), shelf.tables.as<T>() + index * maker.table().size());
    });
    const int64_t first = index % kBanks * bank_size_ + paths[patch.first_path].output * players;
    for (size_t i = 0; i < width; ++i) {
      shelf.conditions.push_back(patch.conditions[i]);
      shelf.targets.push_back(i < maker.players().size() ? first + maker.players()[i]
                                                         : kBanks * bank_size_ + i);
    }
  }
}

template <class T, size_t kWidth>
void PatchTables::add_shelves(const uint8_t* truths, double* sums) const {
  const Shelf& shelf = shelves_[kWidth];
  add_entries<T, kWidth>(shelf.targets.size() / kWidth, shelf.conditions.data(),
                         shelf.targets.data(), shelf.tables.as<T>(), truths, sums);
  if constexpr (kWidth < kMostSteps) add_shelves<T, kWidth + 1>(truths, sums);
}

void PatchTables::add_values(const uint8_t* truths, double* sums) const {
  visit_float(dtype_, [&]<class T>(T) { add_shelves<T>(truths, sums); });
}

}  // namespace tael::tree_shap
