#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "engine/device.h"
#include "service/kafka_options.h"

namespace tael::decision {
struct StoreOptions;
}

namespace tael::service {

struct DecisionOptions {
  std::vector<std::string> folders;
  // Without these, the server has no decisions and no state folder.
  std::shared_ptr<const decision::StoreOptions> stores;
  Device device;
  int threads = 1;
  int64_t max_queued = 4096;  // For each tenant.
  int64_t max_batch = 256;    // The decisions that share one run of a large model.

  std::vector<std::string> shadows;  // Folders, as is the canary.
  std::string canary;
  double canary_share = 0;

  std::optional<Duration> poll_interval;  // A folder that changes goes live.
  std::optional<int64_t> retention;       // Of records, in microseconds.

  std::vector<std::string> sinks;  // Where the log is shipped.
  KafkaOptions kafka;
  KafkaIntakeOptions intake;
};

}  // namespace tael::service
