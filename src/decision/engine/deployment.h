#pragma once

#include <memory>
#include <string>
#include <vector>

#include "decision/engine/version.h"

namespace tael::decision {

enum class Role : uint8_t { Live, Canary, Shadow };

// The versions of one decision that are in service. A request keeps the one that it began with, so
// a change, which is made to a copy, loses none.
struct Deployment {
  using VersionPtr = std::shared_ptr<const Version>;

  std::string folder;
  std::string folder_version;  // What the folder held when it was last read.

  VersionPtr live;
  VersionPtr canary;
  double share = 0;  // Of the customers, for the canary.
  std::vector<VersionPtr> shadows;
  VersionPtr previous;                // Its windows are kept up, so that it can come back whole.
  std::vector<Graphs::Lease> graphs;  // Of all these versions.

  const std::string& name() const { return live->decision().name; }
  // The live one first.
  std::vector<VersionPtr> all() const;
  // By the first digits of its hash. Null if there is none.
  VersionPtr find(std::string_view version) const;

  // A customer keeps their side while the share stays or grows, on every replica.
  const Version& answering(const RequestBody& body) const;
  // Whether any version declares this field of this event. Null stands for the requests.
  bool knows_field(const std::string* event, std::string_view field) const;

  // Each throws InvalidArgument for a change that makes no sense, and then changes nothing.
  void place(const VersionPtr& version, Role role, double canary_share = 0);
  // Without a version: the canary, or else the only shadow.
  void promote(std::string_view version);
  // Withdraws the canary if there is one, and otherwise restores the previous version.
  void roll_back();
  // Without a version: the canary and all shadows.
  void withdraw(std::string_view version);

  // Its members, in an open object.
  void describe(JsonWriter& json) const;
};

}  // namespace tael::decision
