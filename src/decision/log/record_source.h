#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "decision/log/state_folder.h"

// Whatever reads the record, from `tael log` to the console, reads it through a RecordSource. A
// source only keeps and returns one replica's entries, still sealed. Choosing among them, opening
// them and merging several replicas' is done once, above it, by the LogReader of reader.h.

namespace tael::decision {

// Of entries. Both ends count.
struct SequenceRange {
  int64_t first = 1;
  int64_t last = 0;

  bool empty() const { return first > last; }
};

// One replica's log, which may be growing. One thread at a time.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  // What messages call it.
  virtual const std::string& name() const = 0;
  virtual const Vault& vault() const = 0;
  // Whether it leaves out of entries() what an earlier source of its own sort has too.
  virtual bool omits_repeats() const { return false; }

  // The entries that it has now, without those that have expired. The other calls may know nothing
  // of what was written since the last call of this one.
  virtual SequenceRange extent() = 0;

  // In order. `customer` is a digest, or empty for anyone's.
  virtual std::vector<Entry> entries(SequenceRange range, const std::set<EntryKind>& kinds,
                                     std::string_view customer) = 0;
  // The sequence numbers, ascending, of the entries of any kind but events that have this id.
  virtual std::vector<int64_t> entries_with_id(int64_t id_key) = 0;
  // Whether it too has recorded this event, which another replica's log holds.
  virtual bool has_event(const Entry& event) = 0;

  // One of the state folder's settings. A reader needs those that hold the edits of lists.
  virtual std::optional<std::string> setting(std::string_view name) const = 0;

  // A folder on this machine with its copy of the version that begins so, if it has one. Throws
  // InvalidArgument if several do.
  virtual std::optional<std::string> version_copy(std::string_view version) = 0;
};

std::unique_ptr<RecordSource> make_folder_source(StateFolder folder);

}  // namespace tael::decision
