#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/strings.h"
#include "decision/features/frame.h"
#include "decision/features/source.h"
#include "decision/rules/expression.h"

namespace tael::decision {

// A value as its source holds it.
struct Found {
  std::string text;
  std::optional<int64_t> updated;  // When it was true, if the source says.
};

// What came of asking Redis or a source for a value.
struct Fetched {
  Flaw flaw = Flaw::None;
  Found found;
  int64_t time = 0;

  // A value that does not say when it was true is as old as our copy of it.
  int64_t age(int64_t now) const {
    return std::max<int64_t>(now - found.updated.value_or(time), 0);
  }
};

// One column of a table file, by key. A key may have a row for each time that it changed.
class KeyedColumn {
 public:
  struct Names {
    std::vector<std::string> keys;
    std::string value;
    std::string time;  // Empty if the rows have none.
  };

  // Reads any table with a header. Throws, with the line, for a cell of the wrong type and
  // for a key that comes twice.
  KeyedColumn(const std::string& path, const Names& names, std::span<const Expression> key,
              Type type);

  // The latest row that is not after the time, or null. The key is as append_key gives it.
  const Found* find(std::string_view key, int64_t time) const;

 private:
  // The key's parts, the value and perhaps the time. False if it has that row already.
  bool add_row(std::span<const Value> values, size_t key_parts);

  TextMap<std::vector<Found>> rows_;  // In order of time.
};

// A feature that is kept elsewhere: in a table file, in Redis, or at a source.
struct Lookup {
  std::string name;
  int32_t slot = 0;
  Type type = Type::Number;

  std::vector<Expression> key;
  std::shared_ptr<const KeyedColumn> column;  // Null too where only records are read.
  std::vector<std::string> literals;          // Of a Redis key: those around the parts of `key`.
  std::optional<SourceCall> call;
  std::string field;  // Of a Redis hash, or of a source's response. Empty if none is named.
  std::string time_field = "updated_at";
  int64_t cache_time = 0;

  std::optional<int64_t> max_age;
  std::optional<Found> otherwise;  // Empty text is the missing value.

  bool is_in_redis() const { return !literals.empty(); }

  // False if a part of the key is not present.
  bool redis_key(const Frame& frame, std::string& text) const;

  // Each sets the slot and its origin. A request may have a tighter limit than max_age.
  void take(const Found& found, std::optional<int64_t> age, std::optional<int64_t> limit,
            Frame& frame) const;
  void settle(const Fetched& fetched, int64_t now, std::optional<int64_t> limit,
              Frame& frame) const;
  void go_without(Flaw flaw, Frame& frame) const;
  // For one that waits for a response, or for a feature that has no value.
  void postpone(Frame& frame) const;
  void read_column(std::optional<int64_t> limit, Frame& frame) const;

  bool is_fresh(int64_t age, std::optional<int64_t> limit) const {
    return age <= max_age.value_or(INT64_MAX) && age <= limit.value_or(INT64_MAX);
  }
  // Whether a cached value spares a new request.
  bool may_reuse(const Fetched& cached, int64_t now, std::optional<int64_t> limit) const {
    return now - cached.time < cache_time && is_fresh(cached.age(now), limit);
  }
  // Whether it serves when that request fails, which it does only within a declared limit.
  bool may_stand_in(const Fetched& cached, int64_t now, std::optional<int64_t> limit) const {
    return cached.flaw == Flaw::None && (max_age || limit) && is_fresh(cached.age(now), limit);
  }
};

}  // namespace tael::decision
