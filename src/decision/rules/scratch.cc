#include "decision/rules/scratch.h"

namespace tael::decision {

Scratch::Temporaries::~Temporaries() {
  if (scratch_.bytes_ == bytes_) return;
  scratch_.store_.release(mark_);
  scratch_.exact_.resize(exact_count_);
  scratch_.bytes_ = bytes_;
}

Scratch& Scratch::of_thread() {
  thread_local Scratch scratch;
  return scratch;
}

void Scratch::clear() {
  store_.clear();
  exact_.clear();
  known.clear();
  bytes_ = 0;
}

std::string* Scratch::add_text(size_t bytes) {
  if (!take_room(sizeof(std::string) + bytes)) return nullptr;
  std::string& text = store_.add_text();
  text.reserve(bytes);
  return &text;
}

std::vector<Value>* Scratch::add_items(size_t count) {
  if (!take_room(sizeof(std::vector<Value>) + count * sizeof(Value))) return nullptr;
  std::vector<Value>& list = store_.add_parts();
  list.reserve(count);
  return &list;
}

Value Scratch::with_exact(const Value& number, ExactNumber exact) {
  if (!take_room(sizeof exact + (exact.fraction ? exact.fraction->bits() / 8 : 0)))
    return Value::unavailable();
  exact_.push_back(std::move(exact));
  return number.with_exact_place(static_cast<uint32_t>(exact_.size()));
}

ExactNumber Scratch::exact_of(const Value& item) const {
  const uint32_t place = item.is_present() ? item.exact_place() : 0;
  return place == 0 ? ExactNumber::of(item) : exact_[place - 1];
}

}  // namespace tael::decision
