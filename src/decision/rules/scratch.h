#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "decision/rules/exact_number.h"
#include "decision/rules/value_store.h"

namespace tael::decision {

struct Term;

// What a thread needs while it evaluates one expression: the strings and lists that it makes, and
// the items that its loops are at. An expression that has neither never touches it.
class Scratch {
 public:
  static constexpr int32_t kMostNestedLoops = 8;
  // What would be made beyond this is unavailable.
  static constexpr size_t kMostBytes = 16 << 20;

  // What was made while one of these lived is released when it ends.
  class Temporaries {
   public:
    explicit Temporaries(Scratch& scratch = of_thread())
        : scratch_(scratch),
          mark_(scratch.store_.mark()),
          exact_count_(scratch.exact_.size()),
          bytes_(scratch.bytes_) {}
    Temporaries(const Temporaries&) = delete;
    ~Temporaries();

   private:
    Scratch& scratch_;
    ValueStore::Mark mark_;
    size_t exact_count_;
    size_t bytes_;
  };

  // Of a derived feature with a loop in it, which is worked out once however often it is read.
  struct Known {
    std::optional<Estimate> estimate;
    std::optional<ExactNumber> exact;
  };

  static Scratch& of_thread();
  // Before each expression.
  void clear();

  // Each is empty, with room for so many, or null if there is no such room.
  std::string* add_text(size_t bytes);
  std::vector<Value>* add_items(size_t count);

  // The number, as an item of a list that has this value on paper, and that value again.
  Value with_exact(const Value& number, ExactNumber exact);
  ExactNumber exact_of(const Value& item) const;

  std::array<Value, kMostNestedLoops> items;  // By the depth of the loop.
  std::map<const Term*, Known> known;

 private:
  bool take_room(size_t bytes) { return (bytes_ += bytes) <= kMostBytes; }

  ValueStore store_;
  std::vector<ExactNumber> exact_;
  size_t bytes_ = 0;
};

}  // namespace tael::decision
