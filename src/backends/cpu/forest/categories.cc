#include "backends/cpu/forest/categories.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <string_view>
#include <unordered_map>

#include "base/arithmetic.h"

namespace tael::cpu::forest {
namespace {

constexpr int kSetsPerColumn = 7;  // Codes are signed, so the top bit would spoil the comparison.
constexpr Code kAllGoRight = (1 << kSetsPerColumn) - 1;
constexpr int64_t kMostLineBytes = int64_t{1} << 30;

constexpr int kPiece = CategoryTable::kPiece;
using Piece = Code __attribute__((vector_size(kPiece)));

// Interleaving the two halves four times transposes sixteen pieces.
[[gnu::always_inline]] inline void transpose(std::array<Piece, kPiece>& pieces) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const std::array<Piece, kPiece> old = pieces;
#pragma GCC unroll 8
    for (int i = 0; i < kPiece / 2; ++i) {
      const Piece a = old[i];
      const Piece b = old[i + kPiece / 2];
      pieces[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      pieces[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                  29, 14, 30, 15, 31);
    }
  }
}

std::span<const double> members_of(const Forest& forest, const TreeNode& node) {
  return std::span(forest.members).subspan(node.first, node.count);
}

// Returns nothing if its lines would take more than `most_bytes`.
std::optional<CategoryTable> make_table(const Forest& forest, std::span<const int32_t> nodes,
                                        uint32_t first_column, int64_t most_bytes,
                                        std::span<Test> tests) {
  CategoryTable table{.feature = forest.nodes[nodes[0]].feature, .first_column = first_column};

  struct Left {
    uint32_t line;
    uint32_t set;
  };
  std::vector<Left> lefts;
  std::unordered_map<double, uint32_t> line_of;
  uint32_t set_count = 0;
  // The first node with each set of members, by the way of its missing values.
  std::array<std::unordered_map<std::string_view, int32_t>, 2> seen;
  for (const int32_t index : nodes) {
    const TreeNode& node = forest.nodes[index];
    const std::span members = members_of(forest, node);
    const std::string_view key(reinterpret_cast<const char*>(members.data()), members.size_bytes());
    const auto [entry, is_new] = seen[node.missing_goes_left].try_emplace(key, index);
    if (!is_new) {
      tests[index] = tests[entry->second];
      continue;
    }
    const uint32_t set = set_count++;
    tests[index] = {.column = table.first_column + set / kSetsPerColumn,
                    .mask = static_cast<Code>(1 << set % kSetsPerColumn),
                    .limit = 0};
    for (const double member : members) {
      const uint32_t next = CategoryTable::kFirstCategoryLine + line_of.size();
      lefts.push_back({line_of.try_emplace(member, next).first->second, set});
    }
    if (node.missing_goes_left) lefts.push_back({CategoryTable::kMissingLine, set});
  }

  table.width = ceil_div(set_count, kSetsPerColumn);
  const int64_t size =
      (CategoryTable::kFirstCategoryLine + std::ssize(line_of)) * table.width + kPiece;
  if (size > most_bytes) return std::nullopt;
  table.lines = PackedArray<Code>(size);
  std::ranges::fill(table.lines, kAllGoRight);
  for (const auto [line, set] : lefts)
    table.lines[size_t{line} * table.width + set / kSetsPerColumn] &= ~(1 << set % kSetsPerColumn);
  table.categories.assign(line_of.begin(), line_of.end());
  std::sort(table.categories.begin(), table.categories.end());
  return table;
}

}  // namespace

std::optional<std::vector<CategoryTable>> make_category_tables(const Forest& forest,
                                                               uint32_t first_column,
                                                               std::span<Test> tests) {
  std::map<int32_t, std::vector<int32_t>> nodes_by_feature;
  for (int32_t index = 0; index < std::ssize(forest.nodes); ++index) {
    const TreeNode& node = forest.nodes[index];
    if (node.kind == NodeKind::Members) nodes_by_feature[node.feature].push_back(index);
  }

  std::vector<CategoryTable> tables;
  int64_t bytes_left = kMostLineBytes;
  for (const auto& [feature, nodes] : nodes_by_feature) {
    std::optional<CategoryTable> table = make_table(forest, nodes, first_column, bytes_left, tests);
    if (!table) return std::nullopt;
    bytes_left -= std::ssize(table->lines);
    first_column += table->width;
    tables.push_back(std::move(*table));
  }
  return tables;
}

Categories::Categories(const Forest& forest, std::span<const CategoryTable> tables)
    : feature_count_(forest.feature_count),
      zero_band_(forest.zero_band),
      rule_(forest.category_rule) {
  for (const CategoryTable& each : tables) {
    Table table{each};
    // Categories are nearly always numbered from 0, and a model uses a good share of them.
    const size_t integers = 256 + 4 * table.categories.size();
    for (size_t value = 0; value < integers; ++value)
      table.line_of_integer.push_back(find_line(table, static_cast<double>(value)));
    tables_.push_back(std::move(table));
  }
}

int64_t Categories::bytes() const {
  int64_t total = 0;
  for (const Table& table : tables_) {
    total += table.lines.size() + std::span(table.categories).size_bytes() +
             std::span(table.line_of_integer).size_bytes();
  }
  return total;
}

uint32_t Categories::find_line(const Table& table, double value) const {
  if (std::isnan(value)) return CategoryTable::kMissingLine;
  if (std::abs(value) <= zero_band_) value = 0;
  if (rule_ == CategoryRule::TruncateNonNegative && value < 0) return CategoryTable::kOtherLine;
  if (rule_ != CategoryRule::Exact) value = std::trunc(value);
  const auto found =
      std::ranges::lower_bound(table.categories, value, {}, &std::pair<double, uint32_t>::first);
  return found != table.categories.end() && found->first == value ? found->second
                                                                  : CategoryTable::kOtherLine;
}

inline const Code* Categories::codes_of(const Table& table, double value) const {
  const bool listed = value >= 0 &&
                      value < static_cast<double>(std::ssize(table.line_of_integer)) &&
                      value == static_cast<double>(static_cast<int64_t>(value));
  const size_t line =
      listed ? table.line_of_integer[static_cast<int64_t>(value)] : find_line(table, value);
  return table.lines.data() + line * table.width;
}

template <class X>
void Categories::encode_row(const X* x, Code* codes) const {
  for (const Table& table : tables_) {
    const Code* line = codes_of(table, x[table.feature]);
    Code* columns = codes + table.first_column;
    for (uint32_t at = 0, width = table.width; at < width; at += kPiece)
      std::memcpy(columns + at, line + at, kPiece);
  }
}

template <class X>
void Categories::encode_block(const X* x, int rows, Code* codes) const {
  for (const Table& table : tables_) {
    std::array<const Code*, kBlockRows> lines;
    lines.fill(table.lines.data());
    for (int row = 0; row < rows; ++row)
      lines[row] = codes_of(table, x[int64_t{row} * feature_count_ + table.feature]);

    for (size_t at = 0; at < table.width; at += kPiece) {
      Code* columns = codes + (table.first_column + at) * kBlockRows;
      for (int row = 0; row < rows; row += kPiece) {
        std::array<Piece, kPiece> pieces;
#pragma GCC unroll 16
        for (int i = 0; i < kPiece; ++i) std::memcpy(&pieces[i], lines[row + i] + at, kPiece);
        transpose(pieces);
#pragma GCC unroll 16
        for (int i = 0; i < kPiece; ++i)
          std::memcpy(columns + i * kBlockRows + row, &pieces[i], kPiece);
      }
    }
  }
}

template void Categories::encode_row(const float*, Code*) const;
template void Categories::encode_row(const double*, Code*) const;
template void Categories::encode_block(const float*, int, Code*) const;
template void Categories::encode_block(const double*, int, Code*) const;

}  // namespace tael::cpu::forest
