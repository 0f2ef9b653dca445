#include "decision/report/reevaluator.h"

#include <algorithm>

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
      notes_(notes) {
  changed_windows_[decision_->version];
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
                         "that version as a shadow, and compare with --shadows.",
                         lookup.name),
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
  for (const size_t index : changed_windows(logged.entry)) {
    const auto computed = windows_.find({&logged.source, logged.entry.sequence});
    const int32_t slot = decision_->features.windows[index].slot;
    frame.values[slot] =
        computed == windows_.end() ? Value::unavailable() : computed->second[index];
  }
  evaluator_.settle_calls([&](const Lookup& lookup) {
    const JsonValue* flaws = record.find("notes");
    const JsonValue* flaw = flaws != nullptr ? flaws->find(lookup.name) : nullptr;
    if (flaw != nullptr && flaw->text() == flaw_name(Flaw::Unasked)) note_lacking(lookup);
  });
  evaluator_.finish(Stage::Windows);
  for (const Subgraph& subgraph : decision_->features.subgraphs) {
    if (frame.origins[subgraph.slot].flaw != Flaw::Invalid &&
        std::ranges::count(lacking, subgraph.name) == 0)
      continue;
    add_note(
        fmt::format("Some records lack the subgraph '{}' as version {:.12} defines it, so that "
                    "takes its fallback for them, and their swaps mean nothing. Run it as a "
                    "shadow, and compare with --shadows.",
                    subgraph.name, decision_->version),
        notes_);
  }
  evaluator_.decide(std::nullopt, [] { return std::optional<CachedScore>(); });
  return &evaluator_;
}

const std::vector<size_t>& Reevaluator::changed_windows(const Entry& entry) {
  const auto [known, is_new] = changed_windows_.try_emplace(entry.version);
  const FeatureSet& features = decision_->features;
  if (!is_new || features.windows.empty()) return known->second;
  const auto recorder =
      load_version_copy(reader_.version_copy(entry.version), {backend_, entry.decision});
  for (size_t index = 0; index < features.windows.size(); ++index) {
    const Window& window = features.windows[index];
    const auto is_same = [&](const Window& other) {
      return window.name == other.name && window.definition == other.definition;
    };
    if (std::ranges::any_of(recorder->features.windows, is_same)) continue;
    known->second.push_back(index);
    const int32_t event_type = features.series[window.series].event_type;
    add_note(fmt::format(
                 "The window '{}' of version {:.12} was not recorded, so it is computed from "
                 "the requests in the log{}.",
                 window.name, decision_->version,
                 event_type == 0 ? "" : ", which has no " + features.event_types[event_type].name),
             notes_);
  }
  if (!known->second.empty() && windows_.empty()) compute_windows(entry);
  return known->second;
}

// From all the decision's records, whichever of them are being compared.
void Reevaluator::compute_windows(const Entry& like) {
  Evaluator checker(decision_);
  JsonDocument document;
  std::vector<PastEvent> events;
  std::vector<Place> places;
  LogFilter all{.kinds = {like.kind}, .decision = like.decision};
  if (like.kind == EntryKind::Shadow) all.version = like.version;  // Each shadow has every request.
  reader_.for_each(all, [&](const LogRecord& logged) {
    if (logged.entry.is_erased) return;
    const Inputs inputs = Inputs::of(document.parse(logged.json).require("inputs", "the record"));
    try {
      events.push_back(past_request(inputs, logged.entry.time, checker));
      events.back().tenant = logged.entry.tenant;
    } catch (const Error&) {
      return;  // This version would have refused it, and so counted it in no window.
    }
    places.emplace_back(&logged.source, logged.entry.sequence);
  });
  compute_history(
      decision_, events, HistoryOrder::Arrival,
      [&](size_t index) { return fmt::format("entry {}", places[index].second); },
      [&](size_t index, Evaluator& evaluator) {
        std::vector<Value>& values = windows_[places[index]];
        for (const Window& window : decision_->features.windows)
          values.push_back(window_texts_.keep(evaluator.frame().values[window.slot]));
      });
}

}  // namespace tael::decision
