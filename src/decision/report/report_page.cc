#include <algorithm>
#include <numeric>
#include <set>

#include "base/version.h"
#include "decision/features/outcome_words.h"
#include "decision/report/report.h"

namespace tael::decision {
namespace {

using page::Page;
using page::show_number;
using page::show_share;

std::string show_index(double index) {
  return std::isnan(index) ? show_number(index) : fmt::format("{:.3f}", index);
}

page::Tone tone_of(double psi) {
  const std::string_view verdict = psi_verdict(psi);
  if (verdict.empty()) return page::Tone::Plain;
  return verdict == "stable"  ? page::Tone::Good
         : verdict == "watch" ? page::Tone::Warning
                              : page::Tone::Bad;
}

page::Cell cell_of(const Estimate& estimate, std::string (*show)(double),
                   page::Tone tone = page::Tone::Plain) {
  page::Cell cell{show(estimate.value), tone};
  if (estimate.low < estimate.high)
    cell.remark = fmt::format("({} to {})", show(estimate.low), show(estimate.high));
  return cell;
}

// With only a few cases in each bin, a month's PSI is large by chance, and would dwarf the others.
double psi_to_show(const Report& report, const Shift& shift, size_t month) {
  constexpr int64_t kLeastInBin = 5;
  const bool has_enough =
      report.months[month].cases.count >= kLeastInBin * report.drift_options.bins;
  return has_enough ? shift.psi_in(month) : NAN;
}

// As in the console, a decline is red and a referral is amber. The commonest other is green.
page::Tint tint_of(std::string_view outcome, std::set<page::Tint>& taken) {
  const page::Tint tint = turns_down(outcome)    ? page::Tint::Red
                          : is_referral(outcome) ? page::Tint::Amber
                                                 : page::Tint::Green;
  for (const page::Tint each : {tint, page::Tint::Blue, page::Tint::Violet}) {
    if (taken.insert(each).second) return each;
  }
  return page::Tint::Grey;
}

bool is_main_score(const Shift& shift) {
  return shift.kind == "score" && shift.name.ends_with(".score");
}

// The file is named only where a model has had several.
std::string title_of(const Report& report, const ModelPower& model) {
  if (std::ranges::count(report.models, model.name, &ModelPower::name) == 1) return model.name;
  return fmt::format("{} ({}, {:.8})", model.name, model.file, model.versions[0]);
}

void add_summary(const Report& report, Page& out) {
  out.paragraph(
      fmt::format("Requests from {:.10} to {:.10}, in UTC{}. Made by Tael {}, as of {:.10}.",
                  format_timestamp(report.first_time), format_timestamp(report.last_time),
                  report.erased == 0 ? "" : fmt::format(", without {} erased", report.erased),
                  version(), format_timestamp(*report.maturity.as_of)));
  std::vector<page::Figure> figures = {{"Decisions", show_number(report.cases.count)}};
  const Settlement& settlement = report.settlement;
  if (settlement.approved > 0)
    figures.push_back({"Approved", show_share(share_of(settlement.approved, report.cases.count))});
  if (settlement.referrals > 0)
    figures.push_back({"Referred", show_share(share_of(settlement.referrals, report.cases.count))});
  if (!report.reviews.empty())
    figures.push_back({"Overridden", show_share(settlement.overrides.estimate().value)});
  Share matured;
  for (const Vintage& month : report.months)
    matured = {matured.count + month.cases.bad, matured.total + month.cases.labelled};
  if (matured.total > 0)
    figures.push_back({"Matured bad rate", show_share(matured.estimate().value)});
  for (const ModelPower& model : report.models)
    figures.push_back({"AUC of " + title_of(report, model), show_index(model.overall.auc())});
  for (const Shift& shift : report.shifts) {
    if (is_main_score(shift))
      figures.push_back({"PSI of " + shift.name, show_index(shift.psi), tone_of(shift.psi)});
  }
  out.figures(figures);
  const std::vector<page::Cell> findings = report.findings();
  out.subheading("Findings");
  out.list(findings.empty()
               ? std::vector<page::Cell>{{"None of these checks found anything to act on.",
                                          page::Tone::Good}}
               : findings);
  for (const std::string& note : report.notes) out.paragraph(note);
}

void add_tally(const Report& report, std::string_view heading, std::string what, const Tally& tally,
               Page& out) {
  if (tally.rows().empty()) return;
  const bool has_texts = &tally == &report.reasons;
  page::Table table{.header = {std::move(what)}, .text_columns = has_texts ? 2U : 1U};
  if (has_texts) table.header.emplace_back("Wording");
  Cases::append_header(report.has_labels, table.header);
  for (const auto& [name, cases] : tally.most_first()) {
    std::vector<page::Cell>& row = table.rows.emplace_back(1, page::Cell{name});
    if (has_texts) row.push_back({report.reason_texts.at(name)});
    cases.append_cells(report.cases.count, report.has_labels, row);
  }
  out.heading(heading);
  out.table(table);
}

// By day, or by month where days would be too many to see.
void add_trend(const Report& report, Page& out) {
  constexpr size_t kMostDays = 45;
  if (report.days.size() < 2) return;
  const bool by_day = report.days.size() <= kMostDays;
  page::BarChart volume{.title = by_day ? "Decisions by day" : "Decisions by month",
                        .series = {{}}};
  page::BarChart mix{.title = "Outcomes", .unit = page::Unit::Share};
  std::set<page::Tint> taken;
  for (const auto& [outcome, cases] : report.outcomes.most_first())
    mix.series.push_back({.name = outcome, .tint = tint_of(outcome, taken)});
  std::vector<double>& totals = volume.series[0].values;
  for (const auto& [day, tally] : report.days) {
    const std::string period = by_day ? day : day.substr(0, 7);
    if (volume.labels.empty() || volume.labels.back() != period) volume.labels.push_back(period);
    totals.resize(volume.labels.size());
    for (page::BarChart::Series& series : mix.series) {
      const Cases* cases = tally.find(series.name);
      series.values.resize(totals.size());
      series.values.back() += cases != nullptr ? cases->count : 0;
      totals.back() += cases != nullptr ? cases->count : 0;
    }
  }
  mix.labels = volume.labels;
  for (page::BarChart::Series& series : mix.series) {
    for (size_t i = 0; i < totals.size(); ++i) series.values[i] /= totals[i];
  }
  out.chart(volume);
  out.chart(mix);
}

page::BarChart chart_of(const Shift& shift) {
  const int64_t expected = std::reduce(shift.expected.begin(), shift.expected.end());
  const int64_t actual = std::reduce(shift.actual.begin(), shift.actual.end());
  page::BarChart chart{fmt::format("{}: PSI {}", shift.name, show_index(shift.psi)),
                       {},
                       {{"Baseline"}, {"Recent"}},
                       page::Unit::Share};
  for (size_t bin = 0; bin < shift.labels.size(); ++bin) {
    if (shift.expected[bin] == 0 && shift.actual[bin] == 0) continue;
    chart.labels.push_back(shift.labels[bin]);
    chart.series[0].values.push_back(share_of(shift.expected[bin], expected));
    chart.series[1].values.push_back(share_of(shift.actual[bin], actual));
  }
  return chart;
}

void add_stability(const Report& report, Page& out) {
  constexpr size_t kMostCharts = 6;
  out.heading("Stability");
  out.paragraph(fmt::format(
      "{} recent records against a baseline of {}: {}. PSI is over up to {} quantiles of the "
      "baseline and a bin for missing, with shares floored at {}. Under 0.10 is stable, and over "
      "0.25 calls for action.",
      show_number(report.recent_count), show_number(report.baseline_count), report.baseline,
      report.drift_options.bins, report.drift_options.psi_floor));
  std::vector<Shift> shifts = report.shifts;
  std::ranges::stable_sort(shifts, {}, [](const Shift& shift) {
    return std::pair(shift.kind != "score", std::isnan(shift.psi) ? 1 : -shift.psi);
  });
  page::Table table{{"Value", "Kind", "Verdict", "PSI"}, {}, 3};
  for (const Shift& shift : shifts) {
    if (table.rows.size() < kMostCharts) out.chart(chart_of(shift));
    table.rows.push_back({{shift.name},
                          {shift.kind},
                          {std::string(psi_verdict(shift.psi)), tone_of(shift.psi)},
                          {.text = show_index(shift.psi), .bar = shift.psi / 0.5}});
  }
  out.table(table);
}

// A chart with a place for each month, and as yet no series.
page::BarChart month_chart(const Report& report, std::string title, page::Unit unit) {
  page::BarChart chart{.title = std::move(title), .unit = unit, .is_joined = true};
  for (const Vintage& month : report.months) chart.labels.push_back(month.month);
  return chart;
}

void add_series(const Report& report, std::string name,
                FunctionRef<double(const Vintage&)> value_in, page::BarChart& chart) {
  chart.series.push_back({std::move(name)});
  for (const Vintage& month : report.months) chart.series.back().values.push_back(value_in(month));
}

void add_month_charts(const Report& report, Page& out) {
  page::BarChart rates = month_chart(report, "Approvals and referrals", page::Unit::Share);
  for (const auto& [name, count] : {std::pair("Approved", &Settlement::approved),
                                    std::pair("Referred", &Settlement::referrals)}) {
    if (report.settlement.*count == 0) continue;
    add_series(
        report, name,
        [&, member = count](const Vintage& month) {
          return share_of(month.settlement.*member, month.cases.count);
        },
        rates);
  }
  if (!rates.series.empty()) out.chart(rates);
  page::BarChart stability = month_chart(report, "PSI against the baseline", page::Unit::Number);
  stability.limits = {0.10};
  for (const Shift& shift : report.shifts) {
    if (!is_main_score(shift) && shift.kind != "outcome") continue;
    add_series(
        report, shift.name,
        [&](const Vintage& month) {
          return psi_to_show(report, shift, &month - report.months.data());
        },
        stability);
  }
  out.chart(stability);
}

void add_months(const Report& report, Page& out) {
  out.heading("By month of application");
  out.paragraph(fmt::format(
      "Approvals are counted after any review. A month has matured, and so has a bad "
      "rate, once its last application is {:.6g} days old. PSI is against the same "
      "baseline as under Stability, and a month of under {} decisions is too small to judge by it.",
      share_of(*report.maturity.age, Contract::kDay), kLeastForPsi));
  if (report.months.size() > 1) add_month_charts(report, out);
  const bool has_losses =
      std::ranges::any_of(report.months, [](const Vintage& month) { return month.loss != 0; });
  const auto score = std::find_if(report.shifts.rbegin(), report.shifts.rend(), is_main_score);
  page::Table table{{"Month", "Decisions", "Approved", "Referred", "Overridden"}};
  if (score != report.shifts.rend()) table.header.push_back("PSI of " + score->name);
  table.header.emplace_back("Largest PSI of an input");
  if (report.has_labels) table.header.insert(table.header.end(), {"Labelled", "Bad rate"});
  if (has_losses) table.header.emplace_back("Lost");
  for (size_t i = 0; i < report.months.size(); ++i) {
    const auto& [month, is_matured, cases, loss, settlement, models] = report.months[i];
    const auto psi_cell = [&, count = cases.count](const Shift& shift, const std::string& remark) {
      const double psi = psi_to_show(report, shift, i);
      return page::Cell{.text = show_index(psi),
                        .tone = count < kLeastForPsi ? page::Tone::Plain : tone_of(psi),
                        .remark = std::isnan(psi) ? "" : remark};
    };
    std::vector<page::Cell>& row = table.rows.emplace_back(
        std::vector<page::Cell>{{month},
                                {show_number(cases.count)},
                                {show_share(share_of(settlement.approved, cases.count))},
                                {show_share(share_of(settlement.referrals, cases.count))},
                                {show_share(settlement.overrides.estimate().value)}});
    if (score != report.shifts.rend()) row.push_back(psi_cell(*score, ""));
    const Shift* worst = nullptr;
    for (const Shift& shift : report.shifts) {
      if (shift.kind == "input" && shift.psi_in(i) > (worst != nullptr ? worst->psi_in(i) : -1))
        worst = &shift;
    }
    row.push_back(worst != nullptr ? psi_cell(*worst, "(" + worst->name + ")")
                                   : page::Cell{show_number(NAN)});
    if (report.has_labels) {
      row.push_back({is_matured ? show_number(cases.labelled) : ""});
      row.push_back({is_matured ? show_share(cases.bad_rate()) : "not matured"});
    }
    if (has_losses) row.push_back({is_matured ? show_number(loss) : ""});
  }
  out.table(table);
}

void add_reviews(const Report& report, Page& out) {
  if (report.reviews.empty()) return;
  const Settlement& all = report.settlement;
  out.heading("Reviews and overrides");
  out.paragraph(
      "An override changes an answer that was no referral. One on the low side approves a case "
      "that the policy did not, and one on the high side does the reverse. Each rate is of the "
      "answers on that side.");
  out.figures({{"Referrals", show_number(all.referrals)},
               {"Settled", show_number(all.settled)},
               {"Overrides", show_number(all.overrides.count)},
               {"Low side", show_share(all.low_side.estimate().value)},
               {"High side", show_share(all.high_side.estimate().value)}});
  page::Table table{{"The policy said", "The reviewer said"}, {}, 2};
  Cases::append_header(report.has_labels, table.header);
  for (const auto& [move, cases] : report.reviews) {
    table.rows.push_back({{move.first}, {move.second}});
    cases.append_cells(report.cases.count, report.has_labels, table.rows.back());
  }
  out.table(table);
}

void add_power_by_month(const Report& report, size_t model, Page& out) {
  const bool is_probability = report.models[model].overall.is_probability;
  page::Table table{{"Matured month", "Labelled", "AUC", "Gini", "KS",
                     is_probability ? "Predicted" : "Mean score", "Bad rate"}};
  if (is_probability) table.header.emplace_back("Brier score");
  for (const Vintage& month : report.months) {
    const Performance& own = month.models[model];
    if (own.cases.labelled == 0) continue;
    table.rows.push_back(
        {{month.month},
         {show_number(own.cases.labelled)},
         {show_index(own.auc())},
         {show_index(own.power ? own.power->gini() : NAN)},
         {show_index(own.power ? own.power->ks : NAN)},
         {is_probability ? show_share(own.mean_score) : show_number(own.mean_score)},
         cell_of(Share{own.cases.bad, own.cases.labelled}.estimate(), show_share)});
    if (is_probability) table.rows.back().push_back({show_index(own.brier)});
  }
  if (table.rows.empty()) return;
  out.subheading("By month");
  if (table.rows.size() > 1) {
    page::BarChart auc = month_chart(report, "AUC", page::Unit::Number);
    add_series(report, "", [&](const Vintage& month) { return month.models[model].auc(); }, auc);
    out.chart(auc);
    page::BarChart rates =
        month_chart(report, "Bad rate, with its 95% interval", page::Unit::Share);
    add_series(
        report, "Actual",
        [&](const Vintage& month) { return month.models[model].cases.bad_rate(); }, rates);
    for (const Vintage& month : report.months) {
      const Estimate rate =
          Share{month.models[model].cases.bad, month.models[model].cases.labelled}.estimate();
      rates.series[0].intervals.emplace_back(rate.low, rate.high);
    }
    if (is_probability)
      add_series(
          report, "Predicted", [&](const Vintage& month) { return month.models[model].mean_score; },
          rates);
    out.chart(rates);
  }
  out.table(table);
}

void add_cut_offs(const ModelPower& model, Page& out) {
  out.subheading("Approval rate against bad rate");
  out.paragraph(
      "What one cut-off on this score would have done, with no other rule. The bad rate is of the "
      "approved cases that have an outcome. It is not given for cut-offs that would approve "
      "cases of which few have one, such as those that were declined.");
  const double first_points = model.cut_offs[0].last.points;
  const bool has_points = !std::isnan(first_points) && first_points != model.cut_offs[0].last.score;
  page::Table table{{"Riskiest score approved", "Approval rate", "Labelled", "Bad rate"}};
  if (has_points) table.header.insert(table.header.begin() + 1, "Points");
  page::LineChart curve{
      "Bad rate of the approved", "Approval rate", {{}}, page::Unit::Share, page::Unit::Share};
  page::LineChart scores{"Approval rate by cut-off",
                         has_points ? "Points" : "Score",
                         {{}},
                         page::Unit::Number,
                         page::Unit::Share};
  for (int64_t tenths_reached = 0; const auto& [last, approved, bad_rate] : model.cut_offs) {
    const double rate = share_of(approved.count, model.scored());
    curve.lines[0].points.emplace_back(rate, bad_rate);
    scores.lines[0].points.emplace_back(has_points ? last.points : last.score, rate);
    const int64_t tenths = 10 * approved.count / model.scored();
    if (std::exchange(tenths_reached, tenths) == tenths) continue;
    std::vector<page::Cell>& row =
        table.rows.emplace_back(std::vector<page::Cell>{{fmt::format("{:.4g}", last.score)},
                                                        {show_share(rate)},
                                                        {show_number(approved.labelled)},
                                                        {show_share(bad_rate)}});
    if (has_points) row.insert(row.begin() + 1, {fmt::format("{:.1f}", last.points)});
  }
  out.chart(curve);
  out.chart(scores);
  out.table(table);
}

void add_catches(const Report& report, const ModelPower& model, Page& out) {
  if (model.catches.empty()) return;
  out.subheading("At a review capacity");
  out.paragraph(
      "Reviewers take the riskiest scores first. Precision is the share of what they review that "
      "is bad, and recall the share of all that is bad which they review, both among the labelled "
      "cases.");
  page::Table table{{"Capacity", "Reviewed", "Labelled", "Caught", "Precision", "Recall"}};
  if (!report.amount.empty())
    table.header.insert(table.header.end(),
                        {"Precision by " + report.amount, "Recall by " + report.amount});
  for (const ModelPower::Catch& each : model.catches) {
    table.rows.push_back({{each.capacity.name()},
                          {show_number(each.reviewed.count)},
                          {show_number(each.reviewed.labelled)},
                          {show_number(each.reviewed.bad)},
                          {show_share(each.precision)},
                          {show_share(each.recall)},
                          {show_share(each.precision_by_amount)},
                          {show_share(each.recall_by_amount)}});
    table.rows.back().resize(table.header.size());
  }
  out.table(table);
}

void add_power(const Report& report, size_t index, Page& out) {
  const ModelPower& model = report.models[index];
  out.heading("Power of " + title_of(report, model));
  std::vector<std::string> versions;
  for (const std::string& hash : model.versions) versions.push_back(hash.substr(0, 12));
  out.paragraph(fmt::format("The file {}, in version{} {}.", model.file,
                            versions.size() == 1 ? "" : "s", join(versions)));
  const auto& [cases, power, is_probability, mean_score, brier] = model.overall;
  std::vector<page::Figure> figures = {{"Labelled", show_number(cases.count)},
                                       {"AUC", show_index(power ? power->auc : NAN)},
                                       {"Gini", show_index(power ? power->gini() : NAN)},
                                       {"KS", show_index(power ? power->ks : NAN)},
                                       {"Actual bad rate", show_share(cases.bad_rate())}};
  if (is_probability) figures.push_back({"Predicted bad rate", show_share(mean_score)});
  out.figures(figures);
  if (!power) out.paragraph("AUC and KS need both good and bad cases.");

  page::BarChart bands{"Bad rate by score", {}, {{"Actual"}}, page::Unit::Share};
  if (is_probability) bands.series.push_back({"Predicted"});
  for (const ModelPower::Band& band : model.bands) {
    bands.labels.push_back(band.label);
    bands.series[0].values.push_back(band.cases.bad_rate());
    if (is_probability) bands.series[1].values.push_back(band.mean_score);
  }
  out.chart(bands);
  if (power) {
    out.chart(page::LineChart{"Bad cases caught (ROC)",
                              "Good cases turned away",
                              {{model.name, model.roc}, {"Chance", {{0, 0}, {1, 1}}}},
                              page::Unit::Share,
                              page::Unit::Share});
  }
  add_power_by_month(report, index, out);
  add_cut_offs(model, out);
  add_catches(report, model, out);
}

void add_prices(const Split& split, Page& out) {
  page::Table table{{"Group"}};
  for (const Split::Group& group : split.groups)
    table.rows.push_back({{group.name + (group.is_too_small ? " (too small)" : "")}});
  for (const auto& [output, mean] : split.groups[0].prices) {
    table.header.insert(table.header.end(), {"Mean " + output, "Against the reference"});
    for (size_t i = 0; i < split.groups.size(); ++i) {
      table.rows[i].push_back({show_number(split.groups[i].prices.at(output).value())});
      table.rows[i].push_back(
          cell_of(split.price_difference(split.groups[i], output), show_number));
    }
  }
  if (table.header.size() == 1) return;
  out.subheading("Terms of the approved");
  out.table(table);
}

void add_split(const Report& report, const Split& split, Page& out) {
  out.heading("Groups by " + split.by);
  out.paragraph(
      "The adverse-impact ratio is a group's approval rate over the reference group's, and each "
      "interval is of 95%. A ratio under 0.80 is to be watched, and is adverse if all of its "
      "interval is too.");
  page::BarChart rates{"Approval rate", {}, {{}}, page::Unit::Share};
  page::BarChart ratios{"Adverse-impact ratio", {}, {{}}, page::Unit::Number, {Split::kLeastRatio}};
  const auto plot = [](const std::string& label, const Estimate& estimate, page::BarChart& chart) {
    chart.labels.push_back(label);
    chart.series[0].values.push_back(estimate.value);
    chart.series[0].intervals.emplace_back(estimate.low, estimate.high);
  };
  page::Table table{
      {"Group", "Verdict", "Decisions", "Approval rate", "Adverse-impact ratio"}, {}, 2};
  if (report.has_labels) table.header.emplace_back("Bad rate");
  for (const ModelPower& model : report.models)
    table.header.push_back("AUC of " + title_of(report, model));
  for (const Split::Group& group : split.groups) {
    if (!group.is_too_small) {
      plot(group.name, group.approvals().estimate(), rates);
      plot(group.name, group.impact_ratio, ratios);
    }
    const std::string verdict(split.verdict(group));
    const page::Tone tone = verdict == "adverse"  ? page::Tone::Bad
                            : verdict == "watch"  ? page::Tone::Warning
                            : verdict == "passes" ? page::Tone::Good
                                                  : page::Tone::Plain;
    std::vector<page::Cell>& row = table.rows.emplace_back(
        std::vector<page::Cell>{{group.name},
                                {verdict, tone},
                                {show_number(group.cases.count)},
                                cell_of(group.approvals().estimate(), show_share),
                                cell_of(group.impact_ratio, show_index, tone)});
    if (report.has_labels) row.push_back({show_share(group.cases.bad_rate())});
    for (const Performance& own : group.models)
      row.push_back({.text = show_index(own.auc()),
                     .remark = own.power && !Split::can_judge(own) ? "(too few)" : ""});
  }
  if (rates.labels.size() > 1) {
    out.chart(rates);
    out.chart(ratios);
  }
  out.table(table);
  add_prices(split, out);
}

}  // namespace

std::string Report::html() const {
  Page out("Report on " + decision);
  add_summary(*this, out);
  add_tally(*this, "Outcomes", "Outcome", outcomes, out);
  add_trend(*this, out);
  add_months(*this, out);
  for (const Split& split : splits) add_split(*this, split, out);
  for (size_t i = 0; i < models.size(); ++i) add_power(*this, i, out);
  add_reviews(*this, out);
  add_tally(*this, "Reasons", "Code", reasons, out);
  add_tally(*this, "Rules that fired", "Rule", rules, out);
  add_tally(*this, "Fallbacks", "Cause", fallbacks, out);
  add_stability(*this, out);
  add_tally(*this, "Versions", "Version", versions, out);
  return out.html();
}

}  // namespace tael::decision
