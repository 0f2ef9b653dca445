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
  std::string outcome;      // Of a request, if that is known.
  bool is_wanted = true;    // If not, a request only adds its event.
  bool is_decided = false;  // It had an outcome, though it is not wanted.
};

enum class HistoryOrder : uint8_t {
  Time,     // Each row sees all that was known before it. Equal times go as they are listed.
  Arrival,  // Each row sees those listed before it, as a server that got them so would have.
};

// Fills the frame with its inputs, and what is derived from those alone. Arrival is no time for
// history, so the event must say when it was. If its body has no inputs, the frame has them
// already. Throws InvalidArgument.
void read_past_frame(const Version& version, const PastEvent& event, Frame& frame);

// Computes the features of each request, as of its time, with the code that serves them. Redis
// knows nothing of the past, so its look-ups are unreachable. `visit` gets the index of each
// request, in the order of computing. `place` names an event for an error. `set_lookups` may change
// a request's look-ups before anything reads them. Where windows read outcomes, a request that does
// not give its own is decided. `since` is by event type: the time from which the history has every
// event. Without it, all windows are complete.
void compute_history(const std::shared_ptr<const Decision>& decision,
                     std::span<const PastEvent> events, HistoryOrder order,
                     FunctionRef<std::string(size_t index)> place,
                     FunctionRef<void(size_t index, Evaluator& evaluator)> visit,
                     const std::function<void(Evaluator& evaluator)>& set_lookups = {},
                     std::span<const int64_t> since = {});

// A store keeps the times of requests that were loaded with no outcomes under this name, as if it
// were an event type's.
constexpr std::string_view kWithoutOutcomes = " without outcomes";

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
  // An event with no id of its own cannot be told from one that came live, or in an earlier
  // history. So if it lies within the times of those, and is not the same line of the same file, no
  // such event is loaded. Nor is a new one with an id, within a history that had none.
  void add(const PastEvent& event, std::string place);

  // Runs `add_all`, which calls add() for one history. It then makes all durable, and marks the
  // windows over each event type as complete from its first event on. The totals are of all loads.
  Totals load(FunctionRef<void()> add_all);

 private:
  struct Placed {
    PastEvent event;
    std::string place;
  };
  struct Times {
    TimeSpan loaded;
    std::optional<TimeSpan> loaded_without_ids;
    std::vector<TimeSpan> earlier;
    std::vector<TimeSpan> earlier_without_ids;
    bool has_outcomes = true;
  };

  Operation read(const PastEvent& event, const std::string& place);
  // The store keeps the times of such events under this name, as if it were an event type's.
  std::string name_without_ids(int32_t event_type) const;
  void send(Operation operation, std::string place, std::string_view doubt = {});
  void flush();

  Stores& stores_;
  Version version_;
  std::string tenant_;
  bool is_beside_server_;
  Frame frame_;
  std::vector<Operation> operations_;
  // With the refusal for each that must be known.
  std::vector<std::pair<std::string, std::string_view>> places_;
  std::map<int32_t, Times> times_;  // By event type.
  std::vector<Placed> held_back_;   // Until all that overlap are known to be repeats.
  Totals totals_;
};

}  // namespace tael::decision
