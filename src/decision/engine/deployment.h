#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decision/engine/version.h"

namespace tael::decision {

class LiveLists;

enum class Role : uint8_t { Live, Canary, Shadow };

// "live", "canary" or "shadow". The second throws InvalidArgument for any other.
std::string_view role_name(Role role);
Role parse_role(std::string_view name);

// Who made a change.
struct Author {
  std::string name;
  std::string key;  // The first digits of an API key's digest. Empty if there was no key.

  std::string text() const { return key.empty() ? name : name + " (key " + key + ")"; }
};

// Some of the latest versions, by the first digits of their hashes.
struct RecentVersions {
  void add(const std::string& hash);
  void remove(const std::string& hash);
  bool contains(const std::string& hash) const;

  std::vector<std::string> digits;
};

// The versions of one decision that are in service. A request keeps the one that it began with, so
// a change, which is made to a copy, loses none.
struct Deployment {
  using VersionPtr = std::shared_ptr<const Version>;

  // A version that is to answer once a second key has approved. It is loaded, and answers nothing.
  struct Proposal {
    VersionPtr version;
    Role role = Role::Live;
    double share = 0;
    Author by;
  };

  std::string folder;          // Empty for a decision that came by an upload.
  std::string folder_version;  // What a folder held when a version was last taken from it.

  VersionPtr live;
  VersionPtr canary;
  double share = 0;  // Of the customers, for the canary.
  std::vector<VersionPtr> shadows;
  VersionPtr previous;  // Its windows are kept up, so that it can come back whole.
  std::optional<Proposal> proposal;

  int64_t revision = 0;  // It counts the changes.
  Author changed_by;
  Author proposed_by;      // If the last change was an approval.
  bool is_shared = false;  // It is a fleet's.
  // These keep a restart from acting again on what is old.
  RecentVersions seen;             // All that have been in service.
  RecentVersions held_back;        // Those that were staged or withdrawn, and not made live since.
  std::vector<std::string> flags;  // Those of a command line that have staged a version.

  // The rest is this process's own.
  VersionPtr coming;                  // One that a fleet is getting ready, before it has a role.
  std::vector<Graphs::Lease> graphs;  // Of all these versions.
  std::shared_ptr<LiveLists> lists;

  const std::string& name() const { return live->decision().name; }
  // The live one first. The second leaves out the one that is coming.
  std::vector<VersionPtr> all() const;
  std::vector<VersionPtr> placed() const;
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
  // Without a version: the canary, all shadows and the proposal.
  void withdraw(std::string_view version);

  // If the changes since `before` let a version answer more customers, and either it or the live
  // one needs a second key, this undoes them and keeps them as the proposal.
  void hold_for_approval(const Deployment& before, const Author& author);
  // The approver says what they approve, so that the proposal cannot be swapped under them.
  void approve(std::string_view version, Role role, double canary_share, const Author& author);

  // Its members, in an open object.
  void describe(JsonWriter& json) const;
};

// Throws InvalidArgument for a state folder's copy whose tables of customers are not in `folder`.
void require_tables(const Version& version, const std::string& folder);

}  // namespace tael::decision
