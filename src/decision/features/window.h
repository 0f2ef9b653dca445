#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/features/frame.h"
#include "decision/features/timeline.h"
#include "decision/rules/expression.h"

namespace tael::decision {

// What is kept of an event type's events for some windows: by key, each event's time and one value.
struct Series {
  static constexpr size_t kLongestText = 256;

  // A number or, in a series of SummaryKind::Ends, perhaps a text.
  struct Kept {
    double number = 0;
    std::string text;
  };
  // Gives 64 bits that stand for a text.
  using Digester = FunctionRef<int64_t(std::string_view)>;

  // Versions of a decision share the events of a series whose definition and kind are the same.
  std::string definition;
  SummaryKind kind;
  int32_t event_type = 0;
  std::vector<Expression> key;  // These four read the event.
  std::optional<Expression> value;
  std::vector<Expression> columns;  // Of a sequence, in place of a value.
  std::optional<Expression> where;
  int64_t span = 0;
  // Where its expressions find a request's outcome, if they read that. Such a series takes its
  // event once the request is decided.
  std::optional<int32_t> outcome_slot;
  // A series with these holds edges of a graph, between the two parts of its key.
  std::optional<std::vector<Expression>> edge_values;

  // Whether it keeps the same of each event as another, though perhaps for another time.
  bool keeps_as(const Series& other) const;
  bool keeps_texts() const;
  bool takes(std::span<const Value> event) const;
  // A request's values, with its outcome in the place where this series reads it.
  std::vector<Value> with_outcome(std::span<const Value> request, std::string_view outcome) const;
  // What an event adds: nothing if it is left out, and 0 if the series has no value. Throws
  // InvalidArgument for a number too large to add up, or a text too long to keep.
  std::optional<Kept> keep(std::span<const Value> event, Digester digest) const;
};

// The string, time or duration that a series has kept as this text, which a string points into.
Value value_in_text(std::string_view text, Type type);

// A value as an index of distinct values has it: a number, or 53 bits of anything else's digest.
double as_distinct(const Value& value, Series::Digester digest);

// The text of a value that names something, which may lie in `room`. "12345.0", which is how pandas
// writes an identifier from a column with gaps, is "12345".
std::string_view as_identifier(const Value& value, std::string& room);

// Appends the parts of a key, so that no two keys give one text. False if a part is not present.
bool append_key(std::span<const Expression> parts, const Frame& frame, std::string& key);
void append_key_part(const Value& part, std::string& key);
// Whether release 0.1.0 would have given another text.
bool is_respelt_key(std::span<const Expression> parts, const Frame& frame);

enum class Aggregate : uint8_t {
  Count,
  Sum,
  Mean,
  Min,
  Max,
  Distinct,
  TimeSinceLast,
  Stddev,
  First,
  Last,
  SeenBefore,
  Sequence,
};

struct Window {
  // The tensors of a sequence are `events` long.
  struct Sequence {
    int64_t events = 0;
    int64_t columns = 0;
    int32_t values_tensor = 0;
    int32_t ages_tensor = 0;
    int32_t mask_tensor = 0;
  };

  std::string name;
  int32_t slot = 0;
  Type type = Type::Number;
  std::string definition;  // All that its value depends on, but for the look-ups that it reads.

  Aggregate aggregate = Aggregate::Count;
  int32_t series = 0;
  std::vector<Expression> key;  // These four read the request.
  std::optional<Expression> length;
  std::optional<Expression> aligned_to;
  std::optional<Expression> sought;  // For SeenBefore.
  int64_t span = 0;                  // The length, or the most that `length` may give.
  int64_t half_life = 0;             // Zero for no decay.
  bool includes_start = false;
  bool includes_current = true;
  std::optional<Sequence> sequence;

  bool is_fixed() const { return !length && !aligned_to; }
  // The earliest time that counts. Nothing if the request's length or alignment is not possible.
  std::optional<int64_t> start(const Frame& request) const;
  int64_t fixed_start(int64_t time) const { return time - span + (includes_start ? 0 : 1); }

  // Its value over a span, which ends at the request's time. `earlier` lacks the request's own
  // event, which is `own` if it has one here. For SeenBefore, that has the value to seek. A string
  // points into `text`.
  Value compute(Timeline& earlier, TimeSpan times, const Event* own, std::string& text) const;
  // Likewise from the summary of all that counts, for an aggregate that needs no more.
  Value value_of(const Summary& summary, int64_t time) const;
};

}  // namespace tael::decision
