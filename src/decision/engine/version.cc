#include "decision/engine/version.h"

#include <algorithm>

#include "base/error.h"
#include "decision/rules/calendar.h"

namespace tael::decision {
namespace {

// A series keeps numbers, so anything else that is counted as distinct is kept as 53 bits of its
// digest.
double as_stored(const Value& value, const Vault& vault) {
  if (value.type() == Type::Number) return value.number();
  std::string text;
  append_value(value, text);
  return static_cast<double>(vault.digest({"value", text}).number() >> 11);
}

}  // namespace

Version::Version(std::shared_ptr<const Decision> decision, const Vault& vault)
    : decision_(std::move(decision)),
      vault_(vault),
      evaluators_([this] { return std::make_unique<Evaluator>(decision_); }) {
  for (int32_t i = 0; i < std::ssize(decision_->features.series); ++i) {
    const int64_t shared = shared_series_id(i);
    series_ids_.push_back(
        separates_tenants() ? sha256_of_parts({"separate", Packed(shared)}).number() : shared);
  }
  borrow();  // So that the first request does not wait for one.
}

int64_t Version::shared_series_id(int32_t series) const {
  return sha256_of_parts({decision_->name, decision_->features.series[series].definition}).number();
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
          .is_own_type = event_type == 0,
          .keep_ids = decision_->service.keep_ids,
          .max_lateness = decision_->service.max_lateness,
          .needs_shared_answer = remedies.empty() || remedies[0].kind == Remedy::Kind::Refuse};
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
  const Digest digest = vault_.digest({"key", decision_->name, key});
  const std::string bytes = window_key(digest.view(), mask_for(operation), series_ids_[series]);
  const size_t index =
      std::ranges::find(operation.accesses, bytes, &KeyAccess::key) - operation.accesses.begin();
  if (index == operation.accesses.size()) {
    operation.accesses.push_back(
        {series_ids_[series], bytes, decision_->features.series[series].span});
  }
  return index;
}

void Version::add_event(int32_t event_type, const Frame& event, Operation& operation) const {
  std::string key;
  for (int32_t i = 0; i < std::ssize(series_ids_); ++i) {
    const Series& series = decision_->features.series[i];
    key.clear();
    if (series.event_type == event_type && series.edge_values) add_edge(i, event, operation);
    if (series.event_type != event_type || series.edge_values ||
        !append_key(series.key, event, key))
      continue;
    if (const std::optional<Value> value = series.value_of(event)) {
      KeyAccess& access = operation.accesses[access_for(i, key, operation)];
      if (!access.adds) access.adds = as_stored(*value, vault_);
    }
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
    access.reads_until = std::max(window_read.end, request.time + kClockSlack);
  }
  add_graph_reads(request, operation);
  return window_reads;
}

void Version::settle_window(size_t index, const WindowRead& window_read, const Operation& operation,
                            const EventList& events, Coverage coverage, Frame& request) const {
  const Window& window = decision_->features.windows[index];
  const KeyAccess& access = operation.accesses[*window_read.access];
  // The request's own event may be there already, from history or from its live decision.
  const Event own = operation.event(access);
  std::optional<EventList> others;
  if (access.adds && events.has(own.time, own.id)) others.emplace(events).remove(own.time, own.id);
  const std::span<const Event> ahead = events.between(request.time, window_read.end);
  request.values[window.slot] =
      window.compute(others ? *others : events, window_read.start,
                     ahead.empty() ? request.time : ahead.back().time, access.adds);
  Flaw& flaw = request.origins[window.slot].flaw;
  flaw = window_read.start < coverage.since ? Flaw::Incomplete : Flaw::None;
  if (window_read.start >= coverage.lost_until) return;
  flaw = Flaw::Lost;
  request.values[window.slot] = Value::unavailable();
}

void Version::settle_windows(const std::vector<WindowRead>& window_reads,
                             const Operation& operation, const Transaction& transaction,
                             Frame& request) const {
  for (size_t i = 0; i < window_reads.size(); ++i) {
    if (const std::optional<size_t> access = window_reads[i].access)
      settle_window(i, window_reads[i], operation, transaction.events(*access),
                    transaction.coverage(*access), request);
  }
}

}  // namespace tael::decision
