#include "compress/report.h"

#include <algorithm>

#include "page/page.h"

namespace tael::compress {
namespace {

using page::show_number;
using page::Tone;

constexpr size_t kEvenDots = 1500;
constexpr size_t kWorstDots = 100;

void add_headline(page::Page& html, const Outcome& outcome) {
  std::vector<page::Figure> figures;
  if (outcome.verdict) {
    const bool passed = outcome.verdict->passed();
    figures.push_back({"Gate", passed ? "passed" : "failed", passed ? Tone::Good : Tone::Bad});
    figures.push_back({"Rows checked", show_number(static_cast<double>(outcome.verdict->rows))});
  } else {
    figures.push_back({"Gate", outcome.changed ? "unchecked" : "nothing changed",
                       outcome.changed ? Tone::Warning : Tone::Plain});
  }
  if (!outcome.layers.empty())
    figures.push_back({"Precision", summarize_precisions(outcome.graph)});
  if (!outcome.pruned.empty()) figures.push_back({"Removed", summarize_pruning(outcome.pruned)});
  html.figures(figures);
  if (!outcome.blame.empty()) html.paragraph("No engine was written: " + outcome.blame + ".");
}

void add_checks(page::Page& html, const Verdict& verdict) {
  html.heading("The gate");
  html.paragraph(
      "Each figure compares the new engine with the original model, on rows that calibration did "
      "not see. The tail is the riskiest of those rows, by the original's scores.");
  page::Table table{{"Check", "Detail", "Result", "Limit"}, {}, 2};
  for (const Check& check : verdict.checks) {
    table.rows.push_back({{check.name},
                          {check.detail},
                          {show_number(check.value), check.holds() ? Tone::Good : Tone::Bad},
                          {show_number(check.limit)}});
  }
  html.table(table);
}

void add_scores(page::Page& html, std::vector<std::pair<double, double>> pairs) {
  std::erase_if(pairs, [](const auto& pair) { return !std::isfinite(pair.first + pair.second); });
  if (pairs.empty()) return;
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const auto& pair) { return std::abs(pair.second - pair.first); });
  page::LineChart::Line scores{.is_scattered = true};
  page::LineChart::Line shifts{.is_scattered = true};
  for (size_t at = 0; at < pairs.size(); at += at < kWorstDots ? 1 : pairs.size() / kEvenDots + 1) {
    scores.points.push_back(pairs[at]);
    shifts.points.emplace_back(pairs[at].first, pairs[at].second - pairs[at].first);
  }
  html.heading("Score against score");
  html.paragraph(fmt::format(
      "A dot is a row: the {} that moved most, and an even share of the rest. Of several scores, "
      "it shows the one that the original put highest.",
      std::min(kWorstDots, pairs.size())));
  html.chart(page::LineChart{"New score", "Original score", {scores}});
  html.chart(page::LineChart{"New score less the original", "Original score", {shifts}});
}

void add_layers(page::Page& html, std::span<const LayerOutcome> layers, std::string_view timed_on) {
  html.heading("Layers");
  html.paragraph(fmt::format(
      "The error is the largest shift of any output when only that layer has the precision tried, "
      "on calibration rows. Times are for the layer alone, on {}.",
      timed_on));
  double worst = 1e-300;
  for (const LayerOutcome& each : layers) {
    if (each.deviation && std::isfinite(each.deviation->largest))
      worst = std::max(worst, each.deviation->largest);
  }
  page::Table table{{"Layer", "Shape", "Precision", "Why", "Tried", "Error alone", "FP32, µs",
                     "Tried, µs", "Speed-up"},
                    {},
                    5};
  for (const auto& [layer, reason, is_slight, tried, deviation, times] : layers) {
    const RaceTimes seconds = times.value_or(RaceTimes{NAN, NAN});
    const double error = deviation ? deviation->largest : NAN;
    table.rows.push_back(
        {{layer.name},
         {fmt::format("{}{}x{}", layer.is_table ? "table " : "", layer.rows, layer.width)},
         {std::string(precision_name(layer.precision))},
         {reason, reason.empty() || is_slight ? Tone::Plain : Tone::Warning},
         {deviation || times ? std::string(precision_name(tried)) : ""},
         {show_number(error), Tone::Plain,
          deviation ? std::optional(std::min(error / worst, 1.0)) : std::nullopt},
         {show_number(1e6 * seconds.first)},
         {show_number(1e6 * seconds.second)},
         {show_number(seconds.first / seconds.second)}});
  }
  html.table(table);
}

void add_pruning(page::Page& html, std::span<const PrunedLayer> pruned) {
  html.heading("Pruning");
  html.paragraph(
      "The error is what the removal added to the layer's output after the refit, as a share of "
      "that output's standard deviation.");
  page::Table table{{"Layer", "Reads", "Before", "After", "Error"}, {}, 2};
  for (const PrunedLayer& layer : pruned) {
    table.rows.push_back({{layer.name},
                          {layer.is_heads ? "heads" : "channels"},
                          {std::to_string(layer.before)},
                          {std::to_string(layer.after)},
                          {page::show_share(layer.error)}});
  }
  html.table(table);
}

}  // namespace

std::string report_page(const Outcome& outcome, std::string_view model, std::string_view timed_on) {
  page::Page html(fmt::format("Precision of {}", model));
  add_headline(html, outcome);
  if (outcome.verdict) add_checks(html, *outcome.verdict);
  add_scores(html, outcome.score_pairs);
  if (!outcome.layers.empty()) add_layers(html, outcome.layers, timed_on);
  if (!outcome.pruned.empty()) add_pruning(html, outcome.pruned);
  return html.html();
}

}  // namespace tael::compress
