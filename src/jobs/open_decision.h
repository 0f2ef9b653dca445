#pragma once

#include <memory>
#include <shared_mutex>
#include <string>

#include "jobs/decide.h"

namespace tael {

// One decision folder in service within the caller's own process, for the C++ API and for Python.
// Safe to share among threads.
class OpenDecision {
 public:
  OpenDecision(const std::string& folder, const decision::StoreOptions& stores, std::string tenant,
               const std::string& device);

  // Each waits until its result is durable, and gives the server's answer. A refusal throws:
  // Unavailable if trying again may help, and otherwise InvalidArgument.
  std::string decide(const decision::RequestBody& body);
  std::string add_event(const std::string& name, const decision::RequestBody& body);

  // Decides the job's input, and writes its output. A row with no id gets one that no other has.
  DecideTotals decide_table(DecideJob job);

  // Waits for the calls that are under way, and lets another process use the state folder.
  void close();

 private:
  decision::DecisionEngine& engine() const;

  std::string tenant_;
  bool uses_no_store_ = false;  // It has no record, no window and no look-up.
  std::shared_mutex mutex_;
  std::unique_ptr<decision::DecisionEngine> engine_;
  decision::DecisionEngine::DeploymentPtr deployment_;
};

}  // namespace tael
