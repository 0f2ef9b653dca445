#include "decision/desk/version.h"

#include <algorithm>

#include "base/error.h"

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
  for (const Series& series : decision_->features.series)
    series_ids_.push_back(sha256_of_parts({decision_->name, series.definition}).number());
  borrow();  // So that the first request does not wait for one.
}

std::optional<int32_t> Version::find_stream(std::string_view name) const {
  const std::vector<Stream>& streams = decision_->features.streams;
  const auto found = std::ranges::find(streams, name, &Stream::name);
  if (found != streams.end()) return static_cast<int32_t>(found - streams.begin());
  return name == decision_->name ? std::optional(0) : std::nullopt;
}

std::string Version::customer_in(int32_t stream, const JsonValue& inputs) const {
  const Stream& source = decision_->features.streams[stream];
  std::string text;
  for (const InputField& field : source.fields) {
    const JsonValue* member =
        !field.is_array() && field.slot == source.customer_slot ? inputs.find(field.name) : nullptr;
    if (member != nullptr)
      append_value(value_from_json(*member, field.type).value_or(Value()), text);
  }
  return text;
}

Claim Version::start_claim(int32_t stream, const RequestBody& body, std::string_view tenant) const {
  const std::string_view source =
      stream == 0 ? std::string_view() : decision_->features.streams[stream].name;
  const std::string customer = customer_in(stream, *body.inputs);
  const Digest event = vault_.digest({"event", decision_->name, source, tenant, body.id});
  const std::vector<Remedy>& remedies = decision_->service.remedies_for(Cause::StoreError);
  return {.decision = decision_->name,
          .tenant = std::string(tenant),
          .id_key = id_key_of(vault_, body.id),
          .event_key = std::string(event.view(Entry::kKeyBytes)),
          .request = body.digest(vault_),
          .customer = customer.empty() ? "" : customer_key_of(vault_, customer),
          .is_own_stream = stream == 0,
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

void Version::read_event(int32_t stream, const JsonValue& inputs, int64_t arrival,
                         FunctionRef<bool(std::string_view)> is_known, Frame& frame) const {
  decision_->features.streams[stream].read(inputs, Stream::Purpose::Event, arrival, is_known,
                                           frame);
  if (stream == 0) derive(decision_->features.derived, Stage::Inputs, frame);
  check_lead(frame.time);
}

size_t Version::touch_for(int32_t series, std::string_view key, Claim& claim) const {
  // The series comes last, so that all the windows of one key lie together, on one page of the
  // disk.
  const Digest digest = vault_.digest({"key", decision_->name, key});
  const std::string bytes = std::string(digest.view(12)).append(Packed(series_ids_[series]));
  const size_t index = std::ranges::find(claim.touches, bytes, &Touch::key) - claim.touches.begin();
  if (index == claim.touches.size()) {
    claim.touches.push_back({series_ids_[series], bytes, decision_->features.series[series].span});
  }
  return index;
}

void Version::add_event(int32_t stream, const Frame& event, Claim& claim) const {
  std::string key;
  for (int32_t i = 0; i < std::ssize(series_ids_); ++i) {
    const Series& series = decision_->features.series[i];
    key.clear();
    if (series.stream == stream && series.edge_values) add_edge(i, event, claim);
    if (series.stream != stream || series.edge_values || !append_key(series.key, event, key))
      continue;
    if (const std::optional<Value> value = series.value_of(event)) {
      Touch& touch = claim.touches[touch_for(i, key, claim)];
      if (!touch.adds) touch.adds = as_stored(*value, vault_);
    }
  }
}

std::vector<Version::Sight> Version::add_reads(Frame& request, Claim& claim) const {
  std::vector<Sight> sights;
  std::string key;
  for (const Window& window : decision_->features.windows) {
    Sight& sight = sights.emplace_back();
    key.clear();
    request.values[window.slot] = {};
    request.origins[window.slot] = {};
    if (!append_key(window.key, request, key)) continue;
    const std::optional<int64_t> start = window.start(request);
    request.values[window.slot] = Value::unavailable();
    request.origins[window.slot].flaw = start ? Flaw::Unreachable : Flaw::Invalid;
    if (!start) continue;
    sight = {touch_for(window.series, key, claim), *start};
    std::optional<int64_t>& from = claim.touches[*sight.touch].reads_from;
    from = std::min(from.value_or(*start), *start);
  }
  add_graph_reads(request, claim);
  return sights;
}

void Version::settle_window(size_t index, const Sight& sight, const Claim& claim,
                            const EventList& events, int64_t complete_from, Frame& request) const {
  const Window& window = decision_->features.windows[index];
  const Touch& touch = claim.touches[*sight.touch];
  // The request's own event may be there already, from history or from its live decision.
  const Event own = claim.event(touch);
  std::optional<EventList> others;
  if (touch.adds && events.has(own.time, own.id)) others.emplace(events).remove(own.time, own.id);
  request.values[window.slot] =
      window.compute(others ? *others : events, sight.start, request.time, touch.adds);
  request.origins[window.slot].flaw = sight.start < complete_from ? Flaw::Incomplete : Flaw::None;
}

void Version::settle_windows(const std::vector<Sight>& sights, const Claim& claim, const Turn& turn,
                             Frame& request) const {
  for (size_t i = 0; i < sights.size(); ++i) {
    if (const std::optional<size_t> touch = sights[i].touch)
      settle_window(i, sights[i], claim, turn.events(*touch), turn.complete_from(*touch), request);
  }
}

}  // namespace tael::decision
