#include "decision/report/model_power.h"

#include <algorithm>

#include "stats/stability.h"

namespace tael::decision {
namespace {

// A point at most every half percent of the cases, and only between distinct scores.
std::vector<std::pair<double, double>> trace_roc(std::span<const LabelledScore> worst_first,
                                                 const Cases& all) {
  std::vector<std::pair<double, double>> points = {{0, 0}};
  Cases seen;
  int64_t last_drawn = 0;
  for (size_t i = 0; i < worst_first.size(); ++i) {
    seen.add(worst_first[i].is_bad);
    if (i + 1 < worst_first.size() && (worst_first[i + 1].score == worst_first[i].score ||
                                       200 * (seen.count - last_drawn) < all.count)) {
      continue;
    }
    points.emplace_back(share_of(seen.count - seen.bad, all.count - all.bad),
                        share_of(seen.bad, all.bad));
    last_drawn = seen.count;
  }
  return points;
}

}  // namespace

ModelPower::ModelPower(std::string model, std::vector<LabelledScore> scores, bool high_is_bad,
                       int32_t bins)
    : name(std::move(model)), is_probability(high_is_bad) {
  const double sign = high_is_bad ? 1 : -1;
  std::ranges::sort(scores, {}, [&](const LabelledScore& each) { return -sign * each.score; });
  std::vector<double> values(scores.size());
  std::ranges::transform(scores, values.begin(), &LabelledScore::score);
  const Bins quantiles = Bins::of_quantiles(std::move(values), bins);
  for (size_t bin = 0; bin + 1 < quantiles.size(); ++bin) bands.push_back({quantiles.label(bin)});

  PowerMeter meter;
  for (const auto& [score, is_bad] : scores) {
    meter.add(sign * score, is_bad);
    is_probability &= score >= 0 && score <= 1;
    cases.add(is_bad);
    mean_score += score / scores.size();
    Band& band = bands[quantiles.find(score)];
    band.cases.add(is_bad);
    band.mean_score += score;
  }
  for (Band& band : bands) band.mean_score /= band.cases.count;
  power = meter.finish();
  if (power) roc = trace_roc(scores, cases);
}

void ModelPower::write(JsonWriter& json) const {
  const auto write_cases = [&](const Cases& some, double mean) {
    json.member("labelled", some.labelled).member("bad", some.bad);
    write_number(is_probability ? "predicted" : "mean_score", mean, json);
    write_number("actual", some.bad_rate(), json);
  };
  json.begin_object().member("model", name).member("file", file).key("versions").array(versions);
  write_number("auc", power ? power->auc : NAN, json);
  write_number("ks", power ? power->ks : NAN, json);
  write_number("gini", power ? power->gini() : NAN, json);
  write_cases(cases, mean_score);
  json.key("bands").begin_array();
  for (const Band& band : bands) {
    json.begin_object().member("scores", band.label);
    write_cases(band.cases, band.mean_score);
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace tael::decision
