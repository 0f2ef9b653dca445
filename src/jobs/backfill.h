#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "decision/engine/backfill.h"
#include "decision/engine/request_file.h"
#include "jobs/feature_writer.h"

namespace tael {

struct BackfillJob {
  static constexpr int kMostMegabytes = 1 << 20;

  std::string folder;
  std::string history;  // A file of past requests. It may be left out where events are loaded.
  std::vector<std::pair<std::string, std::string>> events;  // Each a name and its file.
  decision::RequestFileOptions reading;
  decision::HistoryOrder order = decision::HistoryOrder::Time;

  // If they name a place, the events are loaded into its windows.
  decision::StoreOptions stores;
  std::string tenant = "default";

  // With any of these, each request's features are computed, and written in the history's order.
  FeatureWriter::Targets outputs;
  std::string only;  // A list of the ids of the requests whose features are wanted.
  int threads = available_cores();
  int memory_megabytes = 64;  // For the work in hand. The rest goes to a temporary file.

  bool loads() const { return !stores.state.path.empty() || stores.shares_state; }
  bool computes_features() const { return !outputs.tables.empty() || !outputs.tensors.empty(); }
};

// Computes the features of past requests with the code that serves them, loads their events into a
// store, or both. Returns notes of what was loaded, and of what else the user should know.
std::vector<std::string> backfill(const BackfillJob& job);

}  // namespace tael
