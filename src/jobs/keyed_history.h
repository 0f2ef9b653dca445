#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "decision/engine/backfill.h"
#include "jobs/feature_writer.h"
#include "jobs/history_records.h"
#include "jobs/spool.h"

// Computes the windows of a history that may be far larger than memory, in three passes. Each runs
// on all threads, and leaves its work in a Spool.
//
// 1. Blocks of rows are read. What a row adds to a key's windows goes to one of some hundreds of
//    partitions, by the key. So does a hash of its id, by which the rows that come again are then
//    found.
// 2. Each partition is grouped by key. A KeyHistory computes a window at a time for all of a key's
//    rows, and the values go back to the blocks that the rows came from.
// 3. Each block's rows get their values, their look-ups and their derived features, and are
// written.
//
// It cannot do what ties keys together: subgraphs, and outcomes that have yet to be decided.

namespace tael::history {

class KeyedHistory {
 public:
  struct Options {
    decision::HistoryOrder order = decision::HistoryOrder::Time;
    bool writes_tensors = false;
    int threads = 1;
    int64_t memory_bytes = 0;
  };

  // Takes the rows of one block after another. One thread at a time.
  class Intake {
   public:
    explicit Intake(KeyedHistory& history);

    // Blocks are numbered from 0, through all the files.
    void start(uint32_t block) { place_ = {block, 0}; }
    // The frame is as read_past_frame() leaves it, and is changed. Throws InvalidArgument.
    void add(const decision::PastEvent& event, std::string_view id, int64_t line,
             decision::Frame& frame);
    // One intake at a time, in the order of the blocks.
    void deliver();

   private:
    void add_to_group(size_t index, const decision::PastEvent& event, const decision::Frame& frame,
                      const RecordHead& head);
    // What has been staged since the last call is for this partition.
    void send(size_t partition) { addresses_.push_back({partition, staged_.bytes().size()}); }
    void distribute();

    KeyedHistory& history_;
    decision::RedisLookups no_redis_{nullptr};
    RowPlace place_;
    std::vector<RecordWriter> partitions_;
    // The partitions are too many for the cache. Their records wait here, so that the misses come
    // together and overlap, where each would stall the reading of a row.
    RecordWriter staged_;
    std::vector<std::pair<size_t, size_t>> addresses_;  // Each record's partition, and its end.
    RecordWriter rows_;
    RecordWriter ids_;
    RecordWriter inputs_;
    RecordWriter body_;
    std::vector<std::string> texts_;
    std::string room_;
  };

  // The decision must outlive it.
  KeyedHistory(const decision::Decision& decision, const Options& options);

  static bool can_compute(const decision::FeatureSet& features, bool has_outcomes,
                          bool writes_tensors);

  // The second pass. `place` names a row whose id is another's, for the error.
  void compute(FunctionRef<std::string(uint32_t block, int64_t line)> place);
  // The third. `since` is by event type: the time from which the history has every event.
  void write(std::span<const int64_t> since, FeatureWriter& writer);

 private:
  class PartitionWorker;
  class BlockWriter;

  static constexpr size_t kPartitions = 256;

  // A row with the id of one that was known before it. It is that event, at that time.
  struct Repeat {
    RowPlace row;
    RowPlace first;
    int64_t time = 0;
  };

  void sift_ids(ThreadPool& pool);
  void find_repeats(FunctionRef<std::string(uint32_t block, int64_t line)> place);
  const Repeat* repeat_at(RowPlace row) const;
  size_t first_id_partition() const { return groups_.size() * kPartitions; }

  const decision::Decision& decision_;
  const Options options_;
  std::vector<WindowGroup> groups_;
  std::vector<std::vector<int32_t>> input_slots_;  // By event type.
  bool keeps_inputs_ = false;                      // For the third pass.

  Spool spool_;
  Spool seldom_read_;  // It has little room, which is better spent on what is sure to be read.
  std::deque<Spool::Pile> ids_;         // By block.
  std::deque<Spool::Pile> partitions_;  // Those of each group, and then those of the ids.
  std::deque<Spool::Pile> rows_;        // These two are by block, and have only wanted rows.
  std::deque<Spool::Pile> values_;
  std::vector<uint32_t> block_sizes_;
  std::vector<Repeat> repeats_;  // In order of row.
};

}  // namespace tael::history
