#pragma once

#include <optional>

#include "ops/op.h"

namespace tael {

// Vocabulary(x, text U8, ends I64, slots I32): the I64 row of each id in x, which is String, or I64
// and read as its decimal text. Known id i has the row "first_row" + i. Any other has
// "first_row" + count + crc32_of(id) % "buckets", or fails its row alone if there are no buckets.
//
// The constants are a hash table that is read where it lies, so processes share it. Id i is the
// text up to ends[i]. It is named, as i, by the first slot from crc32_of(id) on that is not taken,
// in a ring whose size is a power of two. A free slot holds -1.
extern const OpDef kVocabulary;

// Collects known ids.
class VocabularyBuilder {
 public:
  explicit VocabularyBuilder(int64_t most_ids);

  // Adds the id, or returns its position if it is already there.
  std::optional<int64_t> add(std::string_view id);
  int64_t size() const { return std::ssize(ends_); }

  ValueId add_look_up(Graph& graph, ValueId x, int64_t first_row, int64_t buckets) const;

 private:
  std::vector<uint8_t> text_;
  std::vector<int64_t> ends_;
  std::vector<int32_t> slots_;
};

}  // namespace tael
