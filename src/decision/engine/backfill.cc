#include "decision/engine/backfill.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/settings.h"
#include "decision/engine/steps.h"

namespace tael::decision {
namespace {

constexpr auto kNoOtherFields = [](std::string_view) { return false; };

// Fills the frame. Arrival is no time for history, so the event must say when it was.
Operation read_past_event(const Version& version, const PastEvent& event, std::string_view tenant,
                          Frame& frame) {
  constexpr int64_t kNoTime = INT64_MIN / 2;
  const RequestBody& body = event.body;
  version.read_event(event.event_type, *body.inputs, event.time.value_or(kNoTime), kNoOtherFields,
                     frame);
  version.check_lead(frame.time);
  Operation operation = version.start_operation(event.event_type, body, tenant);
  if (frame.time == kNoTime && !version.series_ids().empty())
    fail(ErrorCode::InvalidArgument, "it has no time; {} names the column that does",
         setting_name("--time"));
  operation.time = frame.time = frame.time == kNoTime ? wall_time() : frame.time;
  version.add_event(event.event_type, frame, operation);
  return operation;
}

}  // namespace

void compute_history(const std::shared_ptr<const Decision>& decision,
                     std::span<const PastEvent> events, HistoryOrder order,
                     FunctionRef<std::string(size_t index)> place,
                     FunctionRef<void(size_t index, Evaluator& evaluator)> visit,
                     const std::function<void(Evaluator& evaluator)>& set_lookups) {
  const Vault no_key;
  const Version version(decision, no_key);
  const Pool<Evaluator>::Loan evaluator = version.borrow();
  Frame& frame = evaluator->frame();
  const auto read = [&](size_t index) {
    try {
      return read_past_event(version, events[index], events[index].tenant, frame);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", place(index), error.what());
    }
  };

  std::vector<size_t> sequence(events.size());
  std::iota(sequence.begin(), sequence.end(), 0);
  if (order == HistoryOrder::Time) {
    std::vector<int64_t> times;
    for (const size_t index : sequence)
      times.push_back(std::max(read(index).time, events[index].arrived.value_or(INT64_MIN)));
    std::ranges::stable_sort(sequence, {}, [&](size_t index) { return times[index]; });
  }

  const std::unique_ptr<Store> store = make_memory_store(true);
  store->note_history({decision->name, {}, version.series_ids(), {kAlwaysComplete}});
  std::vector<Graphs::Lease> graphs;
  version.open_graphs(*store, graphs);
  RedisLookups no_redis(nullptr);
  for (const size_t index : sequence) {
    Operation operation = read(index);
    // An id that comes again takes the time of the first, and so counts once.
    if (const auto first = store->begin(operation); first->id_state() == IdState::Conflict)
      fail(ErrorCode::InvalidArgument, "{}: {}", place(index), id_conflict().message);
    else if (first->id_state() != IdState::New)
      operation.time = first->other_time();
    frame.time = operation.time;
    const bool is_request = events[index].event_type == 0 && events[index].is_wanted;
    std::vector<Version::WindowRead> window_reads;
    if (is_request) {
      fetch_lookups(*decision, {}, no_redis, kNever, frame);
      if (set_lookups) set_lookups(*evaluator);
      evaluator->finish(Stage::Lookups);
      window_reads = version.add_reads(frame, operation);
    }
    const std::unique_ptr<Transaction> transaction = store->begin(operation);
    version.settle_windows(window_reads, operation, *transaction, frame);
    if (is_request) version.settle_subgraphs(operation, *transaction, *store, frame);
    transaction->commit({}, false, {}, [](const Status&, const std::string&) {});
    if (!is_request) continue;
    evaluator->finish(Stage::Windows);
    visit(index, *evaluator);
  }
}

HistoryLoader::HistoryLoader(const std::shared_ptr<const Decision>& decision, Stores& stores,
                             std::string tenant)
    : stores_(stores),
      version_(decision, stores.vault()),
      tenant_(std::move(tenant)),
      is_beside_server_(!stores.is_shared() && stores.folder() != nullptr &&
                        stores.folder()->has_a_decider()) {
  version_.check_store(stores.store());
}

void HistoryLoader::add(const PastEvent& event, std::string place) {
  Operation read = at_place(place, [&] {
    Operation operation = read_past_event(version_, event, tenant_, frame_);
    if (!operation.former_event_key.empty()) stores_.store().settle_id(operation);
    if (stores_.log() != nullptr) {
      attach_event_record(version_, event.event_type, frame_, event.body.id, stores_.vault(),
                          operation);
    }
    return operation;
  });
  const auto [found, is_first] = times_.try_emplace(event.event_type);
  auto& [loaded, earlier] = found->second;
  const int64_t time = read.time;
  if (is_first) {
    loaded = {time, time};
    earlier = stores_.store().histories(read.decision,
                                        std::string(version_.stored_name(event.event_type)));
  }
  loaded = {std::min(loaded.first, time), std::max(loaded.last, time)};
  const bool is_in_doubt = !event.has_own_id && !earlier.empty();
  read.must_be_known = is_in_doubt && std::ranges::any_of(earlier, [&](const TimeSpan& span) {
                         return span.first <= time && time <= span.last;
                       });
  if (is_in_doubt && !read.must_be_known)
    held_back_.push_back({std::move(read), std::move(place)});
  else
    send({std::move(read), std::move(place)});
}

void HistoryLoader::send(Placed event) {
  places_.emplace_back(std::move(event.place), event.operation.must_be_known);
  operations_.push_back(std::move(event.operation));
  if (operations_.size() < (is_beside_server_ ? 32 : 2048)) return;
  // A server's decisions wait for each of these commits, so it gets short ones, and half the time.
  const TimePoint began = Clock::now();
  flush();
  if (is_beside_server_) std::this_thread::sleep_for(Clock::now() - began);
}

void HistoryLoader::flush() {
  using Outcome = std::pair<Status, std::vector<Addition>>;
  const auto promise = std::make_shared<std::promise<Outcome>>();
  stores_.store().add_events(std::exchange(operations_, {}), true,
                             [promise](const Status& status, std::vector<Addition> additions) {
                               promise->set_value({status, std::move(additions)});
                             });
  const auto [status, additions] = promise->get_future().get();
  const auto places = std::exchange(places_, {});
  if (!status.ok()) throw Error(ErrorCode::Unavailable, status.message);
  for (size_t i = 0; i < additions.size(); ++i) {
    const auto& [place, must_be_known] = places[i];
    if (additions[i] == Addition::Conflict && must_be_known) {
      fail(ErrorCode::InvalidArgument,
           "{}: history of this time has been loaded before, and without ids this row could count "
           "twice: leave out the overlap, or load every file with {}",
           place, setting_name("--id"));
    }
    if (additions[i] == Addition::Conflict)
      fail(ErrorCode::InvalidArgument, "{}: {}", place, id_conflict().message);
    ++(additions[i] == Addition::Added ? totals_.added : totals_.known);
  }
}

HistoryLoader::Totals HistoryLoader::finish() {
  flush();
  for (Placed& event : std::exchange(held_back_, {})) send(std::move(event));
  flush();
  const Decision& decision = version_.decision();
  for (const auto& [event_type, times] : times_) {
    std::vector<int64_t> series;
    for (size_t i = 0; i < version_.series_ids().size(); ++i) {
      if (decision.features.series[i].event_type == event_type)
        series.push_back(version_.series_ids()[i]);
    }
    stores_.store().note_history(
        {decision.name, std::string(version_.stored_name(event_type)), series, times.loaded});
  }
  return totals_;
}

}  // namespace tael::decision
