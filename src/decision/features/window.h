#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/features/event_list.h"
#include "decision/features/frame.h"
#include "decision/rules/expression.h"

namespace tael::decision {

// What is kept of a event type's events for some windows: by key, each event's time and one value.
struct Series {
  // Versions of a decision share the events of a series whose definition is the same text.
  std::string definition;
  int32_t event_type = 0;
  std::vector<Expression> key;  // These three read the event.
  std::optional<Expression> value;
  std::optional<Expression> where;
  int64_t span = 0;
  // A series with these holds edges of a graph, between the two parts of its key.
  std::optional<std::vector<Expression>> edge_values;

  // What an event adds: its value, or 0 if the series has none. Nothing for one that is left out.
  // Throws InvalidArgument for a number too large to add up.
  std::optional<Value> value_of(const Frame& event) const;
};

// Appends the parts of a key, so that no two keys give one text. False if a part is not present.
bool append_key(std::span<const Expression> parts, const Frame& frame, std::string& key);
void append_key_part(const Value& part, std::string& key);

enum class Aggregate : uint8_t { Count, Sum, Mean, Min, Max, Distinct, TimeSinceLast };

struct Window {
  std::string name;
  int32_t slot = 0;
  std::string definition;  // All that its value depends on, but for the look-ups that it reads.

  Aggregate aggregate = Aggregate::Count;
  int32_t series = 0;
  std::vector<Expression> key;  // These three read the request.
  std::optional<Expression> length;
  std::optional<Expression> aligned_to;
  int64_t span = 0;       // The length, or the most that `length` may give.
  int64_t half_life = 0;  // Zero for no decay.
  bool includes_start = false;
  bool includes_current = true;

  // The earliest time that counts. Nothing if the request's length or alignment is not possible.
  std::optional<int64_t> start(const Frame& request) const;

  // `earlier` lacks the request's own event, whose value is `current` if it has one here.
  Value compute(const EventList& earlier, int64_t start, int64_t time,
                std::optional<double> current) const;
};

}  // namespace tael::decision
