#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tael {

// Where a value's elements are during a call. A Reshape's output is where its input is, so a
// Reshape has work to do only if the two places differ.
struct Place {
  enum class Region : uint8_t { Unused, Constant, Input, Output, Arena };

  Region region = Region::Unused;
  int64_t index =
      0;  // The constant's value id, the input's or output's position, or a byte offset.

  bool operator==(const Place&) const = default;
};

// A backend's own operator, with no work to do: its output is some of its input's elements, which
// its readers find where they lie. It must not give a graph's output.
constexpr std::string_view kAlias = "Alias";

struct MemoryPlan {
  std::vector<Place> places;  // By value id.
  int64_t arena_bytes = 0;
  int64_t unshared_bytes = 0;  // What the arena would take if no space were reused.
};

// Gives each output a value of its own that a node makes, by adding a copying Reshape to those that
// are an input, a constant or another output. plan_memory needs this.
void separate_outputs(Graph& graph);

// Places the values for a call with these symbols. Values that are never alive at once share space,
// and a node's outputs never overlap its inputs. Offsets are multiples of `alignment`. The plan
// also serves any call in which no value is larger. What the first `lasting_nodes` make for the
// others is never overwritten, so that those nodes need not run in every call.
MemoryPlan plan_memory(const Graph& graph, Symbols symbols, int64_t alignment = 64,
                       int lasting_nodes = 0);

}  // namespace tael
