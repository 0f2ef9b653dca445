#pragma once

#include <map>
#include <mutex>
#include <string>

#include "decision/engine/decision_engine.h"
#include "telemetry/exposition.h"

namespace tael::service {

// What each step of a Reply is called in metrics and traces, by the step that ends it.
constexpr const char* kStepNames[decision::Reply::kSteps] = {
    "queue", "inputs", "lookups", "windows", "models", "rules", "reasons", "record"};

// Counts decisions and events for Prometheus. Safe to share among threads.
class DecisionStats {
 public:
  void add_decision(const std::string& name, const decision::Reply& reply, TimePoint received);
  void add_event(const std::string& name, const decision::Reply& reply);

  void expose(decision::DecisionEngine& engine, Exposition& out) const;

 private:
  using Pair = std::pair<std::string, std::string>;
  // Of one version.
  struct Workings {
    struct Scores {
      std::string model;
      std::vector<Exposition::Range> ranges;
      uint64_t count = 0;
      double sum = 0;
    };
    std::vector<std::pair<std::string, uint64_t>> rules;  // Their names, and how often each fired.
    std::vector<Scores> models;

    explicit Workings(const decision::Decision& decision);
    void add(const decision::Reply& reply);
    void expose(const std::string& decision, const std::string& version, Exposition& out) const;
  };
  struct Counts {
    std::map<std::string, Workings> versions;
    std::map<Pair, uint64_t> outcomes;   // By version and outcome.
    std::map<Pair, uint64_t> fallbacks;  // By cause and remedy.
    std::map<Pair, uint64_t> notes;      // By feature and note.
    std::map<std::string, uint64_t> refusals;
    uint64_t repeats = 0;
    uint64_t late = 0;
    TimeHistogram whole;
    std::array<TimeHistogram, decision::Reply::kSteps> steps;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Counts> decisions_;
  std::map<std::string, uint64_t> events_;
  std::map<Pair, uint64_t> late_events_;  // By event and window.
};

}  // namespace tael::service
