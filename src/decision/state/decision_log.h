#pragma once

#include "decision/log/follow_up.h"
#include "decision/state/store.h"

namespace tael::decision {

// One process's record of what it decided, as the decision engine uses it. It is a store too, as it
// knows the ids and the events of all that it holds; with a shared store, it stands behind that
// one. Safe to share among threads.
class DecisionLog : public Store {
 public:
  // Whether a decision would now be refused, as it could not be recorded.
  virtual bool is_failing() = 0;
  // Throws if that is so until the process is started again.
  virtual void require_running() const = 0;
  virtual uint64_t commits() const = 0;

  virtual int64_t last_sequence() = 0;
  // In order, of every kind, and with those that are erased.
  virtual std::vector<Entry> entries_after(int64_t sequence, int64_t most) = 0;
  // These two are as open_body() and event_key_in() of log/reader.h.
  virtual std::string body_of(const Entry& entry) const = 0;
  virtual std::string event_key_of(const Entry& entry) const = 0;
  // Brings the indexes on the disk up to date, which otherwise only a process that decides does.
  virtual void update_indexes() = 0;

  // The customer's last record whose scores came from its models, if it was committed with those.
  virtual std::optional<Entry> last_scores(const Operation& operation) = 0;
  // Does nothing, and succeeds, if the decision that it follows has been erased meanwhile.
  virtual void record_shadow(Operation operation, Entry entry,
                             std::function<void(const Status&)> done) = 0;

  // The decisions, shadows and follow-ups with this id, in order, but for those erased or expired.
  virtual std::vector<Entry> entries_with_id(int64_t id_key) = 0;
  // Records those that are not in conflict already, unless their case has one of their kind, and
  // hands all of them back with their results.
  using OnFollowedUp = std::function<void(const Status& status, std::vector<FollowUp> follow_ups)>;
  virtual void record_follow_ups(std::vector<FollowUp> follow_ups, OnFollowedUp done) = 0;

  virtual std::optional<std::string> setting(std::string_view name) = 0;
  // Returns once it is durable. If it `is_noted`, the value is JSON, and a change goes in the log.
  virtual void keep_setting(std::string_view name, const std::string& value, bool is_noted) = 0;

  // Visits a decision's requests and events after an entry, in order, but for those erased.
  virtual void read_events(std::string_view decision, int64_t after,
                           FunctionRef<void(const Entry&)> visit) = 0;

  // These four are as in log/series.h.
  virtual std::optional<int64_t> paused_at(std::string_view decision, int64_t series) = 0;
  virtual void declare_event_types(std::string_view decision,
                                   std::span<const std::string> event_types) = 0;
  virtual void resume_series(std::string_view decision, std::span<const SeriesOrigin> series) = 0;
  virtual void distrust_series() = 0;  // Their events are gone.

  // The oldest of the decisions that a shared store has yet to be given. One that has expired comes
  // as erased.
  virtual std::vector<Entry> unshared(int64_t most) = 0;
  virtual void mark_shared(int64_t through) = 0;
};

}  // namespace tael::decision
