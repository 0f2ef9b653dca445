#include "decision/report/model_power.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "base/error.h"
#include "base/settings.h"
#include "stats/stability.h"

namespace tael::decision {

void Performance::write(JsonWriter& json) const {
  write_number("auc", auc(), json);
  write_number("ks", power ? power->ks : NAN, json);
  write_number("gini", power ? power->gini() : NAN, json);
  json.member("labelled", cases.labelled).member("bad", cases.bad);
  write_number(is_probability ? "predicted" : "mean_score", mean_score, json);
  write_number("actual", cases.bad_rate(), json);
  if (is_probability) write_number("brier", brier, json);
}

Capacity Capacity::parse(const std::string& text) {
  std::string_view digits = trim(text);
  const bool is_share = digits.ends_with('%');
  digits.remove_suffix(is_share ? 1 : digits.ends_with("/day") ? 4 : 0);
  const double size = parse_number(trim(digits), DecimalMark::PointOnly).value_or(0);
  if (is_share ? size > 0 && size <= 100 : size >= 1 && size == std::floor(size))
    return {is_share ? size / 100 : size, is_share};
  fail(ErrorCode::InvalidArgument,
       "{} takes the cases of a day, such as 100, or a share of all, such as 2%, not {}",
       setting_name("--capacity"), in_quotes(text));
}

std::string Capacity::name() const {
  return is_share ? fmt::format("{:.6g}%", 100 * size) : fmt::format("{:.0f}/day", size);
}

ModelPower::ModelPower(std::vector<ScoredCase> scores, bool high_is_bad,
                       std::span<const CaseRow> rows, int32_t bins,
                       std::span<const Capacity> capacities)
    : worst_first_(std::move(scores)),
      high_is_bad_(high_is_bad),
      is_probability_(high_is_bad && std::ranges::all_of(worst_first_, [](const ScoredCase& each) {
                        return each.score >= 0 && each.score <= 1;
                      })) {
  std::ranges::stable_sort(worst_first_, {}, [&](const ScoredCase& each) {
    return high_is_bad ? -each.score : each.score;
  });
  overall = by_part(rows, 1, [](size_t) { return 0; })[0];
  if (overall.cases.labelled == 0) return;
  find_bands(rows, bins);
  if (overall.power) trace_roc(rows);
  trace_cut_offs(rows);
  for (const Capacity& capacity : capacities) catches.push_back(review(rows, capacity));
}

std::vector<Performance> ModelPower::by_part(std::span<const CaseRow> rows, size_t parts,
                                             FunctionRef<int32_t(size_t row)> part_of) const {
  struct Sums {
    PowerMeter meter;
    Cases cases;
    double scores = 0;
    double squared_errors = 0;
  };
  std::deque<Sums> sums(parts);
  for (const auto& [score, points, row] : worst_first_) {
    const std::optional<bool> is_bad = rows[row].is_bad;
    const int32_t part = is_bad ? part_of(row) : -1;
    if (part < 0) continue;
    Sums& own = sums[part];
    own.meter.add(high_is_bad_ ? score : -score, *is_bad);
    own.cases.add(is_bad);
    own.scores += score;
    own.squared_errors += std::pow(score - (*is_bad ? 1 : 0), 2);
  }
  std::vector<Performance> performances;
  for (Sums& own : sums) {
    const double count = own.cases.count == 0 ? NAN : static_cast<double>(own.cases.count);
    performances.push_back({own.cases, own.meter.finish(), is_probability_, own.scores / count,
                            is_probability_ ? own.squared_errors / count : NAN});
  }
  return performances;
}

void ModelPower::find_bands(std::span<const CaseRow> rows, int32_t bins) {
  std::vector<double> labelled;
  for (const ScoredCase& each : worst_first_) {
    if (rows[each.row].is_bad) labelled.push_back(each.score);
  }
  const Bins quantiles = Bins::of_quantiles(std::move(labelled), bins);
  for (size_t bin = 0; bin + 1 < quantiles.size(); ++bin) bands.push_back({quantiles.label(bin)});
  for (const ScoredCase& each : worst_first_) {
    if (!rows[each.row].is_bad) continue;
    Band& band = bands[quantiles.find(each.score)];
    band.cases.add(rows[each.row].is_bad);
    band.mean_score += each.score;
  }
  for (Band& band : bands) band.mean_score /= static_cast<double>(band.cases.count);
}

// A point at most every half percent of the labelled cases, and only between distinct scores.
void ModelPower::trace_roc(std::span<const CaseRow> rows) {
  const Cases& all = overall.cases;
  roc = {{0, 0}};
  Cases seen;
  int64_t last_drawn = 0;
  for (size_t i = 0; i < worst_first_.size(); ++i) {
    seen.add(rows[worst_first_[i].row].is_bad);
    if (i + 1 < worst_first_.size() && (worst_first_[i + 1].score == worst_first_[i].score ||
                                        200 * (seen.labelled - last_drawn) < all.labelled))
      continue;
    roc.emplace_back(share_of(seen.labelled - seen.bad, all.labelled - all.bad),
                     share_of(seen.bad, all.bad));
    last_drawn = seen.labelled;
  }
}

// The first score that reaches each whole percent of the cases. No cut-off parts equal scores.
void ModelPower::trace_cut_offs(std::span<const CaseRow> rows) {
  Cases approved;
  int64_t percent_reached = 0;
  for (size_t i = worst_first_.size(); i-- > 0;) {
    approved.add(rows[worst_first_[i].row].is_bad);
    const int64_t percent = 100 * approved.count / scored();
    if (percent == percent_reached || (i > 0 && worst_first_[i - 1].score == worst_first_[i].score))
      continue;
    cut_offs.push_back({worst_first_[i], approved});
    percent_reached = percent;
  }
  // Those who were declined seldom have a label. A rate that went on past them would stay flat,
  // and say that they were no worse than the rest. So it ends at the point after which cases have
  // labels less than half as often as usual, which is where this surplus is greatest.
  const double half_usual = share_of(approved.labelled, approved.count) / 2;
  const auto last_known = std::ranges::max_element(cut_offs, {}, [&](const CutOff& each) {
    return static_cast<double>(each.approved.labelled) -
           half_usual * static_cast<double>(each.approved.count);
  });
  for (CutOff& each : std::span(cut_offs.begin(), last_known + 1))
    each.bad_rate = each.approved.bad_rate();
}

ModelPower::Catch ModelPower::review(std::span<const CaseRow> rows,
                                     const Capacity& capacity) const {
  // The slack keeps 29% of 100 from being 28.
  const double room = capacity.is_share
                          ? std::floor(capacity.size * static_cast<double>(scored()) + 1e-9)
                          : capacity.size;
  std::unordered_map<int32_t, int64_t> taken;  // By day, or all under 0.
  Catch found{capacity};
  double reviewed_amount = 0;
  double caught_amount = 0;
  double bad_amount = 0;
  for (const ScoredCase& each : worst_first_) {
    const CaseRow& row = rows[each.row];
    if (row.is_bad == true) bad_amount += row.amount;
    if (static_cast<double>(++taken[capacity.is_share ? 0 : row.day]) > room) continue;
    found.reviewed.add(row.is_bad);
    if (row.is_bad.has_value()) reviewed_amount += row.amount;
    if (row.is_bad == true) caught_amount += row.amount;
  }
  found.precision = found.reviewed.bad_rate();
  found.recall = share_of(found.reviewed.bad, overall.cases.bad);
  if (reviewed_amount > 0) found.precision_by_amount = caught_amount / reviewed_amount;
  if (bad_amount > 0) found.recall_by_amount = caught_amount / bad_amount;
  return found;
}

void ModelPower::write(JsonWriter& json) const {
  json.begin_object().member("model", name).member("file", file).key("versions").array(versions);
  overall.write(json);
  json.key("bands").begin_array();
  for (const Band& band : bands) {
    json.begin_object().member("scores", band.label);
    json.member("labelled", band.cases.labelled).member("bad", band.cases.bad);
    write_number(is_probability_ ? "predicted" : "mean_score", band.mean_score, json);
    write_number("actual", band.cases.bad_rate(), json);
    json.end_object();
  }
  json.end_array().key("cutoffs").begin_array();
  for (const auto& [last, approved, bad_rate] : cut_offs) {
    write_number("score", last.score, json.begin_object());
    if (!std::isnan(last.points)) write_number("points", last.points, json);
    json.member("approval_rate", share_of(approved.count, scored()));
    write_number("bad_rate", bad_rate, json.member("labelled", approved.labelled));
    json.end_object();
  }
  json.end_array().key("capacity").begin_array();
  for (const Catch& each : catches) {
    json.begin_object().member("capacity", each.capacity.name());
    json.member("reviewed", each.reviewed.count).member("labelled", each.reviewed.labelled);
    write_number("precision", each.precision, json.member("caught", each.reviewed.bad));
    write_number("recall", each.recall, json);
    write_number("precision_by_amount", each.precision_by_amount, json);
    write_number("recall_by_amount", each.recall_by_amount, json);
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace tael::decision
