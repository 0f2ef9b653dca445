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
  Deployer(DecisionEngine& engine, ShareModel share_model);

  VersionLoader& loader() { return loader_; }

  // Puts a folder's decision into service as it was, or as the fleet has it, and returns the
  // folder's version. That goes live only if it was never staged or withdrawn, and the operator
  // plainly means it: the folder `is_polled`, or a lone server has been given another, or its own
  // was edited while it was stopped. An edit that was made while it ran is staged, and waits to be
  // loaded.
  //
  // The fingerprint is any text that changes with the folder's files.
  Deployment::VersionPtr resume(const std::string& folder, const std::string& fingerprint,
                                bool is_polled);
  void note_stop(const std::string& name, const std::string& fingerprint);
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
  // How a server finds one decision as it starts.
  struct Start {
    std::string name;
    std::string folder;  // These two are empty for one that came by an upload.
    Deployment::VersionPtr in_folder;
    bool is_chosen = false;  // The folder is polled, or is not the one that the server had.
    bool is_edited = false;  // Since the server stopped.
  };

  void join(const Start& start);
  Deployment restore(const std::string& note, const Start& start);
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
