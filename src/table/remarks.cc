#include "table/remarks.h"

#include <fmt/core.h>

namespace tael {

void Remarks::add(Kind kind, int32_t column, int64_t line, FunctionRef<std::string()> describe) {
  Tally& tally = tallies_[{kind, column}];
  if (tally.count == 0) tally = {0, line, describe()};
  ++tally.count;
}

void Remarks::merge(const Remarks& other) {
  for (const auto& [topic, theirs] : other.tallies_) {
    Tally& ours = tallies_[topic];
    const int64_t count = ours.count + theirs.count;
    if (ours.count == 0 || theirs.first_line < ours.first_line) ours = theirs;
    ours.count = count;
  }
}

std::vector<std::string> Remarks::sentences(std::string_view unit) const {
  std::vector<std::string> sentences;
  sentences.reserve(tallies_.size());
  for (const auto& [topic, tally] : tallies_) {
    const std::string more = tally.count > 1 ? fmt::format(" and {} more", tally.count - 1) : "";
    sentences.push_back(fmt::format("{} {}{}: {}", unit, tally.first_line, more, tally.text));
  }
  return sentences;
}

}  // namespace tael
