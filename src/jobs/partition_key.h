#pragma once

#include <map>
#include <string>

namespace tael {

// How a history may be split among machines so that every part has all the events that its windows
// count.
struct PartitionKey {
  // The input that every window goes by, for the requests (under "") and for each kind of event
  // that a window counts. Empty if the decision has no windows, so that any split will do.
  std::map<std::string, std::string> columns;
  std::string time;  // The requests' input that has their times, if they have one.
};

// Throws InvalidArgument, naming the features, if there is no such split.
PartitionKey find_partition_key(const std::string& folder);

}  // namespace tael
