#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "decision/engine/fleet.h"

namespace tael::decision {

// Decides which versions a server has in service. It restores them at the start, makes each change
// that an operator asks for, holds back those that need a second key, and with a shared store keeps
// in step with the fleet (fleet.h). A restart changes nothing by itself: a version answers only
// because someone put it there. Safe to share among threads.
class Deployer {
 public:
  using DeploymentPtr = DecisionEngine::DeploymentPtr;

  // A version that the server's command line stages.
  struct Flag {
    std::string folder;
    Role role = Role::Shadow;
    double share = 0;
  };

  // The engine must have a state folder, and must outlive it.
  explicit Deployer(DecisionEngine& engine);

  VersionLoader& loader() { return loader_; }

  // Puts a folder's decision into service as it was, or as the fleet has it. What the folder holds
  // now goes live only if it is new and `is_polled`, or if a lone server has been given another
  // folder. Returns the folder's version.
  Deployment::VersionPtr resume(const std::string& folder, bool is_polled);
  // Likewise, for the decisions that came by an upload and have no folder.
  void resume_uploaded();
  // Each flag acts once, so a restart does not bring back what was withdrawn since. A lone server
  // also withdraws what was staged by a flag that it no longer has.
  void stage(const std::vector<Flag>& flags);

  // Applies `edit` to a copy, and puts that into service. It may call `edit` again, if another
  // replica made a change meanwhile. If it throws, nothing has changed.
  DeploymentPtr change(const std::string& name, const Author& author,
                       FunctionRef<void(Deployment&)> edit);
  // Carries out the proposal, if it is the one described and another key made it.
  DeploymentPtr approve(const std::string& name, const Author& author, std::string_view version,
                        Role role, double share);
  // Makes a decision that was not in service before, with this as its live version.
  DeploymentPtr add(const Deployment::VersionPtr& version, const Author& author);

  // A server calls these two several times a second, each on a thread of its own: the first may
  // take as long as loading a version does. They throw Unavailable while a shared store is away.
  void follow();
  void report();

  // Null for a lone server.
  Fleet* fleet() { return fleet_ ? &*fleet_ : nullptr; }

 private:
  void join(const std::string& name, const std::string& folder,
            const Deployment::VersionPtr& in_folder);
  Deployment restore(const std::string& note, const std::string& name, const std::string& folder,
                     const Deployment::VersionPtr& in_folder);
  void join_uploaded(const std::vector<std::string>& names);
  std::vector<std::string> own_uploaded();
  void keep_uploaded(const std::string& name);
  bool is_in_service(const std::string& name) const;
  DeploymentPtr make_change(const std::string& name, const Author& author,
                            FunctionRef<void(Deployment&)> edit);

  DecisionEngine& engine_;
  DecisionLog& log_;
  VersionLoader loader_;
  std::optional<Fleet> fleet_;
  std::mutex mutex_;  // Held throughout a change.
  TimePoint look_for_uploads_;
};

}  // namespace tael::decision
