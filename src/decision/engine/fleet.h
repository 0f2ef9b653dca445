#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "decision/engine/decision_engine.h"
#include "decision/engine/version_loader.h"
#include "decision/state/fleet_store.h"

// The replicas that share a store are a fleet, and have one deployment of each decision. The store
// holds its note and its versions' files, and each replica looks there several times a second.
// There is no leader: a change is made on whichever replica got the request, and replaces the note
// only if that is still the one from which it began.
//
// A new version comes in two steps. It is first announced, and every running replica loads it,
// starts to feed its windows, and adds to those the events of its own log. Only when all have
// reported that is the note changed. So the version's first answer counts every replica's events, a
// replica that cannot load it stops the change, and the others have nothing slow left to do when
// they follow.

namespace tael::decision {

// This replica's part in a fleet. Any thread may call report(), reports(), is_behind() and stop();
// the rest take one thread at a time.
class Fleet {
 public:
  // Both must outlive it.
  Fleet(DecisionEngine& engine, VersionLoader& loader);
  ~Fleet();

  FleetStore& store() { return store_; }

  // The note that a starting replica should take: the fleet's, unless that lags behind its own.
  std::optional<std::string> starting_note(const std::string& name,
                                           const std::optional<std::string>& own);
  // The version, from this replica or else from the store.
  Deployment::VersionPtr version(const std::string& name, const std::string& hash,
                                 const std::string& folder);

  // Brings one decision in step with the store, or the store with it. Throws if it cannot.
  void follow(const std::string& name);
  // Likewise for all, but what fails is reported and tried again later.
  void follow_all();

  // Returns once every running replica has the version ready. Call end_announcement() afterwards.
  void announce(const Deployment& current, const Version& version);
  void end_announcement(const std::string& name);
  // Makes it the fleet's deployment, and this replica's. False if another change came first.
  bool replace(const Deployment& current, Deployment next);

  // Tells the others that this replica runs, and what it has. Call it several times a second.
  void report();
  // Those of all running replicas, each a JSON object.
  std::vector<std::string> reports(const std::string& name) { return store_.reports(name); }
  // Whether the fleet has a deployment that this replica could not put into service.
  bool is_behind() const;
  // Makes announce() give up.
  void stop() { is_stopping_ = true; }

 private:
  // For one decision.
  struct Progress {
    std::string note;       // The store's, as it was last followed.
    std::string announced;  // By this replica.
    std::string refused;    // The note or the announced version that could not be loaded.
    std::string problem;    // And why not.
    bool is_behind = false;
    TimePoint try_again;
    std::string reported;
    TimePoint reported_at;
  };

  Progress progress_of(const std::string& name) const;
  void update(const std::string& name, FunctionRef<void(Progress&)> change);
  void follow(const std::string& name, const FleetStore::Standing& standing);
  void follow_note(const Deployment& current, const std::string& note);
  void follow_announcement(const Deployment& current, const std::string& hash);
  void share_files(const Deployment& deployment, const Version& version);
  std::string report_on(const Deployment& deployment, const Progress& progress) const;
  bool is_ready_everywhere(const std::string& name, const std::string& hash);

  DecisionEngine& engine_;
  VersionLoader& loader_;
  FleetStore store_;
  const std::string replica_;  // The machine's name and some random digits.
  std::atomic<bool> is_stopping_ = false;

  std::mutex report_mutex_;  // So that an older report never overtakes a newer one.
  mutable std::mutex mutex_;
  std::map<std::string, Progress> progress_;
};

}  // namespace tael::decision
