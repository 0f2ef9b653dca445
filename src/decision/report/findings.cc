// What a report's reader should look at first.

#include <algorithm>

#include "decision/report/report.h"

namespace tael::decision {
namespace {

using page::show_share;
using page::Tone;

void find_impacts(const Report& report, std::vector<page::Cell>& found) {
  for (const Split& split : report.splits) {
    for (const Split::Group& group : split.groups) {
      const std::string_view verdict = split.verdict(group);
      if (verdict != "adverse" && verdict != "watch") continue;
      const Estimate& ratio = group.impact_ratio;
      found.push_back(
          {fmt::format("Split by {}, {} is approved at {:.2f} times the rate of {} "
                       "({:.2f} to {:.2f}), which is under four fifths.",
                       split.by, in_quotes(group.name), ratio.value,
                       in_quotes(split.groups[*split.reference].name), ratio.low, ratio.high),
           verdict == "adverse" ? Tone::Bad : Tone::Warning});
    }
  }
}

void find_shifts(const Report& report, std::vector<page::Cell>& found) {
  if (std::min(report.baseline_count, report.recent_count) < kLeastForPsi) return;
  for (const auto& [verdict, words, tone] :
       {std::tuple("action", "over 0.25", Tone::Bad),
        std::tuple("watch", "from 0.10 to 0.25", Tone::Warning)}) {
    std::vector<std::string> names;
    for (const Shift& shift : report.shifts) {
      if (psi_verdict(shift.psi) == verdict) names.push_back(shift.name);
    }
    if (!names.empty())
      found.push_back({fmt::format("The PSI is {} for {}.", words, list_in_quotes(names)), tone});
  }
}

// Among many cases even a slight error is more than chance, so it must be a tenth of the rate too.
void find_miscalibration(const Report& report, std::vector<page::Cell>& found) {
  for (const ModelPower& model : report.models) {
    const Performance& all = model.overall;
    if (!all.is_probability || !Split::can_judge(all)) continue;
    const Estimate actual = Share{all.cases.bad, all.cases.labelled}.estimate();
    const double predicted = all.mean_score;
    if ((predicted < actual.low || predicted > actual.high) &&
        std::abs(predicted - actual.value) > actual.value / 10) {
      found.push_back({fmt::format("The model {} ({}) predicted a bad rate of {}, and it was {}.",
                                   in_quotes(model.name), model.file, show_share(predicted),
                                   show_share(actual.value)),
                       Tone::Warning});
    }
  }
}

void find_loose_ends(const Report& report, std::vector<page::Cell>& found) {
  for (const auto& [cause, cases] : report.fallbacks.most_first()) {
    found.push_back({fmt::format("{} of the decisions took a fallback, for {}.",
                                 show_share(share_of(cases.count, report.cases.count)), cause),
                     Tone::Warning});
  }
  const Settlement& settlement = report.settlement;
  if (const int64_t open = settlement.referrals - settlement.settled; open > 0) {
    found.push_back({fmt::format("No review is on record for {} of {}.", open,
                                 counted(settlement.referrals, "referral"))});
  }
  std::vector<std::string> idle;
  for (const auto& [name, cases] : report.rules.rows()) {
    if (cases.count == 0) idle.push_back(name);
  }
  if (!idle.empty()) {
    found.push_back({fmt::format("The rule{} {} never fired.", idle.size() == 1 ? "" : "s",
                                 list_in_quotes(idle))});
  }
}

}  // namespace

std::vector<page::Cell> Report::findings() const {
  std::vector<page::Cell> found;
  for (const auto find : {find_impacts, find_shifts, find_miscalibration, find_loose_ends})
    find(*this, found);
  std::ranges::stable_sort(found, std::greater(), &page::Cell::tone);
  return found;
}

}  // namespace tael::decision
