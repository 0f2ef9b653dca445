#include "decision/report/drift.h"

#include <algorithm>
#include <numeric>

#include "decision/report/tally.h"

namespace tael::decision {
namespace {

constexpr size_t kMissingBin = 0;
constexpr size_t kOtherBin = 1;
constexpr size_t kFirstTextBin = 2;
constexpr size_t kMostTexts = 50;
// Undeclared texts are shown only if so many records share each, on average.
constexpr int64_t kLeastRecordsInText = 10;

const JsonValue* member_at(const JsonValue& record, const std::vector<std::string>& path) {
  const JsonValue* found = &record;
  for (const std::string& key : path) found = found != nullptr ? found->find(key) : nullptr;
  return found;
}

// A record lists every feature of its version, the missing ones too.
bool has_feature(const JsonValue& record, std::string_view name) {
  for (const JsonValue& feature : record.require("features", "the record")) {
    if (feature.key() == name) return true;
  }
  return false;
}

// A duration is in seconds.
double number_in(const Value& value) {
  if (!value.is_present()) return NAN;
  return value.type() == Type::Duration ? static_cast<double>(value.micros()) / 1e6
                                        : value.number();
}

// Puts the two special bins last.
void order_texts(Shift& shift) {
  std::vector<size_t> order(shift.labels.size() - kFirstTextBin);
  std::iota(order.begin(), order.end(), kFirstTextBin);
  std::ranges::sort(order, {}, [&](size_t bin) { return shift.labels[bin]; });
  order.insert(order.end(), {kOtherBin, kMissingBin});
  const Shift given = shift;
  for (size_t i = 0; i < order.size(); ++i) {
    shift.labels[i] = given.labels[order[i]];
    shift.expected[i] = given.expected[order[i]];
    shift.actual[i] = given.actual[order[i]];
  }
}

}  // namespace

void Shift::write(JsonWriter& json) const {
  write_number("psi", psi, json.begin_object().member("name", name).member("kind", kind));
  if (!std::isnan(psi)) json.member("verdict", psi_verdict(psi));
  json.key("bins").array(labels);
  if (!edges.empty()) json.key("edges").array(edges);
  json.key("expected").array(expected).key("actual").array(actual).end_object();
}

size_t Drift::Track::find_text(const Value& value, bool may_add) {
  if (!value.is_present()) return kMissingBin;
  const std::string_view text =
      type == Type::String ? value.string() : (value.boolean() ? "true" : "false");
  const auto found = std::find(shift.labels.begin() + kFirstTextBin, shift.labels.end(), text);
  if (found != shift.labels.end()) return found - shift.labels.begin();
  if (!may_add && !is_listed) return kOtherBin;
  has_many_texts |= !is_listed && shift.labels.size() == kFirstTextBin + kMostTexts;
  if (has_many_texts) return kOtherBin;
  shift.labels.emplace_back(text);
  shift.expected.push_back(0);
  shift.actual.push_back(0);
  return shift.labels.size() - 1;
}

Drift::Drift(const Decision& decision, const DriftOptions& options) : options_(options) {
  follow("outcome", "outcome", {"outcome"}, Type::String, true);
  for (const DecisionModel& model : decision.models) {
    for (const DecisionModel::Variable& variable : model.variables) {
      // A margin and points rise or fall with the score, so they would say the same again.
      if (variable.name == "margin" || variable.name == "points") continue;
      follow("score", model.name + "." + variable.name, {"scores", model.name, variable.name},
             variable.type, variable.name == "label");
    }
  }
  const EventType& requests = decision.features.requests();
  for (const InputField& field : requests.fields) {
    if (field.is_array() || is_nested(field.type) || field.slot == requests.customer_slot) continue;
    follow("input", field.name, {"inputs", field.name}, field.type, !field.choices.empty());
  }
  for (const FeatureSet::Feature& feature : decision.features.listed) {
    if (feature.is_tensors) continue;
    follow("feature", feature.name, {"features", feature.name}, feature.type);
  }
}

void Drift::follow(std::string kind, std::string name, std::vector<std::string> path, Type type,
                   bool is_listed) {
  if (type == Type::Timestamp) return;
  tracks_.push_back({{std::move(name), std::move(kind), {"missing", "other"}, {}, {0, 0}, {0, 0}},
                     std::move(path),
                     type,
                     is_listed || type == Type::Bool});
}

std::optional<Value> Drift::Track::read(const JsonValue& record,
                                        std::span<const std::string> other_models) const {
  if (shift.kind == "score" && std::ranges::count(other_models, path[1]) > 0) return std::nullopt;
  const JsonValue* json = shift.kind == "input"
                              ? find_input(record.require("inputs", "the record"), shift.name)
                              : member_at(record, path);
  if (!json && shift.kind == "feature" && !has_feature(record, shift.name)) return std::nullopt;
  return json ? value_from_json(*json, type).value_or(Value()) : Value();
}

void Drift::add_baseline(const JsonValue& record, std::span<const std::string> other_models) {
  for (Track& track : tracks_) {
    const std::optional<Value> value = track.read(record, other_models);
    if (!value) continue;
    if (track.is_number() && !is_frozen_) {
      track.sample.push_back(number_in(*value));
      continue;
    }
    const size_t bin =
        track.is_number() ? track.bins.find(number_in(*value)) : track.find_text(*value, true);
    ++track.shift.expected[bin];
  }
  if (++baseline_count_ == kMostSampled) freeze();
}

void Drift::add_later(const JsonValue& record, std::span<const std::string> other_models,
                      bool is_recent, size_t period) {
  freeze();
  for (Track& track : tracks_) {
    const std::optional<Value> value = track.read(record, other_models);
    if (!value) continue;
    const size_t bin =
        track.is_number() ? track.bins.find(number_in(*value)) : track.find_text(*value, false);
    track.shift.actual[bin] += is_recent ? 1 : 0;
    track.by_period.resize(std::max(track.by_period.size(), period + 1));
    track.by_period[period].resize(track.shift.actual.size());
    ++track.by_period[period][bin];
  }
  recent_count_ += is_recent ? 1 : 0;
}

void Drift::freeze() {
  if (std::exchange(is_frozen_, true)) return;
  for (Track& track : tracks_) {
    if (!track.is_number()) continue;
    track.bins = Bins::of_quantiles(track.sample, options_.bins);
    Shift& shift = track.shift;
    shift.edges = track.bins.edges();
    shift.expected = track.bins.histogram(std::exchange(track.sample, {}));
    shift.actual.assign(track.bins.size(), 0);
    shift.labels.clear();
    for (size_t bin = 0; bin < track.bins.size(); ++bin)
      shift.labels.push_back(track.bins.label(bin));
  }
}

std::vector<Shift> Drift::shifts() {
  freeze();
  std::vector<Shift> all;
  for (const Track& track : tracks_) {
    const int64_t texts = std::ssize(track.shift.labels) - kFirstTextBin;
    const bool tells_apart = track.has_many_texts || texts * kLeastRecordsInText > baseline_count_;
    if (!track.is_number() && !track.is_listed && tells_apart) continue;
    Shift& shift = all.emplace_back(track.shift);
    for (std::vector<int64_t> counts : track.by_period) {
      counts.resize(shift.expected.size());
      shift.psi_by_period.push_back(psi(shift.expected, counts, options_.psi_floor));
    }
    if (!track.is_number()) order_texts(shift);
    shift.psi = psi(shift.expected, shift.actual, options_.psi_floor);
  }
  return all;
}

}  // namespace tael::decision
