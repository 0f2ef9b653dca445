#pragma once

#include <map>
#include <span>
#include <tuple>

#include "decision/engine/deployment.h"
#include "decision/engine/stores.h"

namespace tael::decision {

// Gives a version's windows the events that came before it was in service, so that a window which
// is new, or was edited, or comes back with a roll-back, does not start at zero.
//
// The log has every request and event, and a window is only an index over those. It may lack the
// oldest, though, and with a shared store it has only this replica's. So a series is first given
// the events of one that differs from it only in length, in kind, or in keeping tenants apart.
class WindowBuilder {
 public:
  // The stores have a log. Both must outlive it.
  WindowBuilder(Stores& stores, const Version& version);

  bool has_work() const { return !series_.empty(); }

  // The first step, before any request feeds the version. `others` have been in service.
  void copy_related(std::span<const Deployment::VersionPtr> others);
  // The second, once every request does.
  void catch_up();

 private:
  struct Unfed {
    int32_t index = 0;
    int64_t paused_at = 0;
    SeriesOrigin origin;
  };

  // The entries that one version wrote of one kind and event type.
  struct Records {
    int64_t latest_time = INT64_MIN;
    std::vector<bool> name_field;  // Whether any of them does, by this version's fields.
  };

  void copy_of_other_length(Unfed& unfed, std::span<const Deployment::VersionPtr> others);
  void copy_of_plain_kind(Unfed& unfed);
  SeriesCopy copy_for_heir();
  // Nothing if none of the series lacks the entry.
  std::optional<Operation> read_entry(const Entry& entry, int64_t oldest);
  void note_fields(const Entry& entry, int32_t event_type, const JsonValue& inputs);
  // Up to when the records say nothing of an optional input or an outcome that a series reads.
  int64_t silent_until(const Unfed& unfed);

  Stores& stores_;
  DecisionLog& log_;
  const Version& version_;
  const Decision& decision_;
  std::vector<Unfed> series_;
  std::map<std::tuple<std::string, EntryKind, int32_t>, Records> records_;
  JsonDocument document_;
  Frame frame_;
};

// No replica's log can vouch for a series in a shared store. But one that is cut from a longer one
// is as complete as that, if it gets that one's events when all the replicas feed both. They do by
// the time that a version answers.
void inherit_completeness(Store& shared, const Version& version,
                          std::span<const Deployment::VersionPtr> in_service);

}  // namespace tael::decision
