#include "decision/engine/backfill.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/progress.h"
#include "base/settings.h"
#include "decision/engine/steps.h"

namespace tael::decision {
namespace {

constexpr auto kNoOtherFields = [](std::string_view) { return false; };

// Why a row might count twice. Each takes the name of the setting for ids.
constexpr std::string_view kHasNoId =
    "events of this time have been loaded before or came live, and without ids this row could "
    "count twice: leave out the overlap, or load every file with {}";
constexpr std::string_view kEarlierHadNoIds =
    "history of this time has been loaded without ids, so this row could count twice: leave out "
    "the overlap, or begin a new state and load every file with {}";

Operation read_past_event(const Version& version, const PastEvent& event, std::string_view tenant,
                          Frame& frame) {
  read_past_frame(version, event, frame);
  Operation operation = version.start_operation(event.event_type, event.body, tenant);
  operation.time = frame.time;
  version.add_event(event.event_type, frame, operation);
  if (event.event_type == 0) version.add_outcome(frame, event.outcome, operation);
  return operation;
}

}  // namespace

void read_past_frame(const Version& version, const PastEvent& event, Frame& frame) {
  constexpr int64_t kNoTime = INT64_MIN / 2;
  const EventType& event_type = version.decision().features.event_types[event.event_type];
  const int64_t given_time = event.time.value_or(kNoTime);
  if (event.body.inputs != nullptr)
    event_type.read(*event.body.inputs, EventType::Purpose::Event, given_time, kNoOtherFields,
                    frame);
  else
    frame.time = event_type.time_in(frame, given_time);
  if (event.event_type == 0) derive(version.decision().features.derived, Stage::Inputs, frame);
  // The clock is read again only for a time that is ahead of its last reading.
  thread_local int64_t past = INT64_MIN;
  if (frame.time > past && frame.time > (past = wall_time())) version.check_lead(frame.time);
  if (frame.time != kNoTime) return;
  if (!version.series_ids().empty())
    fail(ErrorCode::InvalidArgument, "it has no time; {} names the column that does",
         setting_name("--time"));
  frame.time = wall_time();
}

void compute_history(const std::shared_ptr<const Decision>& decision,
                     std::span<const PastEvent> events, HistoryOrder order,
                     FunctionRef<std::string(size_t index)> place,
                     FunctionRef<void(size_t index, Evaluator& evaluator)> visit,
                     const std::function<void(Evaluator& evaluator)>& set_lookups,
                     std::span<const int64_t> since) {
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
  for (size_t i = 0; i < version.series_ids().size(); ++i) {
    const int32_t event_type = decision->features.series[i].event_type;
    const int64_t first = since.empty() ? kAlwaysComplete : since[event_type];
    store->note_history({decision->name, {}, {&version.series_ids()[i], 1}, {first}});
  }
  std::vector<Graphs::Lease> graphs;
  version.open_graphs(*store, graphs);
  RedisLookups no_redis(nullptr);
  for (int64_t done = 0; const size_t index : sequence) {
    if (++done % 4096 == 0)
      report_progress({"computing", done, static_cast<double>(done) / std::ssize(sequence)});
    Operation operation = read(index);
    // An id that comes again takes the time of the first, and so counts once.
    if (const auto first = store->begin(operation); first->id_state() == IdState::Conflict)
      fail(ErrorCode::InvalidArgument, "{}: {}", place(index), id_conflict().message);
    else if (first->id_state() != IdState::New)
      operation.time = first->other_time();
    frame.time = operation.time;
    const bool is_request =
        events[index].event_type == 0 &&
        (events[index].is_wanted || (version.reads_outcomes() && events[index].is_decided));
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
    if (is_request) evaluator->finish(Stage::Windows);
    if (is_request && version.reads_outcomes() && events[index].outcome.empty()) {
      const Verdict& verdict = evaluator->decide({}, [] { return std::optional<CachedScore>(); });
      version.add_outcome(frame, verdict.outcome, operation);
    }
    transaction->commit({}, false, {}, [](const Status&, const std::string&) {});
    if (is_request && events[index].is_wanted) visit(index, *evaluator);
  }
}

HistoryLoader::HistoryLoader(const std::shared_ptr<const Decision>& decision, Stores& stores,
                             std::string tenant)
    : stores_(stores),
      version_(decision, stores.vault()),
      tenant_(std::move(tenant)),
      is_beside_server_(!stores.is_shared() && stores.folder() != nullptr &&
                        stores.folder()->has_a_decider()) {}

Operation HistoryLoader::read(const PastEvent& event, const std::string& place) {
  return at_place(place, [&] {
    Operation operation = read_past_event(version_, event, tenant_, frame_);
    if (!operation.former_event_key.empty()) stores_.store().settle_id(operation);
    if (stores_.log() != nullptr) {
      attach_event_record(version_, event.event_type, frame_, event.body.id, stores_.vault(),
                          operation, event.outcome);
    }
    return operation;
  });
}

std::string HistoryLoader::name_without_ids(int32_t event_type) const {
  return fmt::format("{} without ids {}", version_.stored_name(event_type),
                     version_.separates_tenants() ? tenant_ : "");
}

void HistoryLoader::add(const PastEvent& event, std::string place) {
  Operation operation = read(event, place);
  const int64_t time = operation.time;
  const auto [found, is_first] = times_.try_emplace(event.event_type, Times{{time, time}});
  Times& times = found->second;
  if (is_first) {
    Store& store = stores_.store();
    times.earlier =
        store.histories(operation.decision, std::string(version_.stored_name(event.event_type)));
    times.earlier_without_ids =
        store.histories(operation.decision, name_without_ids(event.event_type));
  }
  times.has_outcomes &= !event.outcome.empty();
  const auto widened = [&](TimeSpan span) {
    return TimeSpan{std::min(span.first, time), std::max(span.last, time)};
  };
  times.loaded = widened(times.loaded);
  if (!event.has_own_id)
    times.loaded_without_ids = widened(times.loaded_without_ids.value_or(TimeSpan{time, time}));

  const auto holds_it = [&](const TimeSpan& span) { return span.holds(time); };
  if (event.has_own_id) {
    const bool is_in_doubt = std::ranges::any_of(times.earlier_without_ids, holds_it);
    send(std::move(operation), std::move(place), is_in_doubt ? kEarlierHadNoIds : "");
  } else if (std::ranges::any_of(times.earlier, holds_it)) {
    send(std::move(operation), std::move(place), kHasNoId);
  } else if (times.earlier.empty()) {
    send(std::move(operation), std::move(place));
  } else {
    held_back_.push_back({event, std::move(place)});
  }
}

void HistoryLoader::send(Operation operation, std::string place, std::string_view doubt) {
  operation.must_be_known = !doubt.empty();
  places_.emplace_back(std::move(place), doubt);
  operations_.push_back(std::move(operation));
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
    const auto& [place, doubt] = places[i];
    if (additions[i] == Addition::Conflict && !doubt.empty()) {
      fail(ErrorCode::InvalidArgument, "{}: {}", place,
           fmt::format(fmt::runtime(doubt), setting_name("--id")));
    }
    if (additions[i] == Addition::Conflict)
      fail(ErrorCode::InvalidArgument, "{}: {}", place, id_conflict().message);
    ++(additions[i] == Addition::Added ? totals_.added : totals_.known);
  }
}

HistoryLoader::Totals HistoryLoader::load(FunctionRef<void()> add_all) {
  const auto send_all = [&] {
    add_all();
    flush();
    for (const auto& [event, place] : std::exchange(held_back_, {}))
      send(read(event, place), place);
    flush();
  };
  const Decision& decision = version_.decision();
  const auto note_rows_without_ids = [&] {
    for (const auto& [event_type, times] : times_) {
      if (!times.loaded_without_ids) continue;
      stores_.store().note_history(
          {decision.name, name_without_ids(event_type), {}, *times.loaded_without_ids});
    }
  };
  const int64_t added_before = totals_.added;
  try {
    if (is_beside_server_)
      send_all();
    else
      stores_.store().in_bulk(send_all);
  } catch (const Error&) {
    // These keep the rows before a wrong one, which the mended file must not bring again with ids.
    if (totals_.added > added_before && (is_beside_server_ || stores_.is_shared()))
      attempt(note_rows_without_ids);
    throw;
  }
  note_rows_without_ids();
  stores_.store().summarise();
  for (const auto& [event_type, times] : std::exchange(times_, {})) {
    std::vector<int64_t> series;
    for (size_t i = 0; i < version_.series_ids().size(); ++i) {
      const Series& each = decision.features.series[i];
      if (each.event_type == event_type && (!each.outcome_slot || times.has_outcomes))
        series.push_back(version_.series_ids()[i]);
    }
    if (event_type == 0 && !times.has_outcomes) {
      stores_.store().note_history(
          {decision.name, std::string(kWithoutOutcomes), {}, times.loaded});
    }
    stores_.store().note_history(
        {decision.name, std::string(version_.stored_name(event_type)), series, times.loaded});
  }
  return totals_;
}

}  // namespace tael::decision
