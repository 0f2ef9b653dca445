#include "jobs/keyed_history.h"

#include <algorithm>
#include <bit>

#include "base/float_mode.h"
#include "base/hash.h"
#include "base/progress.h"
#include "decision/engine/steps.h"
#include "decision/features/key_history.h"
#include "jobs/ordered_work.h"

namespace tael::history {

using decision::Value;

namespace {

using decision::KeyHistory;

// The body of an id's record.
struct IdBody {
  uint64_t inputs = 0;  // Their checksum.
  int64_t line = 0;
};

// How the values of one row and one group begin. Each is a number, and a text follows a number
// that stands for one.
struct ValuesHead {
  uint32_t index = 0;
  uint32_t group = 0;
};

void list_slots(const decision::InputField& field, std::vector<int32_t>& slots) {
  if (field.is_array()) return;
  slots.push_back(field.slot);
  if (field.type != decision::Type::Object) return;
  for (const decision::InputField& member : field.parts) list_slots(member, slots);
}

bool derives_from(const decision::FeatureSet& features, int32_t slot) {
  return std::ranges::any_of(features.derived, [&](const decision::Derived& derived) {
    return std::ranges::binary_search(derived.expression.slots(), slot);
  });
}

void settle_lookups(const decision::Decision& decision, decision::RedisLookups& no_redis,
                    decision::Frame& frame) {
  if (decision.features.lookups.empty()) return;
  fetch_lookups(decision, {}, no_redis, kNever, frame);
  derive(decision.features.derived, decision::Stage::Lookups, frame);
}

}  // namespace

bool KeyedHistory::can_compute(const decision::FeatureSet& features, bool has_outcomes,
                               bool writes_tensors) {
  const auto needs_deciding = [&](const decision::Series& series) {
    return series.outcome_slot && !has_outcomes;
  };
  const auto is_needed = [&](const decision::Subgraph& subgraph) {
    const auto listed =
        std::ranges::find(features.listed, subgraph.slot, &decision::FeatureSet::Feature::slot);
    return writes_tensors || derives_from(features, subgraph.slot) ||
           derives_from(features, *listed->complete_slot);
  };
  return std::ranges::none_of(features.series, needs_deciding) &&
         std::ranges::none_of(features.subgraphs, is_needed);
}

KeyedHistory::KeyedHistory(const decision::Decision& decision, const Options& options)
    : decision_(decision),
      options_(options),
      spool_(options.memory_bytes * 15 / 16),
      seldom_read_(options.memory_bytes / 16) {
  const decision::FeatureSet& features = decision.features;
  const auto is_read = [&](const decision::Window& window) {
    return window.sequence && derives_from(features, window.slot);
  };
  groups_ = group_windows(features,
                          options.writes_tensors || std::ranges::any_of(features.windows, is_read));
  for (const decision::EventType& event_type : features.event_types) {
    std::vector<int32_t>& slots = input_slots_.emplace_back();
    for (const decision::InputField* field : event_type.outermost()) list_slots(*field, slots);
  }
  keeps_inputs_ = !features.derived.empty() || !features.lookups.empty();
  const size_t piece_bytes = std::clamp<int64_t>(options.memory_bytes / 4096, 64, 64 << 10);
  for (size_t i = 0; i < first_id_partition() + kPartitions; ++i)
    partitions_.emplace_back(spool_, piece_bytes);
}

KeyedHistory::Intake::Intake(KeyedHistory& history)
    : history_(history), partitions_(history.partitions_.size()) {}

void KeyedHistory::Intake::add(const decision::PastEvent& event, std::string_view id, int64_t line,
                               decision::Frame& frame) {
  const bool goes_by_time = history_.options_.order == decision::HistoryOrder::Time;
  const RecordHead head{
      .row = place_,
      .time = frame.time,
      .known = goes_by_time ? std::max(frame.time, event.arrived.value_or(INT64_MIN)) : 0,
      .is_wanted = event.is_wanted};
  inputs_.clear();
  for (const int32_t slot : history_.input_slots_[event.event_type])
    inputs_.put_value(frame.values[slot]);

  if (event.is_wanted) {
    rows_.put(place_.index);
    rows_.put_text(id);
    if (history_.keeps_inputs_) {
      rows_.put(frame.time);
      rows_.put_text(inputs_.bytes());
    }
    settle_lookups(history_.decision_, no_redis_, frame);
  }
  for (size_t i = 0; i < history_.groups_.size(); ++i) add_to_group(i, event, frame, head);
  if (event.has_own_id) {
    for (const std::optional<Tensor>& array : frame.tensors) {
      if (array) inputs_.put_text(array->buffer().text());
    }
    const Fingerprint key = Fingerprint{static_cast<uint64_t>(event.event_type)}.then(id);
    ids_.put(RecordHead{key, head.row, head.time, head.known, sizeof(IdBody)});
    ids_.put(IdBody{checksum(inputs_.bytes()), line});
    staged_.put(key.high);
    send(history_.first_id_partition() + key.low % kPartitions);
  }
  constexpr size_t kMostStaged = 96;
  if (addresses_.size() >= kMostStaged) distribute();
  ++place_.index;
}

void KeyedHistory::Intake::add_to_group(size_t index, const decision::PastEvent& event,
                                        const decision::Frame& frame, const RecordHead& head) {
  const WindowGroup& group = history_.groups_[index];
  if (group.keys[event.event_type] == nullptr) return;
  Fingerprint key;
  for (const decision::Expression& part : *group.keys[event.event_type]) {
    const Value value = part.evaluate(frame.values);
    if (!value.is_present()) return;
    key = key.then(as_identifier(value, room_));
  }

  const auto digest = [](std::string_view text) { return static_cast<int64_t>(checksum(text)); };
  body_.clear();
  texts_.clear();
  bool adds = false;
  for (const decision::Series* series : group.kept) {
    std::optional<decision::Series::Kept> kept;
    if (series->event_type == event.event_type && series->outcome_slot)
      kept = series->keep(series->with_outcome(frame.values, event.outcome), digest);
    else if (series->event_type == event.event_type)
      kept = series->keep(frame.values, digest);
    adds |= kept.has_value();
    body_.put(kept ? kept->number : double{NAN});
    if (series->keeps_texts()) texts_.push_back(kept ? std::move(kept->text) : "");
  }
  if (!adds && !event.is_wanted) return;
  for (size_t i = 0; group.words > group.kept.size() && i < group.members.size(); ++i) {
    const decision::Window& window = *group.members[i].window;
    if (!window.is_fixed())
      body_.put(event.is_wanted ? window.start(frame).value_or(KeyHistory::kNoStart) : 0);
    if (!window.sought) continue;
    const Value sought = event.is_wanted ? window.sought->evaluate(frame.values) : Value();
    body_.put(sought.is_present() ? as_distinct(sought, digest) : double{NAN});
  }
  for (const std::string& text : texts_) body_.put_text(text);
  staged_.put(RecordHead{key, head.row, head.time, head.known,
                         static_cast<uint32_t>(body_.bytes().size()), head.is_wanted});
  staged_.put_bytes(body_.bytes());
  send(index * kPartitions + key.low % kPartitions);
}

void KeyedHistory::Intake::distribute() {
  for (const auto& [partition, end] : addresses_) partitions_[partition].prefetch();
  for (size_t start = 0; const auto& [partition, end] : addresses_) {
    partitions_[partition].put_bytes(staged_.bytes().substr(start, end - start));
    start = end;
  }
  addresses_.clear();
  staged_.clear();
}

void KeyedHistory::Intake::deliver() {
  distribute();
  for (size_t i = 0; i < partitions_.size(); ++i) {
    history_.partitions_[i].add(partitions_[i].bytes());
    partitions_[i].clear();
  }
  history_.rows_.emplace_back(history_.spool_, 1).add(rows_.bytes());
  history_.ids_.emplace_back(history_.seldom_read_, 1).add(ids_.bytes());
  history_.block_sizes_.push_back(place_.index);
  rows_.clear();
  ids_.clear();
}

// Few ids come twice, so the partitions have had only a hash of each. This gives them the whole
// records of those whose hash is not alone.
void KeyedHistory::sift_ids(ThreadPool& pool) {
  std::vector<std::vector<uint64_t>> twice(kPartitions);
  pool.for_each(kPartitions, [&](int64_t partition, int /*thread*/) {
    std::string hashes;
    partitions_[first_id_partition() + partition].take(hashes);
    twice[partition] = repeated_hashes(hashes);
  });
  const bool has_any = !std::ranges::all_of(twice, &std::vector<uint64_t>::empty);
  std::string bytes;
  for (; !ids_.empty(); ids_.pop_front()) {
    if (has_any) ids_.front().take(bytes);
    constexpr size_t kRecordBytes = sizeof(RecordHead) + sizeof(IdBody);
    for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(kRecordBytes)) {
      const auto [low, high] = RecordReader(rest).take<RecordHead>().key;
      if (std::ranges::binary_search(twice[low % kPartitions], high))
        partitions_[first_id_partition() + low % kPartitions].add(rest.substr(0, kRecordBytes));
    }
  }
}

// As a store does, it takes an id for a new one once `keep_ids` has passed.
void KeyedHistory::find_repeats(FunctionRef<std::string(uint32_t, int64_t)> place) {
  struct Found {
    std::string bytes;
    RecordsByKey records;
    std::vector<Repeat> repeats;
    std::pair<RowPlace, int64_t> conflict{{UINT32_MAX}, 0};  // The first, with its line.
  };
  ThreadPool pool(options_.threads);
  sift_ids(pool);
  std::vector<Found> by_thread(pool.size());
  pool.for_each(kPartitions, [&](int64_t partition, int thread) {
    Found& found = by_thread[thread];
    partitions_[first_id_partition() + partition].take(found.bytes);
    found.records.for_each_key(found.bytes, [&](std::span<RecordsByKey::Record> records) {
      const RecordsByKey::Record* first = records.data();
      for (const RecordsByKey::Record& record : records.subspan(1)) {
        const auto body = RecordReader(record.body).take<IdBody>();
        if (std::abs(record.head.time - first->head.time) >= decision_.service.keep_ids)
          first = &record;
        else if (body.inputs == RecordReader(first->body).take<IdBody>().inputs)
          found.repeats.push_back({record.head.row, first->head.row, first->head.time});
        else
          found.conflict = std::min(found.conflict, {record.head.row, body.line});
      }
    });
  });
  const auto [row, line] = std::ranges::min_element(by_thread, {}, &Found::conflict)->conflict;
  if (row.block != UINT32_MAX) {
    fail(ErrorCode::InvalidArgument, "{}: {}", place(row.block, line),
         decision::id_conflict().message);
  }
  for (const Found& found : by_thread)
    repeats_.insert(repeats_.end(), found.repeats.begin(), found.repeats.end());
  std::ranges::sort(repeats_, {}, &Repeat::row);
}

const KeyedHistory::Repeat* KeyedHistory::repeat_at(RowPlace row) const {
  const auto found = std::ranges::lower_bound(repeats_, row, {}, &Repeat::row);
  return found != repeats_.end() && found->row == row ? &*found : nullptr;
}

// The second pass.
class KeyedHistory::PartitionWorker {
 public:
  explicit PartitionWorker(KeyedHistory& history)
      : history_(history), by_block_(history.rows_.size()) {}

  void compute(size_t partition) {
    const StandardFloatMode float_mode;
    group_ = partition / kPartitions;
    history_.partitions_[partition].take(bytes_);
    by_key_.for_each_key(bytes_, [&](std::span<RecordsByKey::Record> records) {
      if (std::ranges::none_of(records, [](const auto& each) { return each.head.is_wanted != 0; }))
        return;
      list_rows(records);
      compute_windows(records);
      write_values(records);
    });
    for (size_t block = 0; block < by_block_.size(); ++block) {
      history_.values_[block].add(by_block_[block].bytes());
      by_block_[block].clear();
    }
  }

 private:
  const WindowGroup& group() const { return history_.groups_[group_]; }

  void list_rows(std::span<RecordsByKey::Record> records) {
    rows_.clear();
    std::unordered_map<uint64_t, const char*> bodies;  // By row, once one is a repeat.
    for (auto& [head, body] : records) {
      KeyHistory::Row& row = rows_.emplace_back(head.time, head.row.number(), head.is_wanted != 0);
      const Repeat* repeat = history_.repeats_.empty() ? nullptr : history_.repeat_at(head.row);
      if (repeat == nullptr) continue;
      if (bodies.empty()) {
        for (const auto& each : records) bodies[each.head.row.number()] = each.body;
      }
      row = {repeat->time, repeat->first.number(), row.is_request, true};
      if (const auto first = bodies.find(row.id); first != bodies.end()) body = first->second;
    }
  }

  template <class Word>
  static void read_column(std::span<const RecordsByKey::Record> records, size_t word,
                          std::vector<Word>& column) {
    column.resize(records.size());
    for (size_t i = 0; i < records.size(); ++i)
      column[i] = RecordReader(records[i].body + word * sizeof(Word)).take<Word>();
  }

  // A text becomes its place among `texts_`.
  void read_texts(std::span<const RecordsByKey::Record> records, size_t kept) {
    const auto earlier =
        std::ranges::count_if(std::span(group().kept).first(kept), &decision::Series::keeps_texts);
    for (size_t i = 0; i < records.size(); ++i) {
      if (std::isnan(values_[i])) continue;
      RecordReader reader(records[i].body + group().words * sizeof(double));
      for (int64_t left = earlier; left > 0; --left) reader.take_text();
      values_[i] = static_cast<double>(texts_.size());
      texts_.emplace_back(reader.take_text());
    }
  }

  void compute_windows(std::span<const RecordsByKey::Record> records) {
    texts_.clear();
    results_.resize(records.size() * group().members.size());
    std::span<double> results = results_;
    for (size_t kept = SIZE_MAX; const WindowGroup::Member& member : group().members) {
      if (std::exchange(kept, member.kept) != member.kept) {
        read_column(records, kept, values_);
        if (member.gives_text) read_texts(records, kept);
        key_.start(rows_, values_, texts_);
      }
      if (member.start) read_column(records, *member.start, starts_);
      if (member.sought) read_column(records, *member.sought, sought_);
      key_.compute(*member.window, member.series->kind, starts_, sought_, results);
      results = results.subspan(records.size());
    }
  }

  void write_values(std::span<const RecordsByKey::Record> records) {
    for (size_t i = 0; i < records.size(); ++i) {
      const RecordHead& head = records[i].head;
      if (head.is_wanted == 0) continue;
      RecordWriter& values = by_block_[head.row.block];
      values.put(ValuesHead{head.row.index, group_});
      for (size_t at = i; const WindowGroup::Member& member : group().members) {
        const double result = results_[std::exchange(at, at + records.size())];
        values.put(result);
        if (member.gives_text && !std::isnan(result))
          values.put_text(texts_[static_cast<size_t>(result)]);
      }
    }
  }

  KeyedHistory& history_;
  uint32_t group_ = 0;
  std::string bytes_;
  RecordsByKey by_key_;
  std::vector<RecordWriter> by_block_;

  KeyHistory key_;  // These are for one key.
  std::vector<KeyHistory::Row> rows_;
  std::vector<double> values_;
  std::vector<int64_t> starts_;
  std::vector<double> sought_;
  std::vector<std::string> texts_;
  std::vector<double> results_;  // By window, and then by row.
};

void KeyedHistory::compute(FunctionRef<std::string(uint32_t, int64_t)> place) {
  find_repeats(place);
  const int64_t share = options_.memory_bytes / 4 / std::max<int64_t>(std::ssize(rows_), 1);
  for (size_t i = 0; i < rows_.size(); ++i)
    values_.emplace_back(spool_, std::clamp<int64_t>(share, 512, 64 << 10));
  ThreadPool pool(options_.threads);
  std::deque<PartitionWorker> workers;
  for (int i = 0; i < pool.size(); ++i) workers.emplace_back(*this);
  const auto count = static_cast<int64_t>(first_id_partition());
  int64_t rows = 0;
  for (const uint32_t size : block_sizes_) rows += size;
  pool.for_each(count, [&](int64_t partition, int thread) {
    report_progress({"computing", rows * partition / count,
                     static_cast<double>(partition) / static_cast<double>(count)});
    workers[thread].compute(partition);
  });
}

// The third pass.
class KeyedHistory::BlockWriter final : public OrderedWorker {
 public:
  BlockWriter(KeyedHistory& history, std::span<const int64_t> since, FeatureWriter& writer,
              uint32_t& next_block)
      : history_(history),
        features_(history.decision_.features),
        since_(since),
        writer_(writer),
        next_block_(next_block),
        part_(writer.make_part()) {
    frame_.reset(features_.requests().value_count, 0);
    for (const decision::Window& window : features_.windows) {
      const auto listed =
          std::ranges::find(features_.listed, window.slot, &decision::FeatureSet::Feature::slot);
      if (derives_from(features_, *listed->complete_slot))
        asked_if_complete_.emplace_back(&window, *listed->complete_slot);
    }
  }

  bool take() override {
    block_ = next_block_++;
    if (block_ >= history_.rows_.size()) return false;
    report_progress({"writing", 0, block_ / static_cast<double>(history_.rows_.size())});
    return true;
  }

  void work() override {
    const StandardFloatMode float_mode;
    history_.rows_[block_].take(rows_);
    history_.values_[block_].take(values_);
    index_values();
    for (RecordReader reader(rows_.data()); reader.place() < rows_.data() + rows_.size();) {
      const auto index = reader.take<uint32_t>();
      const std::string_view id = reader.take_text();
      prefetch_values(index);
      if (history_.keeps_inputs_) read_inputs(index, reader);
      for (size_t group = 0; group < history_.groups_.size(); ++group)
        read_windows(history_.groups_[group], found_[index * history_.groups_.size() + group]);
      if (history_.keeps_inputs_) derive_from_windows();
      writer_.add(id, frame_.values, part_);
    }
  }

  void deliver() override { writer_.write(part_); }

 private:
  void index_values() {
    const std::vector<WindowGroup>& groups = history_.groups_;
    found_.assign(history_.block_sizes_[block_] * groups.size(), nullptr);
    for (RecordReader reader(values_.data()); reader.place() < values_.data() + values_.size();) {
      const auto [index, group] = reader.take<ValuesHead>();
      found_[index * groups.size() + group] = reader.place();
      for (const WindowGroup::Member& member : groups[group].members) {
        const auto number = reader.take<double>();
        if (member.gives_text && !std::isnan(number)) reader.take_text();
      }
    }
  }

  // They lie in the order of their keys, so the processor cannot guess which come next.
  // GCC sees no effect in prefetching, and would drop a call.
  [[gnu::always_inline]] void prefetch_values(uint32_t index) const {
    constexpr size_t kRowsAhead = 4;
    const size_t groups = history_.groups_.size();
    const size_t first = (index + kRowsAhead) * groups;
    for (size_t at = first; at < std::min(first + groups, found_.size()); ++at) {
      if (found_[at] == nullptr) continue;
      __builtin_prefetch(found_[at]);
      __builtin_prefetch(found_[at] + history_.groups_[at - first].members.size() * sizeof(double) -
                         1);
    }
  }

  void read_inputs(uint32_t index, RecordReader& reader) {
    frame_.store.clear();
    frame_.time = reader.take<int64_t>();
    if (const Repeat* repeat = history_.repeat_at({block_, index})) frame_.time = repeat->time;
    RecordReader inputs(reader.take_text());
    for (const int32_t slot : history_.input_slots_[0])
      frame_.values[slot] = inputs.take_value(frame_.store);
    derive(features_.derived, decision::Stage::Inputs, frame_);
    settle_lookups(history_.decision_, no_redis_, frame_);
  }

  // A row with no key has no values.
  void read_windows(const WindowGroup& group, const char* values) {
    for (RecordReader reader(values); const WindowGroup::Member& member : group.members) {
      const decision::Window& window = *member.window;
      const double number = values != nullptr ? reader.take<double>() : double{NAN};
      Value& value = frame_.values[window.slot];
      if (std::isnan(number))
        value = KeyHistory::is_impossible(number) ? Value::unavailable() : Value();
      else if (member.gives_text)
        value = value_in_text(reader.take_text(), window.type);
      else if (window.type == decision::Type::Bool)
        value = Value::of_bool(number != 0);
      else
        value = Value::of_number(number);
    }
  }

  void derive_from_windows() {
    for (const auto& [window, slot] : asked_if_complete_) {
      std::string key;
      const int64_t since = since_[features_.series[window->series].event_type];
      frame_.values[slot] =
          Value::of_bool(!append_key(window->key, frame_, key) || window->start(frame_) >= since);
    }
    derive(features_.derived, decision::Stage::Windows, frame_);
  }

  KeyedHistory& history_;
  const decision::FeatureSet& features_;
  const std::span<const int64_t> since_;
  FeatureWriter& writer_;
  uint32_t& next_block_;
  std::vector<std::pair<const decision::Window*, int32_t>> asked_if_complete_;

  uint32_t block_ = 0;
  std::string rows_;
  std::string values_;
  std::vector<const char*> found_;  // By row, and then by group: where its values are.
  decision::RedisLookups no_redis_{nullptr};
  decision::Frame frame_;
  FeatureWriter::Part part_;
};

void KeyedHistory::write(std::span<const int64_t> since, FeatureWriter& writer) {
  uint32_t next_block = 0;
  std::deque<BlockWriter> workers;
  run_in_order(options_.threads, [&](int /*index*/) -> OrderedWorker& {
    return workers.emplace_back(*this, since, writer, next_block);
  });
}

}  // namespace tael::history
