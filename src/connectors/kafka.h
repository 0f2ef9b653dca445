#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace tael {

struct KafkaOptions {
  std::string brokers;  // "HOST:PORT,HOST:PORT". Empty if Kafka is not used.
  // librdkafka's own, such as those of TLS and SASL. They may hold passwords.
  std::map<std::string, std::string> properties;
  // Hears what an operator should know, on any thread.
  std::function<void(const std::string& message)> warn = [](const std::string&) {};
};

// Reads a file of lines such as "security.protocol=SASL_SSL", as Kafka's own tools take it.
std::map<std::string, std::string> read_kafka_properties(const std::string& path);

struct KafkaMessage {
  std::string topic;
  std::string key;
  std::string value;
  std::vector<std::pair<std::string, std::string>> headers;  // Of one that is sent.

  int32_t partition = 0;  // These are of one that was received.
  int64_t offset = 0;
  int64_t timestamp = 0;
};

// One thread at a time.
class KafkaProducer {
 public:
  virtual ~KafkaProducer() = default;

  // Returns once all the replicas of each message's partition have it. If it throws Unavailable,
  // some may have arrived.
  virtual void send(std::span<const KafkaMessage> messages) = 0;
};

// A member of a consumer group. It commits nothing by itself. One thread at a time.
class KafkaConsumer {
 public:
  virtual ~KafkaConsumer() = default;

  // Waits this long for the first, and takes the others that are there already.
  virtual std::vector<KafkaMessage> poll(size_t most, Duration patience) = 0;
  // Tells the group to go on after these. Throws Unavailable, as when their partitions have gone to
  // another member.
  virtual void commit(std::span<const KafkaMessage> messages) = 0;
};

class Kafka {
 public:
  static constexpr std::string_view kModuleName = "kafka";

  virtual ~Kafka() = default;

  // Neither waits for a broker. Each throws InvalidArgument for a property that it cannot take.
  virtual std::unique_ptr<KafkaProducer> make_producer(const KafkaOptions& options) const = 0;
  virtual std::unique_ptr<KafkaConsumer> make_consumer(
      const KafkaOptions& options, const std::string& group,
      std::span<const std::string> topics) const = 0;
};

// Throws InvalidArgument unless Kafka allows a topic this name.
void check_topic_name(std::string_view topic);

}  // namespace tael
