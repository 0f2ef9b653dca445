#include "decision/rules/value_store.h"

namespace tael::decision {
namespace {

template <class Buffer>
Buffer& next_buffer(std::deque<Buffer>& buffers, size_t& used) {
  if (used == buffers.size()) buffers.emplace_back();
  return buffers[used++];
}

// One large request must not leave its memory behind.
template <class Buffer>
void release_buffers(std::deque<Buffer>& buffers, size_t& used, size_t kept) {
  constexpr size_t kMostIdleBytes = 1024;
  constexpr size_t kMostIdleBuffers = 1024;
  for (; used > kept; --used) {
    Buffer& buffer = buffers[used - 1];
    buffer.clear();
    if (buffer.capacity() * sizeof buffer[0] > kMostIdleBytes) buffer.shrink_to_fit();
  }
  if (buffers.size() > kept + kMostIdleBuffers) buffers.resize(kept + kMostIdleBuffers);
}

}  // namespace

Value ValueStore::keep(const Value& value) {
  if (!value.is_present()) return value;
  if (value.type() == Type::String) return Value::of_string(add_text().assign(value.string()));
  if (value.type() == Type::Number) return Value::of_number(value.number());
  if (!is_nested(value.type())) return value;
  std::vector<Value>& parts = add_parts();
  parts.reserve(value.parts().size());
  for (const Value& part : value.parts()) parts.push_back(keep(part));
  return value.type() == Type::List ? Value::of_list(parts) : Value::of_object(parts);
}

std::string& ValueStore::add_text() { return next_buffer(texts_, used_.texts); }
std::vector<Value>& ValueStore::add_parts() { return next_buffer(lists_, used_.lists); }

void ValueStore::release(Mark mark) {
  release_buffers(texts_, used_.texts, mark.texts);
  release_buffers(lists_, used_.lists, mark.lists);
}

}  // namespace tael::decision
