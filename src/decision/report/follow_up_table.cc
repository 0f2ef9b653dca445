#include "decision/report/follow_up_table.h"

#include "decision/log/follow_up.h"

namespace tael::decision {

FollowUpTable::Prices FollowUpTable::prices_in(const JsonValue& answer_or_review) {
  Prices prices;
  if (const JsonValue* outputs = answer_or_review.find("outputs")) {
    for (const JsonValue& output : *outputs) {
      if (const auto price = output.to_number<double>()) prices.emplace(output.key(), *price);
    }
  }
  return prices;
}

FollowUpTable::FollowUpTable(LogReader& reader, const LogFilter& decisions, int64_t as_of) {
  const LogFilter filter{.kinds = {EntryKind::Review, EntryKind::Outcome},
                         .decision = decisions.decision,
                         .tenant = decisions.tenant};
  JsonDocument document;
  reader.for_each(filter, [&](const LogRecord& record) {
    const Entry& entry = record.entry;
    if (entry.is_erased) return;
    const bool is_wanted =
        entry.time >= decisions.requested_since && entry.time < decisions.requested_until;
    const JsonValue& body = document.parse(record.json);
    if (entry.kind == EntryKind::Review) {
      if (is_wanted)
        reviews_.try_emplace(case_number(entry),
                             Reviewed{Review::in(body).outcome, prices_in(body)});
      return;
    }
    const LaterOutcome outcome = LaterOutcome::in(body);
    has_outcomes_ = true;
    has_good_outcomes_ |= !outcome.is_bad;
    if (is_wanted && outcome.time <= as_of)
      outcomes_[case_number(entry)] = {outcome.is_bad, outcome.amount.value_or(0)};
  });
}

const FollowUpTable::Reviewed* FollowUpTable::review_of(const Entry& decided) const {
  const auto found = reviews_.find(case_number(decided));
  return found == reviews_.end() ? nullptr : &found->second;
}

const FollowUpTable::Outcome* FollowUpTable::outcome_of(const Entry& decided) const {
  const auto found = outcomes_.find(case_number(decided));
  return found == outcomes_.end() ? nullptr : &found->second;
}

}  // namespace tael::decision
