#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "decision/engine/live_lists.h"
#include "decision/engine/stores.h"
#include "decision/folder/decision.h"

// Records reviews and outcomes (log/follow_up.h), for the server and the command line alike.
//
// A case has one of each. Within a state folder the log itself sees to that, in the transaction
// that appends. Replicas that share a store first claim the case there, so only one of them gets so
// far.

namespace tael::decision {

// The outcomes that a reviewer may give. They are those that the folder declares or, failing that,
// those that it can reach, and "approve" and "decline". A referral is never among them.
std::vector<std::string> reviewers_outcomes(const Decision& decision);

// What a caller sends.
struct FollowUpMessage {
  std::string id;
  std::string tenant;  // Empty allows any, if only one has the id.
  std::variant<Review, LaterOutcome> says;
  bool may_replace = false;  // An outcome that says something else.

  // Each throws InvalidArgument, naming the member.
  static FollowUpMessage parse(EntryKind kind, const JsonValue& json);
  void check() const;
};

// The latest decision with an id, and what this replica's log has had about it since.
struct DecidedCase {
  Entry decided;
  std::optional<Entry> review;
  std::optional<Entry> outcome;
};

// What a review is held to, and what gives it its outputs.
struct ReviewPolicy {
  const Decision& live;  // It says which outcomes a reviewer may give.
  const LiveLists& lists;
  // Finds the version that decided a case, by its hash.
  FunctionRef<std::shared_ptr<const Decision>(const std::string& version)> find_version;
};

// Safe to share among threads. The stores must have a log, and outlive it and what it has begun.
class FollowUpRecorder {
 public:
  explicit FollowUpRecorder(Stores& stores) : stores_(stores) {}

  // An empty name or tenant allows any, and then only the log is searched. Throws InvalidArgument
  // if that leaves a choice.
  std::optional<DecidedCase> find(const std::string& decision, const std::string& tenant,
                                  const std::string& id) const;
  FollowUp prepare(const DecidedCase& decided, const FollowUpMessage& message) const;
  // Calls `done` once, on any thread, when they are on the disk, unless it throws.
  void record(std::vector<FollowUp> follow_ups, DecisionLog::OnFollowedUp done) const;
  // Why one was not recorded, unless it was, now or before.
  Status status_of(const FollowUp& follow_up) const;

  // All of those for one message. The answer is the entry that stands, with "added".
  void record(const ReviewPolicy& policy, FollowUpMessage message, OnAnswer done) const;

  // Whether another replica has claimed the review of this decision's case.
  bool is_claimed_elsewhere(const Entry& decided) const;

 private:
  std::optional<Entry> find_shared(const std::string& decision, const std::string& tenant,
                                   const std::string& id) const;
  std::string outputs_of(const ReviewPolicy& policy, const Entry& decided,
                         std::string_view outcome) const;

  Stores& stores_;
};

}  // namespace tael::decision
