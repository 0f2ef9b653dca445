#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

namespace tael::cpu::forest {

// A stable sort by key(item), an unsigned integer. It is several times as quick as std::sort on a
// forest's thresholds, which are much of the time that packing takes.
template <class Item, class Key>
void radix_sort(std::vector<Item>& items, std::vector<Item>& spare, Key key) {
  constexpr int kBits = 11;
  constexpr uint64_t kDigit = (1 << kBits) - 1;

  uint64_t varying = 0;
  for (const Item& item : items) varying |= key(item) ^ key(items[0]);
  spare.resize(items.size());
  for (int shift = 0; shift < 64; shift += kBits) {
    if ((varying >> shift & kDigit) == 0) continue;
    const auto digit = [&](const Item& item) { return uint64_t{key(item)} >> shift & kDigit; };
    std::array<uint32_t, kDigit + 1> next{};
    for (const Item& item : items) ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const Item& item : items) spare[next[digit(item)]++] = item;
    items.swap(spare);
  }
}

}  // namespace tael::cpu::forest
