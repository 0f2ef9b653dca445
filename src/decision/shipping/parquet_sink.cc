// Ships a log to a folder of Parquet files, with a file for each batch.

#include <filesystem>

#include "base/hex.h"
#include "decision/crypto/base64.h"
#include "decision/shipping/sink.h"
#include "table/table_writer.h"

namespace tael::decision {
namespace {

class ParquetSink final : public Sink {
 public:
  ParquetSink(std::string folder, std::string log)
      : folder_(std::move(folder)), log_(std::move(log)) {
    // The files hold customers' data, as a state folder does.
    if (std::filesystem::create_directories(folder_))
      std::filesystem::permissions(folder_, std::filesystem::perms::others_all,
                                   std::filesystem::perm_options::remove);
  }

  Pace pace() const override {
    return {.most_entries = 50'000, .gathers_for = std::chrono::minutes(1)};
  }

  // A file is named after its first entry. If a crash comes before the position is noted, the next
  // batch begins with the same entry, and so replaces it.
  void ship(std::span<const ShippedEntry> entries) override {
    constexpr auto kTime = TableColumn::Meaning::Timestamp;
    const Entry& first = entries.front().entry;
    TableWriter file(fmt::format("{}/{}-{:012}-{}.parquet", folder_, log_, first.sequence,
                                 to_hex(first.hash.substr(0, 4))),
                     {{"seq", DType::I64},
                      {"recorded", DType::I64, kTime},
                      {"time", DType::I64, kTime},
                      {"log"},
                      {"hash"},
                      {"kind"},
                      {"decision"},
                      {"version"},
                      {"tenant"},
                      {"repeat_key"},
                      {"id"},
                      {"outcome"},
                      {"scores"},
                      {"reasons"},
                      {"record"},
                      {"sealed"}});
    TableWriter::Part part = file.make_part();
    for (const ShippedEntry& each : entries) add_row(each, part.columns);
    file.write(part);
    file.commit();
    sync_folder(folder_);
  }

 private:
  void add_row(const ShippedEntry& shipped, std::vector<ColumnBuilder>& columns) const {
    const Entry& entry = shipped.entry;
    const bool is_sealed = shipped.record.empty() && !entry.is_erased;
    auto column = columns.begin();
    for (const int64_t number : {entry.sequence, entry.recorded, entry.time})
      column++->append_number(number);
    const auto add_texts = [&](std::initializer_list<std::string_view> texts) {
      for (const std::string_view text : texts)
        text.empty() ? column++->append_null() : column++->append_text(text);
    };
    add_texts({log_, to_hex(entry.hash), kind_name(entry.kind), entry.decision, entry.version,
               entry.tenant, to_hex(shipped.repeat_key), shipped.id, shipped.outcome,
               shipped.scores, shipped.reasons, shipped.record,
               is_sealed ? to_base64(entry.body) : ""});
  }

  const std::string folder_;
  const std::string log_;
};

}  // namespace

std::unique_ptr<Sink> open_parquet_sink(std::string folder, std::string log) {
  return std::make_unique<ParquetSink>(std::move(folder), std::move(log));
}

}  // namespace tael::decision
