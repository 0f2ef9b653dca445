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
    if (field.is_array() || field.slot == requests.customer_slot) continue;
    follow("input", field.name, {"inputs", field.name}, field.type, !field.choices.empty());
  }
  for (const FeatureSet::Feature& feature : decision.features.listed) {
    if (feature.is_subgraph) continue;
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

void Drift::add_baseline(const JsonValue& record, std::span<const std::string> other_models) {
  add(record, other_models, true);
  if (++baseline_count_ == kMostSampled) freeze();
}

void Drift::add_recent(const JsonValue& record, std::span<const std::string> other_models) {
  freeze();
  add(record, other_models, false);
  ++recent_count_;
}

void Drift::add(const JsonValue& record, std::span<const std::string> other_models,
                bool is_baseline) {
  for (Track& track : tracks_) {
    if (track.shift.kind == "score" && std::ranges::count(other_models, track.path[1]) > 0)
      continue;
    const JsonValue* json = member_at(record, track.path);
    if (!json && track.shift.kind == "feature" && !has_feature(record, track.shift.name)) continue;
    const Value value = json ? value_from_json(*json, track.type).value_or(Value()) : Value();
    std::vector<int64_t>& counts = is_baseline ? track.shift.expected : track.shift.actual;
    if (!track.is_number()) {
      const size_t bin = track.find_text(value, is_baseline);
      ++counts[bin];
      continue;
    }
    const double number = !value.is_present()            ? NAN
                          : track.type == Type::Duration ? static_cast<double>(value.micros()) / 1e6
                                                         : value.number();
    if (is_frozen_)
      ++counts[track.bins.find(number)];
    else
      track.sample.push_back(number);
  }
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
    if (!track.is_number()) order_texts(shift);
    shift.psi = psi(shift.expected, shift.actual, options_.psi_floor);
  }
  return all;
}

}  // namespace tael::decision
