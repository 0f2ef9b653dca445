#include "decision/graph/sampler.h"

#include <algorithm>

#include "base/hash.h"
#include "decision/graph/sample_format.h"

namespace tael::graph {
namespace {

// Edges from this time or earlier are outside the window, or have expired.
Time window_start(const LiveGraph& graph, Time moment, Time window) {
  return std::max(moment - window, graph.expired_until());
}

}  // namespace

Sampler::Sampler(SubgraphShape shape) : shape_(std::move(shape)), slots_(shape_.slots()) {
  wanted_.reserve(slots_.size());
}

void Sampler::draw(const LiveGraph& graph, std::span<const Seed> seeds, Time moment,
                   std::string& sample) {
  moment_ = moment;
  std::ranges::fill(slots_, Slot{});
  const auto [near, far] = shape_.fanout;
  for (int index = 0; index < std::ssize(seeds); ++index) {
    const auto& [key, role, values] = seeds[index];
    if (!key) continue;
    const int type = shape_.seed_types[index];
    const int slot = index * (1 + near);
    slots_[slot] = {true, type, graph.find(type, *key), role, moment, std::as_bytes(values)};
    draw_neighbours(graph, slot, slot + 1, near);
  }
  prefetch(graph, std::span(slots_).first(shape_.near_slots()));
  for (int slot = 0; slot < shape_.near_slots(); ++slot)
    draw_neighbours(graph, slot, shape_.near_slots() + slot * far, far);
  prefetch(graph, std::span(slots_).subspan(shape_.near_slots()));

  sample.clear();
  append_number(kSampleVersion, sample);
  const size_t mask = sample.size();
  sample.append(shape_.mask_bytes(), 0);
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (!slots_[slot].filled) continue;
    sample[mask + slot / 8] |= static_cast<char>(1 << slot % 8);
    append_slot(graph, slots_[slot], sample);
  }
}

void Sampler::prefetch(const LiveGraph& graph, std::span<const Slot> slots) {
  wanted_.clear();
  for (const Slot& slot : slots) {
    if (slot.node) wanted_.push_back(*slot.node);
  }
  graph.prefetch(wanted_);
}

// Returns how many edges the node has in the window.
int64_t Sampler::find_runs(const LiveGraph& graph, NodeId node) {
  runs_.clear();
  int64_t edges = 0;
  for (int role = 0; role < shape_.schema.roles(); ++role) {
    const EdgeList& list = graph.edges(node, role);
    const int64_t end = list.count_until(moment_);
    const int64_t first = list.count_until(window_start(graph, moment_, shape_.window), end);
    if (first < end) runs_.push_back({&list, role, first, end});
    edges += end - first;
  }
  return edges;
}

Sampler::Slot Sampler::slot_across(const Run& run, int64_t edge) const {
  const int role = GraphSchema::opposite(run.role);
  return {.filled = true,
          .type = shape_.schema.type_in(role),
          .node = run.list->other_end(edge),
          .role = role,
          .time = run.list->time(edge),
          .values = run.list->values(edge)};
}

void Sampler::draw_neighbours(const LiveGraph& graph, int parent, int first_slot, int count) {
  const std::optional<NodeId> node = slots_[parent].node;
  if (!node) return;
  const int64_t edges = find_runs(graph, *node);
  const auto slots = std::span(slots_).subspan(first_slot, std::min<int64_t>(count, edges));
  if (slots.empty()) return;
  if (shape_.draw == Draw::Newest) return draw_newest(slots);
  const std::array<int64_t, 3> occasion{moment_, first_slot, edges};
  draw_evenly(checksum(std::as_bytes(std::span(occasion))), edges, slots);
}

// Edges at equal steps from a random start: no edge twice, and each with the same chance.
void Sampler::draw_evenly(uint64_t random, int64_t edges, std::span<Slot> slots) const {
  const auto start = static_cast<int64_t>(random % edges);
  auto run = runs_.begin();
  int64_t passed = 0;  // The edges of the runs before this one.
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    const int64_t edge = (i * edges + start) / std::ssize(slots);
    for (; edge - passed >= run->end - run->first; ++run) passed += run->end - run->first;
    slots[i] = slot_across(*run, run->first + edge - passed);
  }
}

void Sampler::draw_newest(std::span<Slot> slots) {
  for (Slot& slot : slots) {
    const auto run = std::ranges::max_element(
        runs_, {}, [](const Run& each) { return each.list->time(each.end - 1); });
    slot = slot_across(*run, --run->end);
    if (run->first == run->end) runs_.erase(run);
  }
}

void Sampler::append_slot(const LiveGraph& graph, const Slot& slot, std::string& sample) const {
  append_number(slot.role ? 1 + *slot.role : 0, sample);
  if (slot.role) {
    append_number((moment_ - slot.time) / kSecond, sample);
    sample.append(reinterpret_cast<const char*>(slot.values.data()), slot.values.size());
  }
  for (int role = 0; role < shape_.schema.roles(); ++role) {
    if (shape_.schema.type_in(role) != slot.type) continue;
    if (!slot.node) {
      sample.append(shape_.count_windows.size(), 0);
      continue;
    }
    const EdgeList& list = graph.edges(*slot.node, role);
    const int64_t end = list.count_until(moment_);
    int64_t first = end;
    for (const Time window : shape_.count_windows) {
      first = list.count_until(window_start(graph, moment_, window), first);
      append_number(end - first, sample);
    }
  }
}

}  // namespace tael::graph
