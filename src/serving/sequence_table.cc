#include "serving/sequence_table.h"

namespace tael::serving {

void SequenceTable::expire(TimePoint now) {
  while (!sequences_.empty() && now - sequences_.front().last_use > idle_limit_)
    end(sequences_.front().key);
}

TickHistory* SequenceTable::find(const Key& key, TimePoint now) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  const Sequences::iterator sequence = found->second;
  if (first_unprepared_ == sequence) ++first_unprepared_;
  sequences_.splice(sequences_.end(), sequences_, sequence);
  if (first_unprepared_ == sequences_.end()) first_unprepared_ = sequence;
  sequence->last_use = now;
  return &sequence->history;
}

TickHistory& SequenceTable::start(const Key& key, TimePoint now) {
  if (!by_key_.contains(key)) {
    if (std::ssize(by_key_) >= most_sequences_) {
      fail(ErrorCode::Unavailable,
           "the model has room for {} open sequences: end one, or wait until one is idle",
           most_sequences_);
    }
    by_key_.emplace(key, sequences_.insert(sequences_.end(), {key, TickHistory(engine_), now}));
  }
  TickHistory& history = *find(key, now);
  history.reset(engine_);
  return history;
}

void SequenceTable::end(const Key& key) {
  const Sequences::iterator sequence = by_key_.extract(key).mapped();
  if (first_unprepared_ == sequence) ++first_unprepared_;
  sequences_.erase(sequence);
}

TickHistory* SequenceTable::next_unprepared() {
  while (first_unprepared_ != sequences_.end() && first_unprepared_->history.is_prepared())
    ++first_unprepared_;
  return first_unprepared_ == sequences_.end() ? nullptr : &(first_unprepared_++)->history;
}

}  // namespace tael::serving
