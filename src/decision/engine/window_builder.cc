#include "decision/engine/window_builder.h"

#include <algorithm>
#include <set>

#include "decision/engine/backfill.h"

namespace tael::decision {
namespace {

// A decision's record has null for an input that was declared and not given. An event's leaves that
// out, and has the members of objects under their whole names.
bool names_input(const JsonValue& inputs, std::string_view name) {
  if (inputs.find(name) != nullptr) return true;
  const size_t dot = name.find('.');
  const JsonValue* object = dot == name.npos ? nullptr : inputs.find(name.substr(0, dot));
  return object != nullptr &&
         (!object->is(JsonValue::Kind::Object) || names_input(*object, name.substr(dot + 1)));
}

// The slots that a series reads of an event, directly or through derived values.
std::set<int32_t> slots_read_by(const Series& series, const FeatureSet& features) {
  std::set<int32_t> slots;
  const auto add = [&](const Expression& expression) {
    slots.insert(expression.slots().begin(), expression.slots().end());
  };
  std::ranges::for_each(series.key, add);
  std::ranges::for_each(series.columns, add);
  if (series.edge_values) std::ranges::for_each(*series.edge_values, add);
  if (series.value) add(*series.value);
  if (series.where) add(*series.where);
  if (series.event_type != 0) return slots;
  for (auto derived = features.derived.rbegin(); derived != features.derived.rend(); ++derived) {
    if (slots.contains(derived->slot)) add(derived->expression);
  }
  return slots;
}

}  // namespace

WindowBuilder::WindowBuilder(Stores& stores, const Version& version)
    : stores_(stores), log_(*stores.log()), version_(version), decision_(version.decision()) {
  for (int32_t i = 0; i < std::ssize(version.series_ids()); ++i) {
    const int64_t id = version.series_ids()[i];
    if (const std::optional<int64_t> paused_at = log_.paused_at(decision_.name, id)) {
      const int32_t event_type = decision_.features.series[i].event_type;
      series_.push_back({i, *paused_at, {id, std::string(version.stored_name(event_type))}});
    }
  }
}

void WindowBuilder::copy_related(std::span<const Deployment::VersionPtr> others) {
  std::optional<SeriesCopy> for_heir;
  for (Unfed& unfed : series_) {
    copy_of_other_length(unfed, others);
    if (!unfed.origin.donor) copy_of_plain_kind(unfed);
    if (unfed.origin.donor || !version_.separates_tenants() || unfed.paused_at > 0) continue;
    if (!for_heir) for_heir = copy_for_heir();
    for_heir->from = version_.shared_series_id(unfed.index);
    for_heir->to = unfed.origin.series;
    for_heir->kind = decision_.features.series[unfed.index].kind;
    stores_.store().copy_series(*for_heir);
    if (!for_heir->is_divided) unfed.origin.donor = for_heir->from;
  }
}

void WindowBuilder::copy_of_other_length(Unfed& unfed,
                                         std::span<const Deployment::VersionPtr> others) {
  const Series& series = decision_.features.series[unfed.index];
  int64_t longest = 0;
  for (const Deployment::VersionPtr& other : others) {
    if (other->separates_tenants() != version_.separates_tenants()) continue;
    for (size_t i = 0; i < other->series_ids().size(); ++i) {
      const Series& related = other->decision().features.series[i];
      const int64_t id = other->series_ids()[i];
      if (related.span <= longest || !related.keeps_as(series) ||
          log_.paused_at(decision_.name, id))
        continue;
      longest = related.span;
      unfed.origin.donor = id;
    }
  }
  if (!unfed.origin.donor) return;
  if (series.span > longest) unfed.origin.donor_reaches = wall_time() - longest;
  stores_.store().copy_series({decision_.name, *unfed.origin.donor, unfed.origin.series,
                               std::max<int64_t>(series.span - longest, 0), series.kind});
}

// Feature state 1 had one series for all the kinds of window over the same events.
void WindowBuilder::copy_of_plain_kind(Unfed& unfed) {
  const SummaryKind kind = decision_.features.series[unfed.index].kind;
  const int64_t plain = version_.plain_series_id(unfed.index);
  if (plain == unfed.origin.series || kind.holds == SummaryKind::Ends || unfed.paused_at > 0)
    return;
  // In a shared store it may be other replicas that have fed it.
  const bool is_fed = log_.paused_at(decision_.name, plain).value_or(kDistrusted) == kDistrusted;
  if (!is_fed && !stores_.is_shared()) return;
  unfed.origin.donor = plain;
  stores_.store().copy_series({decision_.name, plain, unfed.origin.series, 0, kind, true});
}

// The events of a shared window name no tenant. Those that the log has get theirs from there. The
// rest go to the only tenant that it knows or, if it knows several, to the default one.
SeriesCopy WindowBuilder::copy_for_heir() {
  std::set<std::string> tenants;
  std::vector<int64_t> logged;
  log_.read_events(decision_.name, 0, [&](const Entry& entry) {
    tenants.insert(entry.tenant);
    logged.push_back(unpack(log_.event_key_of(entry)));
  });
  std::ranges::sort(logged);
  if (tenants.empty()) tenants.insert(stores_.tenants().begin(), stores_.tenants().end());
  return {.decision = decision_.name,
          .is_to_tenant = true,
          .is_divided = tenants.size() > 1,
          .mask = mask_of_tenant(tenants.size() == 1 ? *tenants.begin() : ""),
          .takes = [logged = std::move(logged)](int64_t event) {
            return !std::ranges::binary_search(logged, event);
          }};
}

void WindowBuilder::catch_up() {
  // Requests wait for each of these commits, so they are short.
  constexpr size_t kEventsInStep = 256;
  int64_t longest = 0;
  for (const Unfed& unfed : series_)
    longest = std::max(longest, decision_.features.series[unfed.index].span);
  // Not by the clock alone, or one that is ahead would leave events out for good.
  const int64_t now =
      std::min<int64_t>(wall_time(), std::stoll(log_.setting("trusted_time").value()));
  const int64_t oldest = now - longest - decision_.service.max_lateness;

  std::vector<Operation> operations;
  const int64_t after = std::ranges::min(series_, {}, &Unfed::paused_at).paused_at;
  log_.read_events(decision_.name, after, [&](const Entry& entry) {
    if (std::optional<Operation> operation = read_entry(entry, oldest))
      operations.push_back(std::move(*operation));
    if (operations.size() == kEventsInStep)
      stores_.store().restore_events(std::exchange(operations, {}));
  });
  if (!operations.empty()) stores_.store().restore_events(operations);
  stores_.store().summarise();

  std::vector<SeriesOrigin> origins;
  for (const Unfed& unfed : series_) {
    SeriesOrigin& origin = origins.emplace_back(unfed.origin);
    origin.unreadable_until = std::max(origin.unreadable_until, silent_until(unfed));
  }
  log_.resume_series(decision_.name, origins);
}

void WindowBuilder::note_fields(const Entry& entry, int32_t event_type, const JsonValue& inputs) {
  const std::vector<InputField>& fields = decision_.features.event_types[event_type].fields;
  Records& records = records_[{entry.version, entry.kind, event_type}];
  records.latest_time = std::max(records.latest_time, entry.time);
  records.name_field.resize(fields.size());
  for (size_t i = 0; i < fields.size(); ++i)
    records.name_field[i] = records.name_field[i] || names_input(inputs, fields[i].name);
}

int64_t WindowBuilder::silent_until(const Unfed& unfed) {
  // One that was given all of another's events knows as much as that did.
  if (unfed.origin.donor && unfed.origin.donor_reaches == INT64_MIN) return INT64_MIN;
  const Series& series = decision_.features.series[unfed.index];
  const EventType& event_type = decision_.features.event_types[series.event_type];
  const std::set<int32_t> slots = slots_read_by(series, decision_.features);
  int64_t until = INT64_MIN;
  for (const auto& [writer, records] : records_) {
    const auto& [version, kind, type] = writer;
    if (type != series.event_type || version == version_.hash()) continue;
    for (size_t i = 0; i < event_type.fields.size(); ++i) {
      const InputField& field = event_type.fields[i];
      if (!records.name_field[i] && !field.is_array() && slots.contains(field.slot) &&
          field.slot != event_type.time_slot)
        until = std::max(until, records.latest_time + 1);
    }
  }
  if (!series.outcome_slot) return until;
  for (const TimeSpan& span : log_.histories(decision_.name, std::string(kWithoutOutcomes)))
    until = std::max(until, span.last + 1);
  return until;
}

std::optional<Operation> WindowBuilder::read_entry(const Entry& entry, int64_t oldest) {
  // What a version recorded itself, its series were given then.
  const auto lacks = [&](const Unfed& unfed) {
    return unfed.paused_at == kDistrusted ||
           (entry.sequence > unfed.paused_at && entry.version != version_.hash());
  };
  if (std::ranges::none_of(series_, lacks)) return std::nullopt;
  const auto go_without = [&](std::optional<std::string_view> event_type) {
    for (Unfed& unfed : series_) {
      if (lacks(unfed) && event_type.value_or(unfed.origin.event_type) == unfed.origin.event_type)
        unfed.origin.unreadable_until = std::max(unfed.origin.unreadable_until, entry.time + 1);
    }
    return std::nullopt;
  };
  if (std::max(entry.time, entry.recorded) < oldest) return go_without(std::nullopt);

  const JsonValue& record = document_.parse(log_.body_of(entry));
  const JsonValue* named = entry.kind == EntryKind::Event ? record.find("event") : nullptr;
  const std::string_view name = named != nullptr ? named->text() : "";
  const std::optional<int32_t> event_type = named != nullptr ? version_.find_event_type(name) : 0;
  if (!event_type) return std::nullopt;
  const JsonValue& inputs = record.require("inputs", "the record");
  note_fields(entry, *event_type, inputs);

  Operation operation{.decision = entry.decision,
                      .tenant = entry.tenant,
                      .tenant_mask = mask_of_tenant(entry.tenant),
                      .event_key = log_.event_key_of(entry),
                      .request = entry.request,
                      .customer = entry.customer,
                      .sequence = entry.sequence,
                      .arrival = entry.recorded,
                      .order = entry.recorded,
                      .keep_ids = decision_.service.keep_ids,
                      .max_lateness = decision_.service.max_lateness};
  // An earlier version may not have had an input that this one's windows read.
  const Status read = attempt([&] {
    version_.read_event(
        *event_type, Inputs::of(inputs), entry.time, [](std::string_view) { return true; }, frame_);
    operation.time = event_id_in(entry).value_or(EventId()).shared_time.value_or(entry.time);
    version_.add_event(*event_type, frame_, operation);
    if (const JsonValue* outcome = record.find("outcome"))
      version_.add_outcome(frame_, outcome->text(), operation);
  });
  if (!read.ok()) return go_without(name);
  const auto has_it = [&](const auto& addition) {
    return std::ranges::none_of(series_, [&](const Unfed& unfed) {
      return unfed.origin.series == addition.series && lacks(unfed);
    });
  };
  std::erase_if(operation.accesses, has_it);
  std::erase_if(operation.edges, has_it);
  return operation.accesses.empty() ? std::nullopt : std::optional(std::move(operation));
}

void inherit_completeness(Store& shared, const Version& version,
                          std::span<const Deployment::VersionPtr> in_service) {
  for (size_t own = 0; own < version.series_ids().size(); ++own) {
    const Series& series = version.decision().features.series[own];
    const int64_t to = version.series_ids()[own];
    for (const Deployment::VersionPtr& other : in_service) {
      if (other->separates_tenants() != version.separates_tenants()) continue;
      for (size_t i = 0; i < other->series_ids().size(); ++i) {
        const Series& related = other->decision().features.series[i];
        const int64_t from = other->series_ids()[i];
        if (from != to && related.span >= series.span && related.keeps_as(series))
          shared.copy_series({version.decision().name, from, to, 0, series.kind, true});
      }
    }
  }
}

}  // namespace tael::decision
