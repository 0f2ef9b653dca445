#include "decision/state/graphs.h"

#include <algorithm>

#include "base/error.h"
#include "decision/features/frame.h"

namespace tael::decision {
namespace {

// A small graph is read again within this time, so requests wait for it. They do not for a large
// one.
constexpr auto kPatienceForGraph = std::chrono::milliseconds(20);

std::optional<int> kind_in(const GraphDefinition& definition, int64_t series) {
  const auto found = std::ranges::find(definition.series, series);
  if (found == definition.series.end()) return std::nullopt;
  return static_cast<int>(found - definition.series.begin());
}

// The newest edge sets the clock, so that history can be run through, but not one from the future.
bool add_to(graph::LiveGraph* graph, const GraphDefinition& definition, int64_t series,
            const graph::Edge& edge) {
  const std::optional<int> kind = kind_in(definition, series);
  if (graph == nullptr || !kind) return false;
  graph->expire_until(std::min(edge.time, wall_time()) - definition.kept_for);
  return graph->add(*kind, edge);
}

bool remove_from(graph::LiveGraph* graph, const GraphDefinition& definition,
                 const SeriesEdge& added) {
  const std::optional<int> kind = kind_in(definition, added.series);
  return graph != nullptr && kind && graph->remove(*kind, added.edge);
}

}  // namespace

Graphs::Held* Graphs::find(const GraphDefinition& definition) {
  const auto found = std::ranges::find(held_, definition, &Held::definition);
  return found == held_.end() ? nullptr : &*found;
}

Graphs::Lease Graphs::open(const GraphDefinition& definition) {
  std::list<Held> retired;  // Freed after the lock is.
  std::unique_lock lock(mutex_);
  Held* held = find(definition);
  Lease lease = held != nullptr ? held->lease.lock() : nullptr;
  for (auto next = held_.begin(); next != held_.end();) {
    if (const auto each = next++; each->lease.expired()) retired.splice(retired.end(), held_, each);
  }
  if (lease != nullptr) return lease;
  lease = std::make_shared<char>();
  held = &held_.emplace_back(Held{definition, lease});
  lock.unlock();
  build(*held);
  return lease;
}

// An edge is added at most once, so it does no harm that the disk may have some that came
// meanwhile.
void Graphs::build(Held& held) {
  const GraphDefinition& definition = held.definition;
  const uint64_t changes = disk_ ? disk_->outside_changes() : 0;
  std::unique_ptr<graph::LiveGraph> retired;
  std::unique_lock lock(mutex_);
  retired = std::exchange(held.building, std::make_unique<graph::LiveGraph>(
                                             definition.schema, disk_ ? disk_->leeway : 0));
  for (const auto& [ticket, edges] : pending_) {
    for (const SeriesEdge& each : edges)
      add_to(held.building.get(), definition, each.series, each.edge);
  }
  lock.unlock();
  retired.reset();
  for (size_t kind = 0; disk_ && kind < definition.series.size(); ++kind) {
    disk_->read(definition.series[kind], [&](const graph::Edge& edge) {
      check_model(std::ssize(edge.values) == definition.schema.kinds[kind].values,
                  "a stored edge is damaged");
      const std::lock_guard brief(mutex_);
      add_to(held.building.get(), definition, definition.series[kind], edge);
    });
  }
  lock.lock();
  retired = std::exchange(held.serving, std::move(held.building));
  held.changes_read = changes;
  built_.notify_all();
}

bool Graphs::add_everywhere(const SeriesEdge& added) {
  bool is_new = false;
  for (Held& held : held_) {
    is_new |= add_to(held.serving.get(), held.definition, added.series, added.edge);
    add_to(held.building.get(), held.definition, added.series, added.edge);
  }
  return is_new;
}

void Graphs::add(std::span<const SeriesEdge> edges) {
  if (edges.empty()) return;
  const std::lock_guard lock(mutex_);
  for (const SeriesEdge& each : edges) add_everywhere(each);
}

uint64_t Graphs::add_pending(std::span<const SeriesEdge> edges) {
  const std::lock_guard lock(mutex_);
  std::vector<SeriesEdge>& pending = pending_[++tickets_];
  for (const SeriesEdge& each : edges) {
    if (add_everywhere(each)) pending.push_back(each);
  }
  return tickets_;
}

void Graphs::settle(uint64_t ticket, bool is_durable) {
  const std::lock_guard lock(mutex_);
  const auto settled = pending_.extract(ticket);
  if (is_durable) return;
  for (const SeriesEdge& each : settled.mapped()) {
    for (Held& held : held_) {
      remove_from(held.serving.get(), held.definition, each);
      remove_from(held.building.get(), held.definition, each);
    }
  }
}

// False if the graph still lacks another process's changes.
bool Graphs::catch_up(Held& held, std::unique_lock<std::mutex>& lock) {
  const auto is_current = [&] { return !disk_ || held.changes_read == disk_->outside_changes(); };
  if (is_current()) return true;
  if (!held.builder.valid() || held.builder.wait_for(Duration()) == std::future_status::ready) {
    held.builder = std::async(std::launch::async, [this, &held] { build(held); });
    held.patience_ends = Clock::now() + kPatienceForGraph;
  }
  return built_.wait_until(lock, TimePoint(held.patience_ends), is_current);
}

Graphs::Sample Graphs::sample(const GraphDefinition& definition, const graph::SubgraphShape& shape,
                              std::span<const graph::Seed> seeds, graph::Time moment,
                              std::span<const SeriesEdge> own) {
  graph::Sampler sampler(shape);
  Sample sample;
  sample.bytes.reserve(static_cast<size_t>(shape.slots()) * 16);
  std::unique_lock lock(mutex_);
  Held* held = find(definition);
  sample.is_stale = !catch_up(*held, lock);

  graph::LiveGraph* graph = held->serving.get();
  std::vector<const SeriesEdge*> set_aside;
  for (const SeriesEdge& each : own) {
    if (remove_from(graph, definition, each)) set_aside.push_back(&each);
  }
  sampler.draw(*graph, seeds, moment, sample.bytes);
  for (const SeriesEdge* each : set_aside) add_to(graph, definition, each->series, each->edge);
  sample.is_cut_short = moment - shape.window < graph->expired_until();
  return sample;
}

}  // namespace tael::decision
