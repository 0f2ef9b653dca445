// Kafka, through librdkafka.

#include "connectors/kafka.h"

#include <array>

#include <librdkafka/rdkafka.h>
#include <syslog.h>

#include "base/error.h"
#include "base/module.h"

namespace tael {
namespace {

using Properties = std::map<std::string, std::string>;
using PartitionList = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                      decltype(&rd_kafka_topic_partition_list_destroy)>;

PartitionList make_partition_list() {
  return {rd_kafka_topic_partition_list_new(0), rd_kafka_topic_partition_list_destroy};
}

void require_success(rd_kafka_resp_err_t error, std::string_view what) {
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
    fail(ErrorCode::Unavailable, "Kafka did not take {}: {}", what, rd_kafka_err2str(error));
}

// What a producer and a consumer share.
class KafkaClient {
 public:
  // The user's properties outweigh the `usual` ones. Without the `needed` ones, messages are lost.
  KafkaClient(rd_kafka_type_t type, const KafkaOptions& options, Properties usual,
              const Properties& needed)
      : warn(options.warn) {
    usual.insert({{"client.id", "tael"}, {"log_level", std::to_string(LOG_WARNING)}});
    for (const auto& [name, value] : options.properties) usual[name] = value;
    for (const auto& [name, value] : needed) {
      if (options.properties.contains(name) && options.properties.at(name) != value)
        fail(ErrorCode::InvalidArgument, "Kafka's '{}' must be {}: leave it out", name, value);
      usual[name] = value;
    }
    usual["bootstrap.servers"] = options.brokers;

    std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> settings(
        rd_kafka_conf_new(), rd_kafka_conf_destroy);
    std::array<char, 512> problem{};
    const auto require = [&](bool holds) {
      if (!holds) fail(ErrorCode::InvalidArgument, "Kafka's settings: {}", problem.data());
    };
    for (const auto& [name, value] : usual) {
      require(rd_kafka_conf_set(settings.get(), name.c_str(), value.c_str(), problem.data(),
                                problem.size()) == RD_KAFKA_CONF_OK);
    }
    rd_kafka_conf_set_opaque(settings.get(), this);
    rd_kafka_conf_set_log_cb(settings.get(), on_log);
    if (type == RD_KAFKA_PRODUCER) rd_kafka_conf_set_dr_msg_cb(settings.get(), on_delivery);
    handle_.reset(rd_kafka_new(type, settings.get(), problem.data(), problem.size()));
    require(handle_ != nullptr);
    static_cast<void>(settings.release());  // The handle has taken it.
  }

  rd_kafka_t* handle() const { return handle_.get(); }

  const std::function<void(const std::string&)> warn;
  rd_kafka_resp_err_t delivery_error = RD_KAFKA_RESP_ERR_NO_ERROR;

 private:
  static void on_log(const rd_kafka_t* handle, int /*level*/, const char* topic,
                     const char* message) {
    // One file of properties serves both kinds of client, and each would name those of the other.
    if (std::string_view(topic) == "CONFWARN") return;
    static_cast<KafkaClient*>(rd_kafka_opaque(handle))->warn(fmt::format("Kafka: {}", message));
  }
  static void on_delivery(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* self) {
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
      static_cast<KafkaClient*>(self)->delivery_error = message->err;
  }

  std::unique_ptr<rd_kafka_t, decltype(&rd_kafka_destroy)> handle_{nullptr, rd_kafka_destroy};
};

class RdProducer final : public KafkaProducer {
 public:
  explicit RdProducer(const KafkaOptions& options)
      : client_(RD_KAFKA_PRODUCER, options,
                {{"compression.type", "lz4"},
                 {"message.max.bytes", "8000000"},  // A record may be larger than the usual limit.
                 {"message.timeout.ms", "15000"},
                 // As Kafka's own clients do, so that a key has one partition whoever sends it.
                 {"partitioner", "murmur2_random"}},
                {{"enable.idempotence", "true"}}) {}

  void send(std::span<const KafkaMessage> messages) override {
    client_.delivery_error = RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (size_t i = 0; i < messages.size() && error == RD_KAFKA_RESP_ERR_NO_ERROR; ++i)
      error = enqueue(messages[i]);
    rd_kafka_flush(client_.handle(), -1);  // Each message fails by itself in the end.
    require_success(error, "a message");
    require_success(client_.delivery_error, "a message");
  }

 private:
  rd_kafka_resp_err_t enqueue(const KafkaMessage& message) {
    rd_kafka_headers_t* headers = rd_kafka_headers_new(message.headers.size());
    for (const auto& [name, value] : message.headers)
      rd_kafka_header_add(headers, name.c_str(), -1, value.c_str(), std::ssize(value));
    const rd_kafka_resp_err_t error = rd_kafka_producev(
        client_.handle(), RD_KAFKA_V_TOPIC(message.topic.c_str()),
        RD_KAFKA_V_KEY(message.key.empty() ? nullptr : message.key.data(), message.key.size()),
        RD_KAFKA_V_VALUE(const_cast<char*>(message.value.data()), message.value.size()),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) rd_kafka_headers_destroy(headers);
    return error;
  }

  KafkaClient client_;
};

class RdConsumer final : public KafkaConsumer {
 public:
  RdConsumer(const KafkaOptions& options, const std::string& group,
             std::span<const std::string> topics)
      : client_(RD_KAFKA_CONSUMER, options,
                {{"auto.offset.reset", "earliest"}, {"session.timeout.ms", "10000"}},
                {{"group.id", group}, {"enable.auto.commit", "false"}}) {
    rd_kafka_poll_set_consumer(client_.handle());
    const PartitionList wanted = make_partition_list();
    for (const std::string& topic : topics)
      rd_kafka_topic_partition_list_add(wanted.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
    require_success(rd_kafka_subscribe(client_.handle(), wanted.get()), "the subscription");
  }
  ~RdConsumer() override { rd_kafka_consumer_close(client_.handle()); }

  std::vector<KafkaMessage> poll(size_t most, Duration patience) override {
    std::vector<KafkaMessage> messages;
    auto wait = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(patience).count());
    for (; messages.size() < most; wait = 0) {
      const std::unique_ptr<rd_kafka_message_t, decltype(&rd_kafka_message_destroy)> found(
          rd_kafka_consumer_poll(client_.handle(), wait), rd_kafka_message_destroy);
      if (found == nullptr) break;
      if (found->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        client_.warn(fmt::format("Kafka: {}", rd_kafka_message_errstr(found.get())));
        continue;
      }
      const auto text = [](const void* bytes, size_t size) {
        return bytes != nullptr ? std::string(static_cast<const char*>(bytes), size) : "";
      };
      messages.push_back({.topic = rd_kafka_topic_name(found->rkt),
                          .key = text(found->key, found->key_len),
                          .value = text(found->payload, found->len),
                          .partition = found->partition,
                          .offset = found->offset,
                          .timestamp = rd_kafka_message_timestamp(found.get(), nullptr)});
    }
    return messages;
  }

  void commit(std::span<const KafkaMessage> messages) override {
    std::map<std::pair<std::string, int32_t>, int64_t> next;
    for (const KafkaMessage& message : messages)
      next[{message.topic, message.partition}] = message.offset + 1;
    const PartitionList offsets = make_partition_list();
    for (const auto& [place, offset] : next)
      rd_kafka_topic_partition_list_add(offsets.get(), place.first.c_str(), place.second)->offset =
          offset;
    require_success(rd_kafka_commit(client_.handle(), offsets.get(), 0), "the offsets");
  }

 private:
  KafkaClient client_;
};

class RdKafka final : public Kafka {
 public:
  std::unique_ptr<KafkaProducer> make_producer(const KafkaOptions& options) const override {
    return std::make_unique<RdProducer>(options);
  }
  std::unique_ptr<KafkaConsumer> make_consumer(const KafkaOptions& options,
                                               const std::string& group,
                                               std::span<const std::string> topics) const override {
    return std::make_unique<RdConsumer>(options, group, topics);
  }
};

}  // namespace
}  // namespace tael

TAEL_EXPORT_MODULE(tael::Kafka, tael::RdKafka)
