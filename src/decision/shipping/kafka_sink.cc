// Ships a log to a topic, with a message of JSON for each entry.

#include "base/hex.h"
#include "base/module.h"
#include "decision/crypto/base64.h"
#include "decision/rules/value.h"
#include "decision/shipping/sink.h"
#include "json/writer.h"

namespace tael::decision {
namespace {

class KafkaSink final : public Sink {
 public:
  KafkaSink(const KafkaOptions& kafka, std::string topic, std::string log)
      : producer_(load_module<Kafka>().make_producer(kafka)),
        topic_(std::move(topic)),
        log_(std::move(log)) {}

  Pace pace() const override { return {.gathers_for = std::chrono::seconds(1)}; }

  // The key keeps one log's entries in one partition, and so in order.
  void ship(std::span<const ShippedEntry> entries) override {
    std::vector<KafkaMessage> messages;
    for (const ShippedEntry& each : entries) messages.push_back({topic_, log_, as_json(each)});
    producer_->send(messages);
  }

 private:
  std::string as_json(const ShippedEntry& shipped) const {
    const Entry& entry = shipped.entry;
    std::string text;
    JsonWriter json(text);
    json.begin_object().member("log", log_).member("seq", entry.sequence);
    json.member("hash", to_hex(entry.hash)).member("kind", kind_name(entry.kind));
    json.member("recorded", format_timestamp(entry.recorded));
    if (entry.kind != EntryKind::Note) json.member("time", format_timestamp(entry.time));
    if (entry.is_erased) json.member("erased", true);
    const auto add_text = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) json.member(name, value);
    };
    const auto add_json = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) json.key(name).raw(value);
    };
    add_text("decision", entry.decision);
    add_text("version", entry.version);
    add_text("tenant", entry.tenant);
    add_text("repeat_key", to_hex(shipped.repeat_key));
    add_text("id", shipped.id);
    add_text("outcome", shipped.outcome);
    add_json("scores", shipped.scores);
    add_json("reasons", shipped.reasons);
    add_json("record", shipped.record);
    if (shipped.record.empty() && !entry.is_erased) json.member("sealed", to_base64(entry.body));
    json.end_object();
    return text;
  }

  const std::unique_ptr<KafkaProducer> producer_;
  const std::string topic_;
  const std::string log_;
};

}  // namespace

std::unique_ptr<Sink> open_kafka_sink(const KafkaOptions& kafka, std::string topic,
                                      std::string log) {
  return std::make_unique<KafkaSink>(kafka, std::move(topic), std::move(log));
}

}  // namespace tael::decision
