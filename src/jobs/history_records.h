#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decision/features/feature_set.h"

// What the passes of a backfill leave for each other: see keyed_history.h. These bytes last only as
// long as the job, so they are the processor's own words, which are the quickest to write and read.

namespace tael::history {

class RecordWriter {
 public:
  template <class Plain>
  void put(const Plain& plain) {
    std::memcpy(grow(sizeof plain), &plain, sizeof plain);
  }
  void put_bytes(std::string_view bytes) { bytes.copy(grow(bytes.size()), bytes.size()); }
  void put_text(std::string_view text) {
    put(static_cast<uint32_t>(text.size()));
    put_bytes(text);
  }
  void put_value(const decision::Value& value);
  // For one of so many writers that the next record's room would not be in the cache.
  [[gnu::always_inline]] void prefetch() const {
    __builtin_prefetch(room_.data() + size_, 1);
    __builtin_prefetch(room_.data() + std::min(size_ + 63, room_.size()), 1);
  }

  std::string_view bytes() const { return {room_.data(), size_}; }
  void clear() { size_ = 0; }

 private:
  char* grow(size_t more) {
    if ((size_ += more) > room_.size()) make_room();
    return room_.data() + size_ - more;
  }
  [[gnu::noinline]] void make_room() { room_.resize(2 * size_); }

  std::string room_;
  size_t size_ = 0;
};

// Texts and strings are views of the bytes.
class RecordReader {
 public:
  explicit RecordReader(const char* bytes) : at_(bytes) {}
  explicit RecordReader(std::string_view bytes) : at_(bytes.data()) {}

  const char* place() const { return at_; }
  void skip(size_t bytes) { at_ += bytes; }

  template <class Plain>
  Plain take() {
    Plain plain;
    std::memcpy(&plain, std::exchange(at_, at_ + sizeof plain), sizeof plain);
    return plain;
  }
  std::string_view take_text() {
    const auto size = take<uint32_t>();
    return {std::exchange(at_, at_ + size), size};
  }
  decision::Value take_value(decision::ValueStore& store);

 private:
  const char* at_;
};

// A row's place in the history. These sort in the order in which the rows were read.
struct RowPlace {
  uint32_t block = 0;
  uint32_t index = 0;

  auto operator<=>(const RowPlace&) const = default;
  uint64_t number() const { return uint64_t{block} << 32 | index; }
};

// 128 bits that stand for a key or an id.
struct Fingerprint {
  uint64_t low = 0;
  uint64_t high = 0;

  // That of this one's texts, and then of one more.
  Fingerprint then(std::string_view text) const;
  bool operator==(const Fingerprint&) const = default;
};

// How a record in a partition begins. Its body follows.
struct RecordHead {
  Fingerprint key;
  RowPlace row;
  int64_t time = 0;
  int64_t known = 0;  // Rows become known in the order of this, and then of their places.
  uint32_t body_bytes = 0;
  uint32_t is_wanted = 0;
};

// The records of one partition, by key, and for each key in the order in which they became known.
class RecordsByKey {
 public:
  struct Record {
    RecordHead head;
    const char* body = nullptr;
  };

  // The records are in the order of their places, and must last until the next call.
  void for_each_key(std::string_view records, FunctionRef<void(std::span<Record>)> visit);

 private:
  std::vector<const char*> starts_;
  std::vector<uint32_t> table_;  // By hash: one more than the first record with the key, or 0.
  std::vector<uint32_t> next_;   // By record: the next with its key, or 0.
  std::vector<uint32_t> last_;   // By first record: the last so far.
  std::vector<uint32_t> firsts_;
  std::vector<Record> of_key_;
};

// Of hashes that lie one after another, those that come more than once, in ascending order.
std::vector<uint64_t> repeated_hashes(std::string_view hashes);

// The windows that have one `by`. A row has a record for each such group, whose body has a number
// for each of `kept`, the start of each window that is not fixed, the value that each `seen_before`
// seeks, and then the texts of those of `kept` that have any.
struct WindowGroup {
  struct Member {
    const decision::Window* window = nullptr;
    const decision::Series* series = nullptr;
    size_t kept = 0;
    std::optional<size_t> start;  // These two are places among the body's words.
    std::optional<size_t> sought;
    bool gives_text = false;
  };

  std::vector<const decision::Series*> kept;  // One of those that differ only in length.
  std::vector<Member> members;                // In the order of `kept`.
  size_t words = 0;
  // By event type: how its rows give the key. Null if they have no part in the group.
  std::vector<const std::vector<decision::Expression>*> keys;
};

// Sequences are left out unless `has_sequences`.
std::vector<WindowGroup> group_windows(const decision::FeatureSet& features, bool has_sequences);

}  // namespace tael::history
