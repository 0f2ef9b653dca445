#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "decision/features/wall_clock.h"
#include "decision/rules/value_store.h"
#include "ir/tensor.h"

namespace tael::decision {

// How a feature fell short, if it did.
enum class Flaw : uint8_t {
  None,
  Absent,       // The key has no value.
  Stale,        // It has one that is too old.
  Unreachable,  // Its store did not answer in time.
  Invalid,      // What was found is not of the declared type, or the window is not possible.
  Incomplete,   // The window began before its events were collected.
  Skipped,      // It was not sought, as the server was overloaded.
  Lost,         // Some of the window's events were collected, and are gone.
  Unasked,      // Its source was not called, as its condition did not hold.
};

// "absent", "stale" and so on.
std::string_view flaw_name(Flaw flaw);
std::optional<Flaw> parse_flaw(std::string_view name);

// What is known about a value that came from outside the request.
struct Origin {
  Flaw flaw = Flaw::None;
  std::optional<int64_t> age;  // Microseconds.
};

// All that one decision, or one event, reads and computes.
class Frame {
 public:
  // Makes every value missing and every tensor empty.
  void reset(size_t value_count, size_t tensor_count);

  // Takes another frame's contents, which must not change while this one is in use.
  void refer_to(const Frame& other);

  // The same value, with characters and items that last until the next reset.
  Value keep(const Value& value) { return store.keep(value); }

  std::vector<Value> values;    // By the slots of a Scope.
  std::vector<Origin> origins;  // Likewise.
  std::vector<std::optional<Tensor>> tensors;
  int64_t time = 0;  // Of the event, in microseconds.
  ValueStore store;
};

}  // namespace tael::decision
