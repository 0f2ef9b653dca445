#include "decision/features/frame.h"

#include <algorithm>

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
  values.assign(value_count, Value());
  origins.assign(value_count, Origin());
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
