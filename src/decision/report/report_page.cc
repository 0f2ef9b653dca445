#include <algorithm>
#include <numeric>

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

void add_summary(const Report& report, Page& out) {
  out.paragraph(
      fmt::format("From {:.19} to {:.19} UTC{}.", format_timestamp(report.first_time),
                  format_timestamp(report.last_time),
                  report.erased == 0 ? "" : fmt::format(", without {} erased", report.erased)));
  std::vector<page::Figure> figures = {{"Decisions", show_number(report.cases.count)}};
  for (const auto& [outcome, cases] : report.outcomes.most_first())
    figures.push_back({outcome, show_share(share_of(cases.count, report.cases.count))});
  int64_t fallbacks = 0;
  for (const auto& [cause, cases] : report.fallbacks.rows()) fallbacks += cases.count;
  figures.push_back({"Fallbacks", show_share(share_of(fallbacks, report.cases.count)),
                     fallbacks > 0 ? page::Tone::Warning : page::Tone::Plain});
  for (const Shift& shift : report.shifts) {
    if (shift.kind == "score" && shift.name.ends_with(".score"))
      figures.push_back({"PSI of " + shift.name, show_index(shift.psi), tone_of(shift.psi)});
  }
  out.figures(figures);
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
  for (const auto& [outcome, cases] : report.outcomes.most_first()) mix.series.push_back({outcome});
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
  constexpr size_t kMostCharts = 12;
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

void add_power(const ModelPower& model, Page& out) {
  out.heading("Power of " + model.name);
  std::vector<std::string> versions;
  for (const std::string& version : model.versions) versions.push_back(version.substr(0, 12));
  out.paragraph(fmt::format("The file {}, in version{} {}.", model.file,
                            versions.size() == 1 ? "" : "s", join(versions)));
  const std::optional<Power>& power = model.power;
  std::vector<page::Figure> figures = {{"Labelled", show_number(model.cases.count)},
                                       {"AUC", show_index(power ? power->auc : NAN)},
                                       {"Gini", show_index(power ? power->gini() : NAN)},
                                       {"KS", show_index(power ? power->ks : NAN)},
                                       {"Actual bad rate", show_share(model.cases.bad_rate())}};
  if (model.is_probability) figures.push_back({"Predicted bad rate", show_share(model.mean_score)});
  out.figures(figures);
  if (!power) out.paragraph("AUC and KS need both good and bad cases.");

  page::BarChart bands{"Bad rate by score", {}, {{"Actual"}}, page::Unit::Share};
  if (model.is_probability) bands.series.push_back({"Predicted"});
  for (const ModelPower::Band& band : model.bands) {
    bands.labels.push_back(band.label);
    bands.series[0].values.push_back(band.cases.bad_rate());
    if (model.is_probability) bands.series[1].values.push_back(band.mean_score);
  }
  out.chart(bands);
  if (!power) return;
  out.chart(page::LineChart{"Bad cases caught (ROC)",
                            "Good cases turned away",
                            {{model.name, model.roc}, {"Chance", {{0, 0}, {1, 1}}}},
                            page::Unit::Share,
                            page::Unit::Share});
}

}  // namespace

std::string Report::html() const {
  Page out("Report on " + decision);
  add_summary(*this, out);
  add_tally(*this, "Outcomes", "Outcome", outcomes, out);
  add_trend(*this, out);
  for (const ModelPower& model : models) add_power(model, out);
  add_tally(*this, "Reasons", "Code", reasons, out);
  add_tally(*this, "Rules that fired", "Rule", rules, out);
  add_tally(*this, "Fallbacks", "Cause", fallbacks, out);
  add_stability(*this, out);
  add_tally(*this, "Versions", "Version", versions, out);
  return out.html();
}

}  // namespace tael::decision
