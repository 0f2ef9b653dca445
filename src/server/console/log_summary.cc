#include "server/console/log_summary.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "decision/features/wall_clock.h"
#include "decision/log/follow_up.h"
#include "decision/rules/calendar.h"

namespace tael::server::console {
namespace {

using decision::Entry;
using decision::EntryKind;
using decision::LogRecord;
using decision::SequenceRange;

constexpr int kProbes = 4;

// A digest's bits are random already, so each probe takes two bytes of it.
size_t probe_of(std::string_view digest, int probe) {
  return (static_cast<uint64_t>(decision::unpack(digest)) >> (16 * probe)) & 0xffff;
}

}  // namespace

bool LogSummary::Scope::is_within(const decision::LogFilter& filter) const {
  return decision == filter.decision && (filter.tenant.empty() || tenant == filter.tenant) &&
         version.starts_with(filter.version);
}

void LogSummary::Customers::add(std::string_view digest) {
  for (int probe = 0; probe < kProbes; ++probe) bits_.set(probe_of(digest, probe));
}

bool LogSummary::Customers::may_have(std::string_view digest) const {
  for (int probe = 0; probe < kProbes; ++probe) {
    if (!bits_[probe_of(digest, probe)]) return false;
  }
  return true;
}

int64_t LogSummary::stretch_at(int64_t time) {
  const int64_t age = decision::wall_time() - time;
  return age > 15 * decision::kMicrosPerDay  ? decision::kMicrosPerDay
         : age > 2 * decision::kMicrosPerDay ? decision::kMicrosPerHour
                                             : kSlotMicros;
}

// Adds some entries to a block's summary.
class LogSummary::BlockReader {
 public:
  BlockReader(LogSummary& summary, Block& block) : summary_(summary), block_(block) {
    for (const Count& count : block.counts) counts_[{count.tag, count.slot}] = count;
  }

  void add(const LogRecord& record) {
    const Entry& entry = record.entry;
    block_.last_recorded = std::max(block_.last_recorded, entry.recorded);
    if (entry.is_erased) return;
    const JsonValue& body = document_.parse(record.json);
    if (entry.kind == EntryKind::Note) return add_note(entry, body);
    enter(entry);
    if (entry.kind == EntryKind::Review) {
      const decision::Review review = decision::Review::in(body);
      count(Topic::Move, review.was, review.outcome).count += 1;
      block_.reviewed.push_back(case_number(entry));
    } else if (entry.kind == EntryKind::Outcome) {
      const auto outcome = decision::LaterOutcome::in(body);
      count(Topic::Label, outcome.is_bad ? "bad" : "good").count += 1;
      if (outcome.replaces) count(Topic::Label, *outcome.replaces ? "bad" : "good").count -= 1;
    } else {
      add_answer(record, body);
    }
  }

  // Returns the erased entries that it heard of, each with the note that says so.
  std::vector<std::pair<int64_t, int64_t>> finish() && {
    block_.counts.clear();
    for (const auto& [key, each] : counts_) block_.counts.push_back(each);
    block_.counts.shrink_to_fit();
    return std::move(erased_);
  }

 private:
  using Key = std::pair<const Tag*, int32_t>;
  struct KeyHash {
    size_t operator()(const Key& key) const {
      return std::hash<const Tag*>()(key.first) * 31 + static_cast<size_t>(key.second);
    }
  };

  void add_note(const Entry& entry, const JsonValue& note) {
    if (note.require("note", "a note").text() != "erasure") return;
    for (const JsonValue& erased : note.require("entries", "a note"))
      erased_.emplace_back(erased.as_integer("an entry"), entry.sequence);
  }

  void enter(const Entry& entry) {
    if (scope_ == nullptr || scope_->kind != entry.kind || scope_->version != entry.version ||
        scope_->tenant != entry.tenant || scope_->decision != entry.decision) {
      auto& [scope, tags] =
          *summary_.scopes_.try_emplace({entry.kind, entry.decision, entry.tenant, entry.version})
               .first;
      scope_ = &scope;
      tags_ = &tags;
    }
    const int64_t into_stretch =
        (entry.time - decision::kEarliestTimestamp) % stretch_at(entry.time);
    slot_ = static_cast<int32_t>((entry.time - into_stretch) / kSlotMicros);
    block_.first_time = std::min(block_.first_time, entry.time);
    block_.last_time = std::max(block_.last_time, entry.time);
  }

  Count& count(Topic topic, std::string_view name, std::string_view other = {}) {
    TextMap<Tag>& tags = tags_->by_topic[static_cast<size_t>(topic)];
    key_.assign(name).append(1, '\0').append(other);
    auto tag = tags.find(key_);
    if (tag == tags.end())
      tag = tags.emplace(key_, Tag{scope_, topic, std::string(name), std::string(other)}).first;
    return counts_.try_emplace({&tag->second, slot_}, Count{&tag->second, slot_}).first->second;
  }

  void add_values(Topic topic, const JsonValue& answer) {
    const auto add_value = [&](std::string_view name, std::string_view of, const JsonValue* json) {
      const double value = json != nullptr ? json->to_number<double>().value_or(NAN) : NAN;
      if (!std::isfinite(value)) return;
      Count& values = count(topic, name, of);
      values.count += 1;
      values.total += value;
    };
    for (const JsonValue& model : answer.require("scores", "the record"))
      add_value(model.key(), "score", model.find("score"));
    if (const JsonValue* outputs = answer.find("outputs")) {
      for (const JsonValue& output : *outputs) add_value(output.key(), "output", &output);
    }
  }

  void add_answer(const LogRecord& record, const JsonValue& body) {
    const Entry& entry = record.entry;
    const std::string_view outcome = body.require("outcome", "the record").text();
    count(Topic::Outcome, outcome).count += 1;
    for (const JsonValue& rule : body.require("rules", "the record"))
      count(Topic::Rule, rule.text()).count += 1;
    for (const JsonValue& reason : body.require("reasons", "the record"))
      count(Topic::Reason, reason.require("code", "a reason").text()).count += 1;
    if (const JsonValue* fallback = body.find("fallback"))
      count(Topic::Fallback, fallback->require("cause", "the fallback").text()).count += 1;
    add_values(Topic::Value, body);
    if (entry.kind == EntryKind::Shadow) return add_live_answer(entry, outcome);
    if (!entry.customer.empty()) block_.customers.add(entry.customer);
    if (decision::is_referral(outcome))
      block_.referrals.push_back({scope_, entry.sequence, entry.time, case_number(entry)});
    if (has_shadows_)
      answers_[case_number(entry)].assign(record.json.substr(0, entry.answer_size)) += '}';
  }

  // A shadow's record comes soon after the answer that it follows, so that is nearly always at
  // hand.
  void add_live_answer(const Entry& shadow, std::string_view outcome) {
    has_shadows_ = true;
    const auto pair_with = [&](std::string_view answer) {
      const JsonValue& live = live_document_.parse(answer);
      count(Topic::Move, live.require("outcome", "the record").text(), outcome).count += 1;
      add_values(Topic::LiveValue, live);
    };
    if (const auto near = answers_.find(case_number(shadow)); near != answers_.end())
      return pair_with(near->second);
    summary_.reader_.for_each_of_case(shadow, {EntryKind::Decision},
                                      [&](const LogRecord& live) { pair_with(live.json); });
  }

  LogSummary& summary_;
  Block& block_;
  JsonDocument document_;
  JsonDocument live_document_;
  std::unordered_map<Key, Count, KeyHash> counts_;
  bool has_shadows_ = false;
  std::unordered_map<uint64_t, std::string> answers_;  // By case, once there are shadows.
  std::vector<std::pair<int64_t, int64_t>> erased_;

  const Scope* scope_ = nullptr;  // These are of the entry in hand.
  ScopeTags* tags_ = nullptr;
  int32_t slot_ = 0;
  std::string key_;
};

const LogSummary::Block& LogSummary::refresh(size_t source, int64_t number, SequenceRange extent) {
  const SequenceRange wanted{std::max(number * kEntriesInBlock, extent.first),
                             std::min((number + 1) * kEntriesInBlock - 1, extent.last)};
  std::map<int64_t, Block>& blocks = blocks_[source];
  // It goes round again only if an erasure that it read of was in this block itself.
  while (true) {
    const auto known = blocks.find(number);
    const bool begins_right = known != blocks.end() && known->second.read.first == wanted.first;
    if (begins_right && known->second.read.last >= wanted.last) return known->second;
    // A copy, so that a failed reading leaves nothing counted.
    Block block =
        begins_right ? known->second : Block{{wanted.first, wanted.first - 1}, extent.last};
    decision::LogRanges within(blocks_.size());
    within[source] = {std::exchange(block.read.last, wanted.last) + 1, wanted.last};
    BlockReader block_reader(*this, block);
    reader_.scan({.kinds = {EntryKind::Decision, EntryKind::Shadow, EntryKind::Note,
                            EntryKind::Review, EntryKind::Outcome}},
                 {.within = within}, [&](const LogRecord& record) {
                   block_reader.add(record);
                   return true;
                 });
    const auto erased = std::move(block_reader).finish();
    blocks[number] = std::move(block);
    for (const auto& [sequence, note] : erased) {
      const auto stale = blocks.find(sequence / kEntriesInBlock);
      if (stale != blocks.end() && stale->second.log_ended_at < note) blocks.erase(stale);
    }
  }
}

double LogSummary::catch_up(TimePoint stop_by, int64_t recorded_since) {
  const decision::LogRanges extents = reader_.extents();
  int64_t done = 0;
  int64_t left = 0;
  for (size_t source = 0; source < extents.size(); ++source) {
    const int64_t first = extents[source].first / kEntriesInBlock;
    blocks_[source].erase(blocks_[source].begin(), blocks_[source].lower_bound(first));
    for (int64_t number = extents[source].last / kEntriesInBlock; number >= first; --number) {
      if (done > 0 && Clock::now() > stop_by) {
        left += number - first + 1;
        break;
      }
      ++done;
      const int64_t recorded = refresh(source, number, extents[source]).last_recorded;
      // A block of nothing but events does not say when it was written.
      if (recorded != INT64_MIN && recorded < recorded_since) break;
    }
  }
  return left == 0 ? 1 : static_cast<double>(done) / static_cast<double>(done + left);
}

void LogSummary::for_each(FunctionRef<void(size_t source, const Block&)> visit) const {
  for (size_t source = 0; source < blocks_.size(); ++source) {
    for (const auto& [number, block] : blocks_[source]) visit(source, block);
  }
}

const LogSummary::Block* LogSummary::covering(size_t source, SequenceRange batch, bool may_read) {
  const int64_t number = batch.first / kEntriesInBlock;
  const auto known = blocks_[source].find(number);
  if (known != blocks_[source].end() && known->second.read.last >= batch.last)
    return &known->second;
  return may_read ? &refresh(source, number, reader_.extents()[source]) : nullptr;
}

}  // namespace tael::server::console
