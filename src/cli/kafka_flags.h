#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "service/kafka_options.h"

namespace tael::cli {

// How a command reaches Kafka and, for a server, which topics it takes.
class KafkaFlags {
 public:
  Options connection_options();
  Options topic_options();

  // Its warnings go to standard error.
  KafkaOptions connection() const;
  service::KafkaIntakeOptions topics() const;

 private:
  std::string brokers_;
  std::string properties_file_;
  std::vector<std::string> requests_;
  std::vector<std::string> events_;
  service::KafkaIntakeOptions topics_;
};

}  // namespace tael::cli
