#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "decision/rules/value.h"

namespace tael::decision {

// Owns the characters and the items that values are views of. What is added stays where it is until
// it is released, and small buffers are then used again.
class ValueStore {
 public:
  struct Mark {
    size_t texts = 0;
    size_t lists = 0;
  };

  // An equal value that this store owns, to any depth.
  Value keep(const Value& value);

  // Each is empty, for the caller to fill before it takes a view.
  std::string& add_text();
  std::vector<Value>& add_parts();

  Mark mark() const { return used_; }
  // Releases what was added since.
  void release(Mark mark);
  void clear() { release({}); }

 private:
  std::deque<std::string> texts_;  // A deque never moves them.
  std::deque<std::vector<Value>> lists_;
  Mark used_;
};

}  // namespace tael::decision
