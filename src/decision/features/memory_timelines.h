#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/strings.h"
#include "decision/features/timeline.h"

namespace tael::decision {

// Timelines that last as long as this does. One thread at a time.
class MemoryTimelines final : public TimelineSource {
 public:
  MemoryTimelines();
  ~MemoryTimelines() override;

  // The reference lasts as long as this does.
  Timeline& at(const std::string& key);
  void add(const std::string& key, Event event);
  std::vector<std::string> keys() const;

  std::optional<std::string> page(std::string_view key, int64_t number) override;
  int64_t count_values(std::string_view key, TimeSpan span,
                       std::span<const double> except) override;
  bool has_value(std::string_view key, TimeSpan span, double value,
                 std::span<const Position> except) override;

 private:
  class ValueIndex;
  struct Held {
    Timeline timeline;
    std::map<int64_t, std::string> pages;
    std::shared_ptr<ValueIndex> values;
  };

  Held& held(const std::string& key);

  TextMap<Held> held_;
};

}  // namespace tael::decision
