#pragma once

#include <list>
#include <map>
#include <string>
#include <utility>

#include "base/clock.h"
#include "engine/tick_stream.h"

namespace tael::serving {

// The open sequences of one model, by tenant and id. It has no lock and no clock.
class SequenceTable {
 public:
  using Key = std::pair<int, std::string>;

  // The engine must outlive the table.
  SequenceTable(const TickEngine& engine, Duration idle_limit, int64_t most_sequences)
      : engine_(engine), idle_limit_(idle_limit), most_sequences_(most_sequences) {}

  // Drops the sequences that had been idle too long by `now`.
  void expire(TimePoint now);

  // Both count as a use. The first gives null if the sequence is not open. The second opens it, or
  // starts it afresh, and throws Unavailable if the table is full.
  TickHistory* find(const Key& key, TimePoint now);
  TickHistory& start(const Key& key, TimePoint now);
  void end(const Key& key);

  // Of those whose next tick is not prepared, the one that has waited longest; or null. It offers
  // each once, so that one which cannot be prepared does not keep the caller busy.
  TickHistory* next_unprepared();

 private:
  struct Sequence {
    Key key;
    TickHistory history;
    TimePoint last_use;
  };
  using Sequences = std::list<Sequence>;

  const TickEngine& engine_;
  Duration idle_limit_;
  int64_t most_sequences_;
  Sequences sequences_;                                      // By last use, the oldest first.
  Sequences::iterator first_unprepared_ = sequences_.end();  // All before it were offered.
  std::map<Key, Sequences::iterator> by_key_;
};

}  // namespace tael::serving
