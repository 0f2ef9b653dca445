#include <algorithm>

#include "decision/report/comparison.h"

namespace tael::decision {
namespace {

// The version of the comparison's JSON.
constexpr int kComparisonFormat = 1;

int64_t count_in(const Tally& tally, std::string_view name) {
  const Cases* cases = tally.find(name);
  return cases != nullptr ? cases->count : 0;
}

}  // namespace

std::string Comparison::summary() const {
  std::string text = fmt::format(
      "{} of {} ({}) would get another outcome from version {:.12} than from {:.12}.", swapped(),
      counted(requests_, "request"), page::show_share(share_of(swapped(), requests_)),
      sides_[1].decision->version, sides_[0].decision->version);
  if (!outputs_.empty())
    text += fmt::format(" {} would keep the outcome and get other outputs.", with_other_outputs_);
  if (sides_[0].fallbacks + sides_[1].fallbacks > 0) {
    text += fmt::format(" The old takes a fallback for {}, and the new for {}.",
                        sides_[0].fallbacks, sides_[1].fallbacks);
  }
  return text;
}

page::Table Comparison::matrix_table() const {
  std::vector<std::string> outcomes = names_in(&Side::outcomes);
  std::ranges::sort(outcomes);
  page::Table table{{"Old \\ new"}};
  table.header.insert(table.header.end(), outcomes.begin(), outcomes.end());
  table.header.emplace_back("All");
  std::vector<page::Cell> totals = {{"All"}};
  for (const std::string& from : outcomes) {
    std::vector<page::Cell>& row = table.rows.emplace_back(1, page::Cell{from});
    for (const std::string& to : outcomes) {
      const auto move = moves_.find({from, to});
      const int64_t count = move == moves_.end() ? 0 : move->second.count;
      row.push_back({page::show_number(count),
                     from != to && count > 0 ? page::Tone::Warning : page::Tone::Plain});
    }
    row.push_back({page::show_number(count_in(sides_[0].outcomes, from))});
    totals.push_back({page::show_number(count_in(sides_[1].outcomes, from))});
  }
  totals.push_back({page::show_number(requests_)});
  table.rows.push_back(std::move(totals));
  return table;
}

page::Table Comparison::swap_table() const {
  page::Table table{{"Old", "New"}, {}, 2};
  Cases::append_header(true, table.header);
  for (const auto& [move, cases] : moves_) {
    table.rows.push_back({{move.first}, {move.second}});
    cases.append_cells(requests_, true, table.rows.back());
  }
  return table;
}

page::Table Comparison::rule_table() const {
  page::Table table{{"Rule", "Old hits", "New hits", "Change"}};
  for (const std::string& name : names_in(&Side::rules)) {
    std::vector<page::Cell>& row = table.rows.emplace_back(1, page::Cell{name});
    for (const Side& side : sides_) {
      const Cases* hits = side.rules.find(name);
      row.push_back({hits != nullptr ? page::show_number(hits->count) : "no rule"});
    }
    const int64_t change = count_in(sides_[1].rules, name) - count_in(sides_[0].rules, name);
    row.push_back({(change > 0 ? "+" : "") + page::show_number(change),
                   change != 0 ? page::Tone::Warning : page::Tone::Plain});
  }
  return table;
}

page::Table Comparison::output_table() const {
  page::Table table{{"Output", "Given", "Changed", "Old mean", "New mean"}};
  for (const auto& [name, change] : outputs_) {
    std::vector<page::Cell>& row = table.rows.emplace_back(1, page::Cell{name});
    row.push_back({page::show_number(change.given)});
    row.push_back({page::show_number(change.changed),
                   change.changed > 0 ? page::Tone::Warning : page::Tone::Plain});
    for (size_t side = 0; side < sides_.size(); ++side)
      row.push_back({change.numbers == 0 ? "" : fmt::format("{:.6g}", change.mean(side))});
  }
  return table;
}

std::string Comparison::text() const {
  std::string text = summary() + "\n\n" + page::as_text(matrix_table());
  if (has_labels_) text += "\n" + page::as_text(swap_table());
  if (!outputs_.empty()) text += "\n" + page::as_text(output_table());
  return text + "\n" + page::as_text(rule_table());
}

std::string Comparison::html() const {
  page::Page out("Two versions of " + sides_[0].decision->name);
  out.paragraph(summary());
  out.figures({{"Requests", page::show_number(requests_)},
               {"Would swap", page::show_number(swapped())},
               {"Share", page::show_share(share_of(swapped(), requests_))}});
  for (const std::string& note : notes_) out.paragraph(note);
  out.heading("Outcomes");
  out.table(matrix_table());
  const auto chart = [&](std::string title, Tally Side::* tally) {
    page::BarChart bars{std::move(title), names_in(tally), {{"Old"}, {"New"}}, page::Unit::Share};
    for (size_t i = 0; i < sides_.size(); ++i) {
      for (const std::string& name : bars.labels)
        bars.series[i].values.push_back(share_of(count_in(sides_[i].*tally, name), requests_));
    }
    out.chart(bars);
  };
  chart("Outcomes", &Side::outcomes);
  chart("Rules that fired", &Side::rules);
  if (has_labels_) {
    out.heading("What became of them");
    out.table(swap_table());
  }
  if (!outputs_.empty()) {
    out.heading("Outputs of the requests that keep their outcome");
    out.table(output_table());
  }
  out.heading("Rules");
  out.table(rule_table());
  return out.html();
}

std::string Comparison::json() const {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("format", kComparisonFormat).member("requests", requests_);
  json.member("swapped", swapped()).member("with_other_outputs", with_other_outputs_);
  for (const Side& side : sides_) {
    json.key(&side == sides_.data() ? "old" : "new").begin_object();
    json.member("version", side.decision->version).member("fallbacks", side.fallbacks);
    for (const Tally* tally : {&side.outcomes, &side.rules}) {
      json.key(tally == &side.rules ? "rules" : "outcomes").begin_object();
      for (const auto& [name, cases] : tally->rows()) json.member(name, cases.count);
      json.end_object();
    }
    json.end_object();
  }
  json.key("table").begin_array();
  for (const auto& [move, cases] : moves_) {
    cases.write(requests_,
                json.begin_object().member("old", move.first).member("new", move.second));
    json.end_object();
  }
  json.end_array().key("outputs").begin_object();
  for (const auto& [name, change] : outputs_) {
    json.key(name).begin_object().member("given", change.given).member("changed", change.changed);
    write_number("old_mean", change.mean(0), json);
    write_number("new_mean", change.mean(1), json);
    json.end_object();
  }
  json.end_object().key("notes").array(notes_).end_object();
  return text + '\n';
}

}  // namespace tael::decision
