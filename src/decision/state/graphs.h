#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/function_ref.h"
#include "decision/graph/sampler.h"

namespace tael::decision {

// What an event adds to one series of edges.
struct SeriesEdge {
  int64_t series = 0;
  int64_t span = 0;
  graph::Edge edge;
};

// Versions whose graphs have equal definitions share one.
struct GraphDefinition {
  std::vector<int64_t> series;  // By kind of edge.
  graph::GraphSchema schema;
  int64_t kept_for = 0;  // The window, and the lateness that is allowed.

  bool operator==(const GraphDefinition&) const = default;
};

// The live graphs of a store, in memory. Safe to share among threads.
class Graphs {
 public:
  // Where the edges are durable.
  struct Disk {
    std::function<void(int64_t series, FunctionRef<void(const graph::Edge&)> visit)> read;
    std::function<uint64_t()> outside_changes;  // Counts what others have added or erased.
    int64_t leeway = 0;  // It may have one edge twice, with times that are so far apart.
  };

  struct Sample {
    std::string bytes;
    bool is_stale = false;      // The disk has changes that are still being read.
    bool is_cut_short = false;  // It is so late that a part of its window has expired.
  };

  explicit Graphs(std::optional<Disk> disk = {}) : disk_(std::move(disk)) {}

  // The graph is kept up to date while any lease on it lasts. A new one is read from the disk
  // first, while the others go on serving. One call at a time.
  using Lease = std::shared_ptr<const void>;
  Lease open(const GraphDefinition& definition);

  // For edges that are durable already, or never will be.
  void add(std::span<const SeriesEdge> edges);
  // For edges on their way to the disk. settle() takes them out again if they did not get there.
  uint64_t add_pending(std::span<const SeriesEdge> edges);
  void settle(uint64_t ticket, bool is_durable);

  // Leaves out `own`, the request's edges, which history may have added. The caller has a lease.
  Sample sample(const GraphDefinition& definition, const graph::SubgraphShape& shape,
                std::span<const graph::Seed> seeds, graph::Time moment,
                std::span<const SeriesEdge> own);

 private:
  struct Held {
    GraphDefinition definition;
    std::weak_ptr<const void> lease;
    std::unique_ptr<graph::LiveGraph> serving;
    std::unique_ptr<graph::LiveGraph> building;  // It takes new edges too, while the disk is read.
    uint64_t changes_read = 0;
    TimePoint patience_ends;
    std::future<void> builder;  // Last, as ending it waits for the thread that uses the rest.
  };

  // These three need the lock.
  bool add_everywhere(const SeriesEdge& added);
  Held* find(const GraphDefinition& definition);
  bool catch_up(Held& held, std::unique_lock<std::mutex>& lock);

  void build(Held& held);

  const std::optional<Disk> disk_;
  std::mutex mutex_;
  std::condition_variable built_;
  std::map<uint64_t, std::vector<SeriesEdge>> pending_;
  uint64_t tickets_ = 0;
  std::list<Held> held_;
};

}  // namespace tael::decision
