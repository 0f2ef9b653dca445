#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/clock.h"
#include "connectors/kafka.h"
#include "decision/log/state_folder.h"

// A decision is answered once it is in its replica's own log. Shipping copies that log onwards, to
// PostgreSQL, to Kafka or to Parquet files, and takes no part in any answer: a Shipper (shipper.h)
// reads what has been committed, on a thread of its own, and hands it to a Sink. So a sink that is
// down only falls behind, and the log itself is its queue.

namespace tael::decision {

struct SinkOptions {
  std::string target;  // postgresql://..., kafka:TOPIC or parquet:FOLDER.
  KafkaOptions kafka;
  std::optional<int64_t> retention;  // The server's, which a fleet's log goes on applying.
  bool is_server = false;            // Otherwise `retention` says nothing.
};

// An entry with the members that an analyst would query. If the log is encrypted, those that could
// name a person are left out, and remain in the entry's sealed body.
struct ShippedEntry {
  ShippedEntry(Entry its_entry, const StateFolder& folder);

  Entry entry;
  std::string repeat_key;
  std::string id;
  std::string outcome;
  std::string scores;  // These three are JSON. Each is empty where there is none.
  std::string reasons;
  std::string record;
};

// "decision", "event" and so on.
std::string_view kind_name(EntryKind kind);

// One thread at a time. Once a call has thrown, it is not used again.
class Sink {
 public:
  struct Pace {
    size_t most_entries = 2000;
    Duration gathers_for = std::chrono::milliseconds(200);  // Unless it has that many sooner.
    // Whether the sink itself knows how far it has got. If not, the state folder must, after each
    // batch.
    bool knows_position = false;
  };

  virtual ~Sink() = default;

  virtual Pace pace() const { return {}; }
  // The last entry that it has, given what the state folder last noted. It is asked now and then
  // while there is nothing to ship, too.
  virtual int64_t position(int64_t noted) { return noted; }
  // Takes the entries after the position. Returns once they are durable there.
  virtual void ship(std::span<const ShippedEntry> entries) = 0;
  // Applies retention, as of a time that can be trusted.
  virtual void expire(int64_t /*now*/) {}
};

// Throws InvalidArgument for a target that is none. The result names it without any password.
std::string sink_address(const SinkOptions& options);

// `log` is the folder's id. The folder must outlive the sink.
std::unique_ptr<Sink> open_sink(const SinkOptions& options, const StateFolder& folder,
                                const std::string& log);

// Each is defined in the file of its name.
std::unique_ptr<Sink> open_postgres_sink(const SinkOptions& options, const StateFolder& folder,
                                         const std::string& log);
std::unique_ptr<Sink> open_kafka_sink(const KafkaOptions& kafka, std::string topic,
                                      std::string log);
std::unique_ptr<Sink> open_parquet_sink(std::string folder, std::string log);

}  // namespace tael::decision
