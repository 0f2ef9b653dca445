#pragma once

#include <list>
#include <span>
#include <string>
#include <vector>

#include "decision/log/fleet_log.h"
#include "decision/log/removal.h"

namespace tael::decision {

// Everywhere that some state folders' logs have been shipped, for an erasure that must reach it
// all.
class ShippedCopies {
 public:
  // Connects to the `databases`, and to every other that the folders have noted, but for those that
  // are `retired`. So it throws before anything is erased if one cannot be reached. The folders and
  // the vault must outlive it.
  ShippedCopies(std::span<const StateFolder> folders, std::span<const std::string> databases,
                const Vault& vault, std::span<const std::string> retired);

  // Call it after the folders' own erasure. Returns how many decisions each database had.
  std::vector<std::pair<std::string, int64_t>> erase(const Subject& subject) const;

  // The topics and the folders of files, which Tael only adds to.
  const std::vector<std::string>& exports() const { return exports_; }

 private:
  struct Reached {
    std::string url;
    FleetLog fleet;
    std::vector<const StateFolder*> folders;  // Those that ship to it.
  };

  Reached& reach(const std::string& url);

  const Vault& vault_;
  std::list<Reached> reached_;
  std::vector<std::string> exports_;
};

}  // namespace tael::decision
