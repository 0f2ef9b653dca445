#pragma once

#include <array>
#include <bitset>
#include <map>
#include <string>
#include <vector>

#include "base/strings.h"
#include "decision/log/reader.h"

// Records may be encrypted, so no database can count or search them, and reading a million takes
// seconds. The console therefore reads each block of the log once, and keeps a summary of it: how
// often each outcome, rule and reason came up in each stretch of time, roughly which customers it
// has, and its referrals. Charts add summaries up, and a search passes over the blocks whose
// summaries show that they have nothing for it. Summaries are made when they are first needed, the
// newest first, and are only in memory.

namespace tael::server::console {

// One thread at a time.
class LogSummary {
 public:
  static constexpr int64_t kEntriesInBlock = 16 * decision::LogScan::kBatch;
  static constexpr int64_t kSlotMicros = int64_t{600} * 1'000'000;

  // What a tag counts, and so what its two names are.
  enum class Topic : uint8_t {
    Outcome,
    Rule,
    Reason,
    Fallback,   // By cause.
    Value,      // A model's score or an output, with its total.
    LiveValue,  // For a shadow: the same of the live answers to its requests.
    Move,       // For a shadow or a review: the live outcome, and its own.
    Label,      // "good" or "bad".
  };
  static constexpr size_t kTopics = 8;

  struct Scope {
    decision::EntryKind kind;
    std::string decision;
    std::string tenant;
    std::string version;

    auto operator<=>(const Scope&) const = default;
    // By its decision, tenant and version.
    bool is_within(const decision::LogFilter& filter) const;
  };

  struct Tag {
    const Scope* scope;
    Topic topic;
    std::string name;
    std::string other;
  };

  struct Count {
    const Tag* tag;
    int32_t slot = 0;  // Times kSlotMicros, it is the start of its stretch of the requests' times.
    int32_t count = 0;
    double total = 0;

    int64_t time() const { return slot * kSlotMicros; }
  };

  struct Referral {
    const Scope* scope;
    int64_t sequence = 0;
    int64_t time = 0;
    uint64_t case_number = 0;
  };

  // A Bloom filter of digests. For a block full of customers, it is wrong once in 400 times.
  class Customers {
   public:
    void add(std::string_view digest);
    bool may_have(std::string_view digest) const;

   private:
    std::bitset<1 << 16> bits_;
  };

  struct Block {
    decision::SequenceRange read;
    int64_t log_ended_at = 0;  // When it was first read. A later erasure has it read again.
    int64_t last_recorded = INT64_MIN;
    int64_t first_time = INT64_MAX;  // Of its requests.
    int64_t last_time = INT64_MIN;
    Customers customers;
    std::vector<Count> counts;
    std::vector<Referral> referrals;
    std::vector<uint64_t> reviewed;  // Case numbers.
  };

  // The reader must outlive it.
  explicit LogSummary(decision::LogReader& reader)
      : reader_(reader), blocks_(reader.source_count()) {}

  // How wide the stretches are in which requests of this time are now counted: up to a day.
  static int64_t stretch_at(int64_t time);

  // Reads what it lacks, back to what was recorded at that time, until the time is up. Returns the
  // share of that work which is done.
  double catch_up(TimePoint stop_by, int64_t recorded_since = INT64_MIN);
  void for_each(FunctionRef<void(size_t source, const Block&)> visit) const;
  // The summary of the block that holds a batch. Null if it lacks that, and may not read it.
  const Block* covering(size_t source, decision::SequenceRange batch, bool may_read);

 private:
  class BlockReader;
  struct ScopeTags {
    std::array<TextMap<Tag>, kTopics> by_topic;
  };

  const Block& refresh(size_t source, int64_t number, decision::SequenceRange extent);

  decision::LogReader& reader_;
  std::map<Scope, ScopeTags> scopes_;
  std::vector<std::map<int64_t, Block>> blocks_;  // By source, and by number.
};

}  // namespace tael::server::console
