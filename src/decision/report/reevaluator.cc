#include "decision/report/reevaluator.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/settings.h"
#include "decision/engine/archive.h"
#include "decision/folder/record.h"
#include "decision/report/file_decisions.h"

namespace tael::decision {

Reevaluator::Reevaluator(std::shared_ptr<const Decision> decision, LogReader& reader,
                         std::shared_ptr<const Backend> backend, std::vector<std::string>& notes)
    : decision_(std::move(decision)),
      evaluator_(decision_),
      reader_(reader),
      backend_(std::move(backend)),
      notes_(notes),
      features_(past_features(decision_->features)) {
  changed_[decision_->version];
}

const Evaluator* Reevaluator::decide(const LogRecord& logged, const JsonValue& record) {
  const ListsAsOf lists = lists_.as_seen_by(logged, record);
  try {
    restore_inputs(record, evaluator_);
  } catch (const Error& error) {
    if (!std::exchange(has_refused_, true)) {
      add_note(fmt::format("Version {:.12} refuses some recorded requests, such as {}: {}.",
                           decision_->version, in_quotes(record.require("id", "the record").text()),
                           error.what()),
               notes_);
    }
    return nullptr;
  }
  const std::vector<std::string> lacking = restore_features(record, evaluator_);
  Frame& frame = evaluator_.frame();
  const auto note_lacking = [&](const Lookup& lookup) {
    add_note(fmt::format("Some records lack the look-up '{}', so it takes its 'otherwise'. Run "
                         "that version as a shadow, and compare with {}.",
                         lookup.name, setting_name("--shadows")),
             notes_);
  };
  for (const Lookup& lookup : decision_->features.lookups) {
    if (lookup.column != nullptr && logged.entry.version != decision_->version) {
      lookup.read_column(decision_->service.max_age, frame);
    } else if (std::ranges::count(lacking, lookup.name) > 0) {
      lookup.go_without(Flaw::Unreachable, frame);
      note_lacking(lookup);
    }
  }
  evaluator_.finish(Stage::Lookups);
  for (const size_t index : changed_features(logged.entry)) {
    const auto computed = computed_.find({&logged.source, logged.entry.sequence});
    if (computed == computed_.end()) {
      frame.values[features_[index].slot] = Value::unavailable();
      continue;
    }
    const bool is_complete = frame.time - features_[index].span >= first_time_;
    frame.values[features_[index].slot] = computed->second[index];
    frame.origins[features_[index].slot].flaw = is_complete ? Flaw::None : Flaw::Incomplete;
  }
  evaluator_.settle_calls([&](const Lookup& lookup) {
    const JsonValue* flaws = record.find("notes");
    const JsonValue* flaw = flaws != nullptr ? flaws->find(lookup.name) : nullptr;
    if (flaw != nullptr && flaw->text() == flaw_name(Flaw::Unasked)) note_lacking(lookup);
  });
  evaluator_.finish(Stage::Windows);
  evaluator_.decide(std::nullopt, [] { return std::optional<CachedScore>(); });
  return &evaluator_;
}

std::vector<Reevaluator::PastFeature> Reevaluator::past_features(const FeatureSet& features) {
  std::vector<PastFeature> all;
  for (const Window& window : features.windows)
    all.push_back({window.name, window.definition, window.slot, window.span});
  for (const Subgraph& subgraph : features.subgraphs) {
    all.push_back({subgraph.name, subgraph.definition, subgraph.slot,
                   features.series[subgraph.series[0]].span});
  }
  return all;
}

const std::vector<size_t>& Reevaluator::changed_features(const Entry& entry) {
  const auto [known, is_new] = changed_.try_emplace(entry.version);
  if (!is_new || features_.empty()) return known->second;
  const std::vector<PastFeature> recorded = past_features(
      load_version_copy(reader_.version_copy(entry.version), {backend_, entry.decision})->features);
  for (size_t index = 0; index < features_.size(); ++index) {
    const PastFeature& feature = features_[index];
    const auto is_same = [&](const PastFeature& other) {
      return feature.name == other.name && feature.definition == other.definition;
    };
    if (std::ranges::any_of(recorded, is_same)) continue;
    known->second.push_back(index);
    add_note(fmt::format("The feature '{}' of version {:.12} was not recorded, so it is computed "
                         "from the requests and the events in the log.",
                         feature.name, decision_->version),
             notes_);
  }
  if (!known->second.empty() && computed_.empty()) compute_features(entry);
  return known->second;
}

// From all the decision's records, whichever of them are being compared.
void Reevaluator::compute_features(const Entry& like) {
  // An event may be in the log twice, or as a decision too, and counts once.
  using Identity = std::tuple<int32_t, std::string, int64_t, int64_t>;
  const auto identity_of = [&](int32_t event_type, const Entry& entry) {
    const bool shares_ids = decision_->service.tenants == Tenants::Shared;
    const bool has_own_time = decision_->features.event_types[event_type].time_slot.has_value();
    return Identity(event_type, shares_ids ? "" : entry.tenant, entry.id_key,
                    has_own_time ? entry.time : 0);
  };
  std::set<Identity> counted;
  LogFilter requests{.kinds = {like.kind}, .decision = like.decision};
  // Each shadow has every request.
  if (like.kind == EntryKind::Shadow) requests.version = like.version;
  reader_.scan(requests, {.opens_records = false}, [&](const LogRecord& logged) {
    counted.insert(identity_of(0, logged.entry));
    return true;
  });

  const Vault no_key;
  const Version version(decision_, no_key);
  Evaluator checker(decision_);
  JsonDocument document;
  std::vector<PastEvent> events;
  std::vector<Place> places;
  const auto add = [&](const LogRecord& logged) {
    const Entry& entry = logged.entry;
    const bool is_event = entry.kind == EntryKind::Event;
    if (entry.is_erased || (!is_event && !entry.version.starts_with(requests.version))) return;
    const JsonValue& record = document.parse(logged.json);
    const JsonValue* named = is_event ? record.find("event") : nullptr;
    const std::optional<int32_t> type = named ? version.find_event_type(named->text()) : 0;
    if (!type || (is_event && !counted.insert(identity_of(*type, entry)).second)) return;
    const Inputs inputs = Inputs::of(record.require("inputs", "the record"));
    try {
      events.push_back(is_event ? past_event(version, *type, inputs, entry.time)
                                : past_request(inputs, entry.time, checker));
    } catch (const Error&) {
      return;  // This version would have refused it, and so counted it in no window.
    }
    events.back().tenant = entry.tenant;
    if (const JsonValue* outcome = record.find("outcome")) events.back().outcome = outcome->text();
    places.emplace_back(&logged.source, entry.sequence);
    first_time_ = std::min(first_time_, entry.time);
  };
  reader_.for_each({.kinds = {like.kind, EntryKind::Event}, .decision = like.decision}, add);
  compute_history(
      decision_, events, HistoryOrder::Arrival,
      [&](size_t index) { return fmt::format("entry {}", places[index].second); },
      [&](size_t index, Evaluator& evaluator) {
        std::vector<Value>& values = computed_[places[index]];
        for (const PastFeature& feature : features_)
          values.push_back(computed_texts_.keep(evaluator.frame().values[feature.slot]));
      });
}

}  // namespace tael::decision
