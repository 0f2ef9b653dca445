#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decision/features/event_type.h"
#include "decision/features/lookup.h"
#include "decision/features/subgraph.h"
#include "decision/features/window.h"

// Features are what a decision knows beside the request itself: formulas of the inputs, values
// looked up in a table, in Redis or at a source, aggregates over windows of earlier events, and
// samples of a graph. This folder defines them and does their arithmetic, and reads no store.
// Serving and a backfill hand it the same events, and so get the same values.

namespace tael::decision {

// A decision's inputs and all that it makes of them before a model runs.
struct FeatureSet {
  struct Feature {
    std::string name;
    int32_t slot = 0;
    Type type = Type::Number;
    bool is_derived = false;  // Replay computes it again, and takes the others from the record.
    bool is_tensors = false;  // Its text, a subgraph's or a sequence's, is for Tael alone to read.
    std::optional<int32_t> complete_slot;  // Of NAME.complete, for a window or a subgraph.
  };

  std::vector<EventType> event_types;  // The first is the decision's own requests.
  std::vector<Derived> derived;
  std::vector<std::shared_ptr<const Source>> sources;
  std::vector<Lookup> lookups;
  std::vector<Series> series;
  std::vector<Window> windows;
  std::vector<Subgraph> subgraphs;
  std::vector<Feature> listed;  // All four kinds, in the order of the file.

  const EventType& requests() const { return event_types[0]; }
};

}  // namespace tael::decision
