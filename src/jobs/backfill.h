#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "decision/engine/backfill.h"
#include "decision/engine/request_file.h"

namespace tael {

struct BackfillJob {
  std::string folder;
  std::string history;  // A file of past requests. It may be left out where events are loaded.
  std::vector<std::pair<std::string, std::string>> events;  // Each a name and its file.
  decision::RequestFileOptions reading;
  decision::HistoryOrder order = decision::HistoryOrder::Time;

  // If they name a place, the events are loaded into its windows.
  decision::StoreOptions stores;
  std::string tenant = "default";

  bool computes_features = true;
  std::string only;       // A list of the ids of the requests whose features are wanted.
  std::string output;     // Where the features go, as TableWriter takes it.
  std::string subgraphs;  // A folder that gets each subgraph's tensors.

  bool loads() const { return !stores.state.path.empty() || stores.shares_state; }
};

// Each request's features, in the order of the history.
struct FeatureTable {
  struct Column {
    std::string name;
    decision::Type type = decision::Type::Number;
    std::vector<decision::Value> values;
  };

  TableColumn id;
  std::vector<std::string> ids;
  std::vector<Column> columns;
  std::unique_ptr<decision::Frame> texts =
      std::make_unique<decision::Frame>();  // Keeps the strings.

  void write(const std::string& path) const;
};

struct Backfill {
  FeatureTable features;
  std::vector<std::string> notes;  // What was loaded, and what else the user should know.
};

// Computes the features of past requests with the code that serves them, loads their events into a
// store, or both.
Backfill backfill(const BackfillJob& job);

}  // namespace tael
