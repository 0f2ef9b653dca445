#include "decision/features/frame.h"

#include <algorithm>
#include <memory>

namespace tael::decision {
namespace {

constexpr std::string_view kFlawNames[] = {
    "", "absent", "stale", "unreachable", "invalid", "incomplete", "skipped", "lost", "unasked"};

}  // namespace

std::string_view flaw_name(Flaw flaw) { return kFlawNames[static_cast<size_t>(flaw)]; }

std::optional<Flaw> parse_flaw(std::string_view name) {
  const auto* found = std::ranges::find(kFlawNames, name);
  if (found == std::end(kFlawNames)) return std::nullopt;
  return static_cast<Flaw>(found - kFlawNames);
}

void Frame::reset(size_t value_count, size_t tensor_count) {
  // These build each item in its place. A copy of one that was just built would wait for its parts.
  values.resize(value_count);
  origins.resize(value_count);
  for (Value& value : values) std::construct_at(&value);
  for (Origin& origin : origins) std::construct_at(&origin);
  tensors.assign(tensor_count, std::nullopt);
  store.clear();
}

void Frame::refer_to(const Frame& other) {
  values = other.values;
  origins = other.origins;
  tensors = other.tensors;
  time = other.time;
  store.clear();
}

}  // namespace tael::decision
