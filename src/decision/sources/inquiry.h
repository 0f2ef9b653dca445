#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decision/features/lookup.h"
#include "decision/sources/source_pool.h"

namespace tael::decision {

// What one request has asked of sources, and learned. A shadow takes a copy, so that what the live
// version paid for is not asked again. One thread at a time.
class Inquiry {
 public:
  // The pool must outlive it.
  explicit Inquiry(SourcePool& pool) : pool_(&pool) {}

  // Gives a look-up its value if the response is at hand. Otherwise it notes the question, and
  // leaves the value unavailable. `limit` is the request's own on the value's age. A look-up asks
  // only once, even if a window that it sends has moved on by the time that the response comes.
  void settle(const Lookup& lookup, std::optional<int64_t> limit, Frame& frame);

  bool has_questions() const { return !questions_.empty(); }
  // Asks them, and calls `answered` on any thread. It must last until then.
  void ask(TimePoint deadline, std::function<void()> answered);
  void ask_and_wait(TimePoint deadline);

 private:
  struct Known {
    ResponsePtr response;
    std::optional<int64_t> recalled;  // When it was taken from the cache, if it was.
  };

  SourcePool* pool_;
  std::vector<Question> questions_;
  std::map<std::string, Known> known_;          // By the questions' names.
  std::map<const Lookup*, std::string> asked_;  // The name of each one's question.
};

}  // namespace tael::decision
