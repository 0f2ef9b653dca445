#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/recent_cache.h"
#include "connectors/source_client.h"
#include "decision/features/lookup.h"
#include "json/document.h"

// Look-ups in outside sources: HTTP services and PostgreSQL. A call takes far longer than all the
// rest of a decision, so nothing waits for one while it holds an id, a key or a server's thread. A
// decision runs until it finds that it lacks responses, notes the questions in its Inquiry, and
// lets go of everything. The SourcePool makes those calls side by side, and the decision then runs
// again from its start. So a repeated id, or a condition that a window settles, costs no call.

namespace tael::decision {

struct Question {
  const Lookup* lookup = nullptr;  // That asks it. The pool does not keep the pointer.
  SourceRequest request;
  std::string name;  // Equal for two that would make the same call.
};

struct Response : SourceResponse {
  int64_t time = 0;  // When it came.
};
using ResponsePtr = std::shared_ptr<const Response>;

// The one value of JSON in a response's text. Throws InvalidArgument.
const JsonValue& parse_reply(std::string_view text, JsonDocument& document);

// A process's connections to its sources, with their breakers and their cache. Safe to share among
// threads.
class SourcePool {
 public:
  // It gets a response for each question, on any thread, and must not wait.
  using Answered = std::function<void(std::vector<ResponsePtr> responses)>;

  struct Counts {
    uint64_t answered = 0;
    uint64_t failed = 0;
    uint64_t withheld = 0;  // By the breaker, or for want of room.
    uint64_t cached = 0;
    Duration waited{};  // Over the first two.
    bool is_cut_off = false;
  };

  explicit SourcePool(std::function<void(const std::string&)> warn);
  ~SourcePool();

  // Throws InvalidArgument if a secret of the source is not set. It connects only when it is asked.
  void open(const Source& source);

  // Calls `answered` by the deadline, with a failure for each response that has not come. Those
  // calls go on, for the cache and the breaker. A source that was not opened fails.
  void ask(const std::vector<Question>& questions, TimePoint deadline, Answered answered);
  // The last response that was cached, of any age, or null.
  ResponsePtr recall(const Question& question) const;
  void count_cached(const Question& question);

  // Fails the questions that wait, and all later ones.
  void stop();

  // By the sources' names.
  std::map<std::string, Counts> counts() const;

 private:
  struct Waiter {
    std::vector<ResponsePtr> responses;
    size_t lacking = 0;
    Answered answered;
  };
  using WaiterPtr = std::shared_ptr<Waiter>;
  using Deadlines = std::multimap<TimePoint, std::weak_ptr<Waiter>>;

  // Each path or query of a source has its own, so that a mistake in one, as in a shadow's, does
  // not cut off the others.
  struct Breaker {
    std::string feature;  // The first that asked, for messages.
    int failures_in_row = 0;
    TimePoint next_trial;  // While it is cut off.
    TimePoint next_warning;

    bool is_cut_off() const;
    bool admits_call(TimePoint now);
    // Returns what an operator should be told.
    std::string judge(const Response& response);
  };

  // Those who ask what is already being asked share the call.
  struct Call {
    std::vector<std::pair<WaiterPtr, size_t>> waiters;  // With the question's place.
    bool is_cached = false;
    TimePoint began;
    Breaker* breaker = nullptr;
  };

  struct OpenSource {
    std::string name;
    Counts counts;
    std::map<std::vector<std::string>, Breaker> breakers;  // By the texts around the values.
    std::map<std::string, Call> calls;
    std::unique_ptr<SourceClient> client;
  };

  void take_response(OpenSource& source, const std::string& name, SourceResponse given);
  void watch_deadlines(const std::stop_token& stop);
  void answer(const std::vector<WaiterPtr>& waiters, std::unique_lock<std::mutex>& lock);

  const std::function<void(const std::string&)> warn_;
  RecentCache<ResponsePtr> cache_{size_t{64} << 20};

  mutable std::mutex mutex_;  // Guards the rest, and the waiters.
  bool is_stopped_ = false;
  std::map<std::string, OpenSource> sources_;  // By definition.
  Deadlines deadlines_;
  std::condition_variable_any has_sooner_deadline_;
  std::jthread timer_;
};

}  // namespace tael::decision
