#include "jobs/history_records.h"

#include <algorithm>
#include <bit>
#include <map>

#define XXH_INLINE_ALL  // Keys are so short that a call would take as long as their hash.
#include <xxhash.h>

namespace tael::history {

using decision::Type;
using decision::Value;

void RecordWriter::put_value(const Value& value) {
  put(value.is_present());
  if (!value.is_present()) return;
  put(value.type());
  if (value.type() == Type::String) return put_text(value.string());
  if (value.type() == Type::Number) return put(value.number());
  if (!is_nested(value.type())) return put(value.micros());
  put(value.parts().size());
  for (const Value& part : value.parts()) put_value(part);
}

Value RecordReader::take_value(decision::ValueStore& store) {
  if (!take<bool>()) return {};
  const auto type = take<Type>();
  switch (type) {
    case Type::Bool: return Value::of_bool(take<int64_t>() != 0);
    case Type::Number: return Value::of_number(take<double>());
    case Type::String: return Value::of_string(take_text());
    case Type::Timestamp: return Value::of_timestamp(take<int64_t>());
    case Type::Duration: return Value::of_duration(take<int64_t>());
    default: break;
  }
  std::vector<Value>& parts = store.add_parts();
  parts.resize(take<size_t>());
  for (Value& part : parts) part = take_value(store);
  return type == Type::List ? Value::of_list(parts) : Value::of_object(parts);
}

Fingerprint Fingerprint::then(std::string_view text) const {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(text.data(), text.size(), low);
  return {hash.low64, hash.high64 + 3 * high};
}

void RecordsByKey::for_each_key(std::string_view records,
                                FunctionRef<void(std::span<Record>)> visit) {
  starts_.clear();
  for (RecordReader reader(records); reader.place() < records.data() + records.size();) {
    starts_.push_back(reader.place());
    reader.skip(reader.take<RecordHead>().body_bytes);
  }
  const auto key_at = [&](size_t i) { return RecordReader(starts_[i]).take<Fingerprint>(); };
  table_.assign(std::bit_ceil(2 * starts_.size()), 0);
  next_.assign(starts_.size(), 0);
  last_.resize(starts_.size());
  firsts_.clear();
  for (uint32_t i = 0; i < starts_.size(); ++i) {
    const Fingerprint key = key_at(i);
    const size_t mask = table_.size() - 1;
    size_t slot = key.high & mask;
    while (table_[slot] != 0 && key_at(table_[slot] - 1) != key) slot = (slot + 1) & mask;
    if (table_[slot] == 0) {
      table_[slot] = i + 1;
      firsts_.push_back(last_[i] = i);
    } else {
      next_[std::exchange(last_[table_[slot] - 1], i)] = i;
    }
  }

  const auto known = [](const Record& record) { return record.head.known; };
  for (uint32_t i : firsts_) {
    of_key_.clear();
    do {
      RecordReader reader(starts_[i]);
      of_key_.push_back({reader.take<RecordHead>(), reader.place()});
    } while ((i = next_[i]) != 0);
    if (!std::ranges::is_sorted(of_key_, {}, known)) std::ranges::stable_sort(of_key_, {}, known);
    visit(of_key_);
  }
}

std::vector<uint64_t> repeated_hashes(std::string_view hashes) {
  // Zero marks a free place, so a hash of zero passes for a repeat, which does no harm.
  std::vector<uint64_t> table(std::bit_ceil(3 * hashes.size() / sizeof(uint64_t)));
  const size_t mask = table.size() - 1;
  std::vector<uint64_t> repeated;
  for (RecordReader reader(hashes); reader.place() < hashes.data() + hashes.size();) {
    const auto hash = reader.take<uint64_t>();
    size_t slot = hash & mask;
    while (table[slot] != 0 && table[slot] != hash) slot = (slot + 1) & mask;
    if (std::exchange(table[slot], hash) == hash) repeated.push_back(hash);
  }
  std::ranges::sort(repeated);
  return repeated;
}

std::vector<WindowGroup> group_windows(const decision::FeatureSet& features, bool has_sequences) {
  std::map<std::vector<std::string>, WindowGroup> by_key;
  for (const decision::Window& window : features.windows) {
    if (window.sequence && !has_sequences) continue;
    std::vector<std::string> key;
    for (const decision::Expression& part : window.key) key.push_back(part.definition());
    WindowGroup& group = by_key[key];
    const decision::Series& series = features.series[window.series];
    group.keys.resize(features.event_types.size());
    group.keys[series.event_type] = &series.key;
    group.keys[0] = &window.key;
    const auto is_alike = [&](const decision::Series* other) { return other->keeps_as(series); };
    const size_t kept = std::ranges::find_if(group.kept, is_alike) - group.kept.begin();
    if (kept == group.kept.size()) group.kept.push_back(&series);
    group.members.push_back({&window, &series, kept, {}, {}, series.keeps_texts()});
  }
  std::vector<WindowGroup> groups;
  for (auto& [key, group] : by_key) {
    std::ranges::stable_sort(group.members, {}, &WindowGroup::Member::kept);
    group.words = group.kept.size();
    for (WindowGroup::Member& member : group.members) {
      if (!member.window->is_fixed()) member.start = group.words++;
      if (member.window->sought) member.sought = group.words++;
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace tael::history
