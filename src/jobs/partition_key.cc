#include "jobs/partition_key.h"

#include <algorithm>

#include "api/backends.h"
#include "decision/folder/decision.h"

namespace tael {
namespace {

// The input that this part of a key is, with no formula around it. Null for any other.
const decision::InputField* bare_input(const decision::Expression& part,
                                       const decision::EventType& event_type) {
  const bool is_plain =
      part.type() == decision::Type::String || part.type() == decision::Type::Number;
  return is_plain ? event_type.find(trim(part.source())) : nullptr;
}

// Whether the window goes by the request's input in `key`, and its events by their own there. An
// event type that has none yet is given one.
bool goes_by(const decision::Window& window, const decision::FeatureSet& features,
             PartitionKey& key) {
  const decision::Series& series = features.series[window.series];
  const decision::EventType& event_type = features.event_types[series.event_type];
  for (size_t i = 0; i < std::min(window.key.size(), series.key.size()); ++i) {
    const decision::InputField* asked = bare_input(window.key[i], features.requests());
    const decision::InputField* stored = bare_input(series.key[i], event_type);
    if (asked == nullptr || stored == nullptr || asked->name != key.columns[""]) continue;
    const std::string name = series.event_type == 0 ? "" : event_type.name;
    if (key.columns.try_emplace(name, stored->name).first->second == stored->name) return true;
  }
  return false;
}

}  // namespace

PartitionKey find_partition_key(const std::string& folder) {
  const auto loaded = decision::load_decision(folder, {make_backend({})});
  const decision::FeatureSet& features = loaded->features;
  if (!features.subgraphs.empty()) {
    fail(
        ErrorCode::InvalidArgument,
        "a subgraph reaches from one key to others, so this history cannot be split by key; run it "
        "in one process");
  }
  if (features.windows.empty()) return {};
  const std::vector<decision::InputField>& inputs = features.requests().fields;
  const auto time = std::ranges::find_if(inputs, [&](const decision::InputField& input) {
    return !input.is_array() && input.slot == features.requests().time_slot;
  });
  std::vector<std::string> fewest_left_out;
  for (const decision::InputField& input : inputs) {
    PartitionKey key{{{"", input.name}}, time == inputs.end() ? "" : time->name};
    std::vector<std::string> left_out;
    for (const decision::Window& window : features.windows) {
      if (!goes_by(window, features, key)) left_out.push_back(window.name);
    }
    if (left_out.empty()) return key;
    if (fewest_left_out.empty() || left_out.size() < fewest_left_out.size())
      fewest_left_out = left_out;
  }
  fail(ErrorCode::InvalidArgument,
       "no one input is in the key of every window, so this history cannot be split by key; run it "
       "in "
       "one process, or move {} to a folder of their own",
       list_in_quotes(fewest_left_out));
}

}  // namespace tael
