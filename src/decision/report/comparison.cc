#include "decision/report/comparison.h"

#include <algorithm>

#include "base/settings.h"
#include "base/strings.h"
#include "decision/report/file_decisions.h"
#include "decision/report/follow_up_table.h"
#include "decision/report/reevaluator.h"
#include "table/table_writer.h"

namespace tael::decision {

Comparison::Result::Result(const Evaluator* evaluator) : outcome("(refused)") {
  if (evaluator == nullptr) return;
  const Verdict& verdict = evaluator->verdict();
  if (!verdict.is_refusal()) outcome = verdict.outcome;
  fired = verdict.fired;
  fell_back = verdict.failure.has_value();
  const auto add = [&](const std::string& name, const Value& value) {
    OutputValue& output = outputs[name];
    append_value(value, output.text);
    if (value.is_present() && value.type() == Type::Number) output.number = value.number();
  };
  const Decision& decision = evaluator->decision();
  for (size_t i = 0; i < verdict.outputs.size(); ++i) {
    if (verdict.outputs[i]) add(decision.outputs[i].name, *verdict.outputs[i]);
  }
}

Comparison::Comparison(std::shared_ptr<const Decision> old_version,
                       std::shared_ptr<const Decision> new_version, Options options)
    : options_(std::move(options)), sides_{{{std::move(old_version)}, {std::move(new_version)}}} {
  for (Side& side : sides_) {
    for (const Rule& rule : side.decision->rules) side.rules[rule.name];
  }
}

void Comparison::add_log(LogReader& reader, LogFilter filter,
                         const std::shared_ptr<const Backend>& backend) {
  if (filter.decision.empty()) filter.decision = sides_[0].decision->name;
  Reevaluator by_old(sides_[0].decision, reader, backend, notes_);
  Reevaluator by_new(sides_[1].decision, reader, backend, notes_);
  const FollowUpTable follow_ups(reader, filter);
  // Bad outcomes alone would make every bad rate 100%.
  const bool uses_outcomes = follow_ups.has_good_outcomes();
  if (follow_ups.has_outcomes() && !uses_outcomes)
    notes_.emplace_back("Only bad outcomes are on record, so they give no bad rates here.");
  JsonDocument document;
  const int64_t all = reader.for_each(filter, [&](const LogRecord& logged) {
    if (logged.entry.is_erased) return;
    const JsonValue& record = document.parse(logged.json);
    const auto* outcome = uses_outcomes ? follow_ups.outcome_of(logged.entry) : nullptr;
    add(record.require("id", "the record").text(),
        {Result(by_old.decide(logged, record)), Result(by_new.decide(logged, record))},
        outcome != nullptr ? std::optional(outcome->is_bad) : std::nullopt);
  });
  if (requests_ == 0) {
    fail(ErrorCode::NotFound, "there is no such record of {}; {} names another",
         in_quotes(filter.decision), setting_name("--decision"));
  }
  if (all > requests_)
    notes_.push_back(fmt::format("Left out: {}.", counted(all - requests_, "erased record")));
}

void Comparison::add_file(const std::string& path, const RequestFileOptions& options) {
  std::vector<std::pair<std::string, std::array<Result, 2>>> rows;
  for (size_t side = 0; side < sides_.size(); ++side) {
    const auto keep = [&](size_t row, const std::string& id, const Evaluator* evaluator) {
      rows.resize(std::max(rows.size(), row + 1));
      rows[row].first = id;
      rows[row].second[side] = Result(evaluator);
    };
    decide_file(
        sides_[side].decision, path, options, notes_,
        [&](size_t row, const std::string& id, const Evaluator& evaluator) {
          keep(row, id, &evaluator);
        },
        [&](size_t row, const std::string& id) { keep(row, id, nullptr); });
  }
  for (const auto& [id, results] : rows) add(id, results);
}

void Comparison::add(std::string_view id, const std::array<Result, 2>& results,
                     std::optional<bool> is_bad) {
  if (const auto label = options_.labels != nullptr ? options_.labels->is_bad(id) : std::nullopt)
    is_bad = label;
  has_labels_ |= is_bad || options_.labels != nullptr;
  ++requests_;
  moves_[{results[0].outcome, results[1].outcome}].add(is_bad);
  std::array<std::vector<std::string>, 2> rules;
  for (size_t i = 0; i < sides_.size(); ++i) {
    Side& side = sides_[i];
    side.outcomes[results[i].outcome].add(is_bad);
    side.fallbacks += results[i].fell_back;
    for (const int32_t rule : results[i].fired)
      side.rules[rules[i].emplace_back(side.decision->rules[rule].name)].add(is_bad);
  }
  const bool is_swap = results[0].outcome != results[1].outcome;
  const std::vector<std::string> changes = add_outputs(results);
  with_other_outputs_ += !is_swap && !changes.empty();
  if (!options_.lists_swaps || (!is_swap && changes.empty())) return;
  swaps_.push_back({std::string(id), results[0].outcome, results[1].outcome, join(rules[0], "; "),
                    join(rules[1], "; "), join(changes, "; ")});
}

void Comparison::write_swaps(const std::string& path) const {
  TableWriter writer(path, {{"id"}, {"old"}, {"new"}, {"old_rules"}, {"new_rules"}, {"outputs"}});
  TableWriter::Part part = writer.make_part();
  for (const auto& cells : swaps_) part.add_texts(cells);
  writer.write(part);
  writer.commit();
}

std::vector<std::string> Comparison::add_outputs(const std::array<Result, 2>& results) {
  std::map<std::string, std::array<OutputValue, 2>> both;
  for (size_t side = 0; side < results.size(); ++side) {
    for (const auto& [name, value] : results[side].outputs) both[name][side] = value;
  }
  std::vector<std::string> changes;
  const auto shown = [](const OutputValue& value) {
    return value.text.empty() ? "none" : value.text;
  };
  for (const auto& [name, values] : both) {
    const bool differs = values[0].text != values[1].text;
    if (differs)
      changes.push_back(fmt::format("{}: {} -> {}", name, shown(values[0]), shown(values[1])));
    if (results[0].outcome != results[1].outcome) continue;
    OutputChange& change = outputs_[name];
    ++change.given;
    change.changed += differs;
    if (!std::isfinite(values[0].number) || !std::isfinite(values[1].number)) continue;
    ++change.numbers;
    for (size_t side = 0; side < values.size(); ++side) change.totals[side] += values[side].number;
  }
  return changes;
}

int64_t Comparison::swapped() const {
  int64_t count = 0;
  for (const auto& [move, cases] : moves_) count += move.first == move.second ? 0 : cases.count;
  return count;
}

std::vector<std::string> Comparison::names_in(Tally Side::* tally) const {
  std::vector<std::string> names;
  for (const Side& side : sides_) {
    for (const auto& [name, cases] : (side.*tally).rows()) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

}  // namespace tael::decision
