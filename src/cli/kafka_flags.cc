#include "cli/kafka_flags.h"

#include <cstdio>
#include <set>

#include "base/error.h"

namespace tael::cli {

Options KafkaFlags::connection_options() {
  return {{"--kafka", &brokers_, "BROKERS", "Kafka, as HOST:PORT,HOST:PORT"},
          {"--kafka-config", &properties_file_, "FILE",
           "librdkafka's properties, such as those of TLS and SASL, as NAME=VALUE on each line"}};
}

Options KafkaFlags::topic_options() {
  return {
      {"--kafka-requests", &requests_, "TOPIC=DECISION",
       "Decide this topic's requests; may be repeated"},
      {"--kafka-events", &events_, "TOPIC=EVENT", "Add this topic's events; may be repeated"},
      {"--kafka-answers", &topics_.answers, "TOPIC",
       "Where the answers go (default: only to the log)"},
      {"--kafka-dead-letters", &topics_.dead_letters, "TOPIC",
       "Where bad messages go (default: tael-dead-letters)"},
      {"--kafka-group", &topics_.group, "NAME", "The consumer group (default: tael)"},
      {"--kafka-tenant", &topics_.tenant, "NAME", "Whose messages they are (default: default)"}};
}

KafkaOptions KafkaFlags::connection() const {
  KafkaOptions kafka{brokers_};
  if (!properties_file_.empty()) kafka.properties = read_kafka_properties(properties_file_);
  if (kafka.brokers.empty() && kafka.properties.contains("bootstrap.servers"))
    kafka.brokers = kafka.properties.at("bootstrap.servers");
  kafka.warn = [](const std::string& message) { fmt::print(stderr, "tael: {}\n", message); };
  return kafka;
}

service::KafkaIntakeOptions KafkaFlags::topics() const {
  service::KafkaIntakeOptions intake = topics_;
  // A topic that was both read and written would feed itself for ever.
  std::set<std::string> taken;
  const auto take = [&](const std::string& topic) {
    check_topic_name(topic);
    if (!taken.insert(topic).second)
      fail(ErrorCode::InvalidArgument, "the topic '{}' is named twice", topic);
    return topic;
  };
  const auto read = [&](const std::vector<std::string>& given,
                        std::map<std::string, std::string>& names) {
    for (const std::string& pair : given) {
      const size_t sign = pair.find('=');
      if (sign == pair.npos || sign + 1 == pair.size())
        fail(ErrorCode::InvalidArgument, "say what the topic '{0}' holds, as {0}=NAME",
             pair.substr(0, sign));
      names[take(pair.substr(0, sign))] = pair.substr(sign + 1);
    }
  };
  read(requests_, intake.requests);
  read(events_, intake.events);
  take(intake.dead_letters);
  if (!intake.answers.empty()) take(intake.answers);
  if (!intake.answers.empty() && intake.requests.empty())
    fail(ErrorCode::InvalidArgument, "--kafka-answers needs --kafka-requests");
  if (intake.is_used() && connection().brokers.empty())
    fail(ErrorCode::InvalidArgument, "name the brokers of those topics with --kafka");
  return intake;
}

}  // namespace tael::cli
