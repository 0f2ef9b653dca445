#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tael::text {

// Where in a text an entry may match. Engine files store these numbers.
enum class EntryKind : uint8_t {
  WordStart,    // Or anywhere in a word, but for WordPiece.
  WordRest,     // What a vocabulary writes after "##".
  RawToken,     // An added token, such as "[SEP]", found before the text is normalised.
  NormalToken,  // An added token that is found after that.
};
constexpr int kEntryKinds = 4;

// The id of each entry, by EntryKind.
using Entries = std::array<std::map<std::u32string, int32_t>, kEntryKinds>;

// A view of a trie in one flat array, which an engine file holds as it is. Each node is three
// numbers: its character, its token or -1, and where its children start. They are in the order of
// their characters, and end where the next node's start. The first nodes are a root for each
// EntryKind, and the last one only marks an end.
class Vocabulary {
 public:
  struct Match {
    int32_t token = -1;
    size_t length = 0;  // 0 if nothing matched.
  };

  static std::vector<int32_t> build(const Entries& entries);
  // Throws InvalidModel unless look-ups in these numbers are safe.
  static void validate(std::span<const int32_t> nodes);

  explicit Vocabulary(std::span<const int32_t> nodes) : nodes_(nodes) {}

  // The longest entry that `text` starts with.
  Match longest(EntryKind kind, std::u32string_view text) const;

  // Calls visit(Match) for every entry that it starts with, from the shortest.
  template <class Visit>
  void for_each_prefix(EntryKind kind, std::u32string_view text, const Visit& visit) const {
    auto node = static_cast<int32_t>(kind);
    for (size_t length = 1; length <= text.size(); ++length) {
      const auto character = static_cast<int32_t>(text[length - 1]);
      int32_t count = at(node + 1, kChildren) - at(node, kChildren);
      if (count <= 0) break;
      for (node = at(node, kChildren); count > 1; count -= count / 2)
        node += at(node + count / 2, kCharacter) <= character ? count / 2 : 0;
      if (at(node, kCharacter) != character) break;
      if (at(node, kToken) >= 0) visit(Match{at(node, kToken), length});
    }
  }

 private:
  enum Field : uint8_t { kCharacter, kToken, kChildren, kFields };

  int32_t at(int64_t node, Field field) const { return nodes_[node * kFields + field]; }

  std::span<const int32_t> nodes_;
};

}  // namespace tael::text
