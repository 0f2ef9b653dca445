#include "text/vocabulary.h"

#include <algorithm>

#include "base/error.h"

namespace tael::text {

std::vector<int32_t> Vocabulary::build(const Entries& entries) {
  // A node stands for the entries that share its first `depth` characters.
  struct Branch {
    Entries::value_type::const_iterator first, end;
    size_t depth;
  };
  std::vector<Branch> branches;
  for (const auto& each : entries) branches.push_back({each.begin(), each.end(), 0});

  std::vector<int32_t> nodes;
  for (size_t node = 0; node < branches.size(); ++node) {
    auto [first, end, depth] = branches[node];
    nodes.push_back(depth == 0 ? 0 : static_cast<int32_t>(first->first[depth - 1]));
    nodes.push_back(first != end && first->first.size() == depth ? (first++)->second : -1);
    nodes.push_back(static_cast<int32_t>(branches.size()));
    while (first != end) {
      const auto next = std::find_if(first, end, [at = depth, &word = first->first](auto& entry) {
        return entry.first[at] != word[at];
      });
      branches.push_back({first, next, depth + 1});
      first = next;
    }
  }
  nodes.insert(nodes.end(), {0, -1, static_cast<int32_t>(branches.size())});
  return nodes;
}

void Vocabulary::validate(std::span<const int32_t> nodes) {
  const int64_t count = std::ssize(nodes) / kFields;
  check_model(count > kEntryKinds, "the vocabulary is truncated");
  const Vocabulary vocabulary(nodes);
  for (int64_t node = 0; node < count; ++node) {
    const int32_t children = vocabulary.at(node, kChildren);
    check_model(children >= 0 && children < count, "the vocabulary is damaged");
  }
}

Vocabulary::Match Vocabulary::longest(EntryKind kind, std::u32string_view text) const {
  Match longest;
  for_each_prefix(kind, text, [&](Match match) { longest = match; });
  return longest;
}

}  // namespace tael::text
