#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decision/engine/stores.h"
#include "decision/engine/version.h"

namespace tael::decision {

// A request or an event of the past.
struct PastEvent {
  int32_t event_type = 0;
  RequestBody body;
  std::optional<int64_t> time;  // For a event type that has no field for it.
  std::string tenant;
  std::optional<int64_t> arrived;  // When it became known, if that was after its time.
  bool has_own_id = true;
  bool is_wanted = true;  // If not, a request only adds its event.
};

enum class HistoryOrder : uint8_t {
  Time,     // Each row sees all that was known before it. Equal times go as they are listed.
  Arrival,  // Each row sees those listed before it, as a server that got them so would have.
};

// Computes the features of each request, as of its time, with the code that serves them. Redis
// knows nothing of the past, so its look-ups are unreachable. `visit` gets the index of each
// request, in the order of computing. `place` names an event for an error. `set_lookups` may change
// a request's look-ups before anything reads them.
void compute_history(const std::shared_ptr<const Decision>& decision,
                     std::span<const PastEvent> events, HistoryOrder order,
                     FunctionRef<std::string(size_t index)> place,
                     FunctionRef<void(size_t index, Evaluator& evaluator)> visit,
                     const std::function<void(Evaluator& evaluator)>& set_lookups = {});

// Loads past events into a store's windows, once for each id, while a server may be using it.
class HistoryLoader {
 public:
  struct Totals {
    int64_t added = 0;
    int64_t known = 0;
  };

  // The stores must outlive it.
  HistoryLoader(const std::shared_ptr<const Decision>& decision, Stores& stores,
                std::string tenant);

  // Throws InvalidArgument, with its place, for an event that is wrong, or whose id is another's.
  // Earlier ones may have been loaded, and loading them again does no harm.
  //
  // An event with no id of its own cannot be told from one that an earlier history had. So if it
  // lies within such a history, and is not the same line of the same file, no such event is loaded.
  void add(const PastEvent& event, std::string place);

  // Makes all durable, and marks the windows over each event type as complete from its first event
  // on.
  Totals finish();

 private:
  struct Placed {
    Operation operation;
    std::string place;
  };
  struct Times {
    TimeSpan loaded;
    std::vector<TimeSpan> earlier;
  };

  void send(Placed event);
  void flush();

  Stores& stores_;
  Version version_;
  std::string tenant_;
  bool is_beside_server_;
  Frame frame_;
  std::vector<Operation> operations_;
  std::vector<std::pair<std::string, bool>> places_;  // And whether each must be known.
  std::map<int32_t, Times> times_;                    // By event type.
  std::vector<Placed> held_back_;  // Until all that overlap are known to be repeats.
  Totals totals_;
};

}  // namespace tael::decision
