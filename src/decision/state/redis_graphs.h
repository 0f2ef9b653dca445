#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "decision/state/redis.h"
#include "decision/state/store.h"

namespace tael::decision {

// Shares live graphs among replicas. A sample reads hundreds of nodes, which would be too many
// round trips, so each replica keeps a whole graph in memory, as it does alone. The edges of each
// series are a stream in Redis, and a request reads what is new in it before it draws a sample.
// Safe to share among threads.
class RedisGraphs {
 public:
  // Both must outlive it.
  RedisGraphs(Redis& redis, const Vault& vault);

  Graphs& graphs() { return graphs_; }

  // For a row of edge_postings(). One that is added twice counts once.
  static RedisCommand adding(const Posting& edge);
  // Gives the graphs what is new in these series.
  void follow(std::span<const int64_t> series, TimePoint deadline);
  void follow_all();
  // Redis may have lost edges, so the graphs are read again.
  void start_again();

  void copy(const SeriesCopy& copy);
  // Removes the edges of these events, and has every replica read the graph again. Returns how
  // many.
  int64_t erase(const std::string& key, FunctionRef<bool(const Posting& edge)> goes);

 private:
  using EntryId = std::pair<uint64_t, uint64_t>;
  using VisitEntry = FunctionRef<void(const std::string& id, const std::optional<Posting>& edge)>;

  // Visits the entries after one, and returns the last. An entry with no edge marks an erasure.
  EntryId read(const std::string& key, EntryId after, TimePoint deadline, VisitEntry visit);
  void read_whole(int64_t series, FunctionRef<void(const graph::Edge&)> visit);

  Redis& redis_;
  const Vault& vault_;
  std::atomic<uint64_t> changes_ = 0;
  std::mutex mutex_;
  std::map<int64_t, EntryId> followed_;  // By series.
  Graphs graphs_;
};

}  // namespace tael::decision
