#include "decision/shipping/sink.h"

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/module.h"
#include "decision/log/fleet_log.h"
#include "decision/log/reader.h"
#include "json/copy.h"

namespace tael::decision {
namespace {

constexpr std::string_view kKafkaPrefix = "kafka:";
constexpr std::string_view kParquetPrefix = "parquet:";

}  // namespace

ShippedEntry::ShippedEntry(Entry its_entry, const StateFolder& folder)
    : entry(std::move(its_entry)) {
  if (entry.is_erased) return;
  std::string text = open_body(folder, entry);
  repeat_key = repeat_key_of(folder.vault(), entry, text);
  thread_local JsonDocument document;
  const JsonValue& json = document.parse(text);
  if (const JsonValue* member = json.find("outcome")) outcome = member->text();
  if (const JsonValue* member = json.find("scores")) {
    JsonWriter writer(scores);
    copy_json(*member, writer);
  }
  if (const JsonValue* member = json.find("reasons")) {
    JsonWriter writer(reasons);
    writer.begin_array();
    for (const JsonValue& reason : *member) writer.value(reason.require("code", "a reason").text());
    writer.end_array();
  }
  if (folder.vault().has_key() && entry.kind != EntryKind::Note) return;
  if (const JsonValue* member = json.find("id")) id = member->text();
  record = std::move(text);
}

std::string_view kind_name(EntryKind kind) {
  constexpr std::array kNames = {"decision", "shadow", "note", "event", "review", "outcome"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string sink_address(const SinkOptions& options) {
  const std::string& target = options.target;
  if (is_postgres_url(target)) return load_module<Postgres>().address(target);
  if (target.starts_with(kKafkaPrefix)) {
    check_topic_name(target.substr(kKafkaPrefix.size()));
    if (options.kafka.brokers.empty())
      fail(ErrorCode::InvalidArgument, "shipping to {} needs --kafka BROKERS", target);
    return target;
  }
  if (!target.starts_with(kParquetPrefix) || target == kParquetPrefix) {
    fail(ErrorCode::InvalidArgument,
         "a log is shipped to postgresql://HOST/DATABASE, to kafka:TOPIC or to parquet:FOLDER");
  }
  const std::filesystem::path folder =
      std::filesystem::absolute(target.substr(kParquetPrefix.size()));
  return std::string(kParquetPrefix) + (folder / "").lexically_normal().string();
}

std::unique_ptr<Sink> open_sink(const SinkOptions& options, const StateFolder& folder,
                                const std::string& log) {
  const std::string& target = options.target;
  if (target.starts_with(kKafkaPrefix))
    return open_kafka_sink(options.kafka, target.substr(kKafkaPrefix.size()), log);
  if (target.starts_with(kParquetPrefix))
    return open_parquet_sink(target.substr(kParquetPrefix.size()), log);
  return open_postgres_sink(options, folder, log);
}

}  // namespace tael::decision
