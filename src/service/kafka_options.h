#pragma once

#include <map>
#include <string>

#include "connectors/kafka.h"

namespace tael::service {

// What a server takes from Kafka, and where it answers.
struct KafkaIntakeOptions {
  std::map<std::string, std::string> requests;  // Decisions' names, by topic.
  std::map<std::string, std::string> events;    // Events' names, by topic.
  std::string answers;                          // Empty if they are only recorded.
  std::string dead_letters = "tael-dead-letters";
  std::string group = "tael";
  std::string tenant = "default";

  bool is_used() const { return !requests.empty() || !events.empty(); }
};

}  // namespace tael::service
