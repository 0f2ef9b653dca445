#include "decision/engine/version.h"

#include <algorithm>

#include "base/error.h"
#include "decision/rules/calendar.h"

namespace tael::decision {
namespace {

int64_t with_tenants_apart(int64_t series) {
  return sha256_of_parts({"separate", Packed(series)}).number();
}

// What the decision's answers are made of, as write_answer() spells it. The commonest come last.
std::string phrases_of(const Decision& decision) {
  std::string text;
  JsonWriter json(text);
  json.begin_array();
  for (const FeatureSet::Feature& feature : decision.features.listed) {
    if (!feature.is_derived) json.begin_object().member(feature.name, "incomplete").end_object();
  }
  for (const ReasonCode& reason : decision.reasons)
    json.begin_object().member("code", reason.code).member("text", reason.text).end_object();
  for (const DecisionOutput& output : decision.outputs) json.value(output.name);
  for (const DecisionModel& model : decision.models) {
    for (const auto& variable : model.variables) json.value(variable.name);
    json.value(model.name);
  }
  for (const Rule& rule : decision.rules) json.value(rule.outcome);
  json.end_array();
  return text + fmt::format(R"(,"notes":{{"default{{"id":"","outcome":"{}","scores":{{}},)"
                            R"("reasons":[],"outputs":{{"}},"version":"{}")",
                            decision.otherwise.outcome, decision.version);
}

}  // namespace

Version::Version(std::shared_ptr<const Decision> decision, const Vault& vault)
    : decision_(std::move(decision)),
      vault_(vault),
      evaluators_([this] { return std::make_unique<Evaluator>(decision_); }) {
  for (int32_t i = 0; i < std::ssize(decision_->features.series); ++i) {
    const int64_t shared = shared_series_id(i);
    series_ids_.push_back(separates_tenants() ? with_tenants_apart(shared) : shared);
    reads_outcomes_ |= decision_->features.series[i].outcome_slot.has_value();
  }
  phrases_ = std::make_shared<std::string>(phrases_of(*decision_));
  borrow();  // So that the first request does not wait for one.
}

int64_t Version::shared_series_id(int32_t index) const {
  const Series& series = decision_->features.series[index];
  const int64_t plain = sha256_of_parts({decision_->name, series.definition}).number();
  if (series.kind.code() == 0) return plain;
  return sha256_of_parts({"kind", Packed(plain), Packed(series.kind.code())}).number();
}

int64_t Version::plain_series_id(int32_t series) const {
  const int64_t shared =
      sha256_of_parts({decision_->name, decision_->features.series[series].definition}).number();
  return separates_tenants() ? with_tenants_apart(shared) : shared;
}

std::string_view Version::stored_name(int32_t event_type) const {
  return event_type == 0 ? std::string_view() : decision_->features.event_types[event_type].name;
}

TenantMask Version::mask_for(const Operation& operation) const {
  return separates_tenants() ? operation.tenant_mask : TenantMask{};
}

std::optional<int32_t> Version::find_event_type(std::string_view name) const {
  const std::vector<EventType>& event_types = decision_->features.event_types;
  const auto found = std::ranges::find(event_types, name, &EventType::name);
  if (found != event_types.end()) return static_cast<int32_t>(found - event_types.begin());
  return name == decision_->name ? std::optional(0) : std::nullopt;
}

std::string Version::customer_in(int32_t event_type, const Inputs& inputs) const {
  const EventType& source = decision_->features.event_types[event_type];
  std::string text;
  for (const InputField& field : source.fields) {
    if (field.is_array() || field.slot != source.customer_slot) continue;
    if (const std::optional<GivenValue> given = inputs.find(field.name))
      append_value(value_from_given(*given, field.type).value_or(Value()), text);
  }
  return text;
}

Operation Version::start_operation(int32_t event_type, const RequestBody& body,
                                   std::string_view tenant) const {
  const std::string customer = customer_in(event_type, *body.inputs);
  const auto key_for = [&](std::string_view owner) {
    return event_key_of(vault_, decision_->name, stored_name(event_type), owner, body.id);
  };
  const bool shares_ids = decision_->service.tenants == Tenants::Shared;
  const std::vector<Remedy>& remedies = decision_->service.remedies_for(Cause::StoreError);
  return {.decision = decision_->name,
          .tenant = std::string(tenant),
          .tenant_mask = mask_of_tenant(tenant),
          .id_key = id_key_of(vault_, body.id),
          .event_key = key_for(shares_ids ? kDefaultTenant : tenant),
          .request = body.digest(vault_),
          .customer = customer.empty() ? "" : customer_key_of(vault_, customer),
          .shares_ids = shares_ids,
          .former_event_key = shares_ids && tenant != kDefaultTenant ? key_for(tenant) : "",
          .order = next_arrival(),
          .is_own_type = event_type == 0,
          .keep_ids = decision_->service.keep_ids,
          .max_lateness = decision_->service.max_lateness,
          .needs_shared_answer = remedies.empty() || remedies[0].kind == Remedy::Kind::Refuse,
          .phrases = phrases_};
}

void Version::check_lead(int64_t time) const {
  if (time - wall_time() <= decision_->service.max_lead) return;
  fail(ErrorCode::InvalidArgument,
       "the time {} is further in the future than the decision's max_lead allows",
       format_timestamp(time));
}

void Version::read_event(int32_t event_type, const Inputs& inputs, int64_t arrival,
                         FunctionRef<bool(std::string_view)> is_known, Frame& frame) const {
  decision_->features.event_types[event_type].read(inputs, EventType::Purpose::Event, arrival,
                                                   is_known, frame);
  if (event_type == 0) derive(decision_->features.derived, Stage::Inputs, frame);
  if (frame.time > arrival) check_lead(frame.time);
}

size_t Version::access_for(int32_t series, std::string_view key, Operation& operation) const {
  // Most of an operation's windows have the key of one before them.
  auto known = std::ranges::find(operation.key_digests, key, &Operation::KeyDigest::key);
  if (known == operation.key_digests.end())
    known = operation.key_digests.insert(
        known, {std::string(key), vault_.digest({"key", decision_->name, key})});
  const std::string bytes =
      window_key(known->digest.view(), mask_for(operation), series_ids_[series],
                 decision_->features.series[series].kind);
  const size_t index =
      std::ranges::find(operation.accesses, bytes, &KeyAccess::key) - operation.accesses.begin();
  if (index == operation.accesses.size()) {
    operation.accesses.push_back(
        {series_ids_[series], bytes, decision_->features.series[series].span});
  }
  return index;
}

int64_t Version::digest_of(std::string_view value) const {
  return vault_.digest({"value", value}).number();
}

// With no values, it only makes the access.
void Version::add_to_series(int32_t index, const Frame& event, std::span<const Value> values,
                            Operation& operation) const {
  const Series& series = decision_->features.series[index];
  std::string key;
  if (!append_key(series.key, event, key)) return;
  if (values.empty()) {
    access_for(index, key, operation);
    return;
  }
  std::optional<Series::Kept> kept =
      series.keep(values, [&](std::string_view text) { return digest_of(text); });
  if (!kept) return;
  KeyAccess& access = operation.accesses[access_for(index, key, operation)];
  if (access.adds) return;
  access.adds = kept->number;
  access.adds_text = std::move(kept->text);
}

void Version::add_event(int32_t event_type, const Frame& event, Operation& operation) const {
  for (int32_t i = 0; i < std::ssize(series_ids_); ++i) {
    const Series& series = decision_->features.series[i];
    if (series.event_type != event_type) continue;
    if (series.edge_values)
      add_edge(i, event, operation);
    else
      add_to_series(i, event, series.outcome_slot ? std::span<const Value>() : event.values,
                    operation);
  }
}

void Version::note_missed(int32_t event_type, const Version& reader, Operation& operation) const {
  for (size_t i = 0; i < series_ids_.size(); ++i) {
    if (decision_->features.series[i].event_type == event_type &&
        std::ranges::count(reader.series_ids_, series_ids_[i]) == 0)
      operation.missed_series.push_back(series_ids_[i]);
  }
}

void Version::add_outcome(const Frame& request, std::string_view outcome,
                          Operation& operation) const {
  for (int32_t i = 0; reads_outcomes_ && i < std::ssize(series_ids_); ++i) {
    const Series& series = decision_->features.series[i];
    if (series.outcome_slot && !outcome.empty())
      add_to_series(i, request, series.with_outcome(request.values, outcome), operation);
  }
}

std::vector<Version::WindowRead> Version::add_reads(Frame& request, Operation& operation) const {
  std::vector<WindowRead> window_reads;
  std::string key;
  for (const Window& window : decision_->features.windows) {
    WindowRead& window_read = window_reads.emplace_back();
    key.clear();
    request.values[window.slot] = {};
    request.origins[window.slot] = {};
    if (!append_key(window.key, request, key)) continue;
    const std::optional<int64_t> start = window.start(request);
    request.values[window.slot] = Value::unavailable();
    request.origins[window.slot].flaw = start ? Flaw::Unreachable : Flaw::Invalid;
    if (!start) continue;
    window_read = {access_for(window.series, key, operation), *start, request.time};
    // What arrived before this request counts, whatever the clock said then. Events that give no
    // time of their own all did.
    if (operation.latest_arrival) {
      const int32_t event_type = decision_->features.series[window.series].event_type;
      window_read.end = decision_->features.event_types[event_type].time_slot
                            ? std::max(request.time, *operation.latest_arrival)
                            : kLatestTimestamp;
    }
    KeyAccess& access = operation.accesses[*window_read.access];
    access.reads_from = std::min(access.reads_from.value_or(*start), *start);
  }
  add_graph_reads(request, operation);
  return window_reads;
}

void Version::settle_window(size_t index, const WindowRead& window_read, const Operation& operation,
                            Timeline& events, Coverage coverage, Frame& request) const {
  const Window& window = decision_->features.windows[index];
  const KeyAccess& access = operation.accesses[*window_read.access];
  // The request's own event may be there already, from history or from its live decision.
  std::optional<Timeline> others;
  if (events.find(operation.position()) != nullptr)
    others.emplace(events).remove(operation.position());
  Timeline& earlier = others ? *others : events;

  std::optional<Event> own;
  if (window.sought) {
    const auto digest = [&](std::string_view text) { return digest_of(text); };
    if (const Value sought = window.sought->evaluate(request.values); sought.is_present())
      own = Event{.value = as_distinct(sought, digest)};
  } else if (access.adds) {
    own = Event{.value = *access.adds, .text = access.adds_text};
  }
  TimeSpan times{window_read.start, request.time};
  if (window_read.end > request.time)
    times.last = earlier.latest_time({request.time, window_read.end}).value_or(request.time);
  std::string text;
  request.values[window.slot] =
      request.keep(window.compute(earlier, times, own ? &*own : nullptr, text));

  const bool is_short = times.first < coverage.since || (times.first < coverage.respelt_until &&
                                                         is_respelt_key(window.key, request));
  Flaw& flaw = request.origins[window.slot].flaw;
  flaw = is_short ? Flaw::Incomplete : Flaw::None;
  if (times.first >= std::max(coverage.lost_until, earlier.lost_until())) return;
  flaw = Flaw::Lost;
  request.values[window.slot] = Value::unavailable();
}

void Version::settle_windows(const std::vector<WindowRead>& window_reads,
                             const Operation& operation, Transaction& transaction,
                             Frame& request) const {
  for (size_t i = 0; i < window_reads.size(); ++i) {
    if (!window_reads[i].access) continue;
    transaction.read(*window_reads[i].access, [&](Timeline& events, Coverage coverage) {
      settle_window(i, window_reads[i], operation, events, coverage, request);
    });
  }
}

void Version::peek_window(size_t window, const WindowRead& window_read, const Operation& operation,
                          Store& store, Frame& request) const {
  store.peek(operation, operation.accesses[*window_read.access],
             [&](Timeline& events, Coverage coverage) {
               settle_window(window, window_read, operation, events, coverage, request);
             });
}

}  // namespace tael::decision
