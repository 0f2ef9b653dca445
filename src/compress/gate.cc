#include "compress/gate.h"

#include <algorithm>
#include <numeric>

#include "base/settings.h"
#include "stats/power.h"
#include "stats/stability.h"

namespace tael::compress {
namespace {

constexpr double kDefaultShift = 0.02;  // Of an output's scale.
constexpr double kDefaultBias = 0.1;    // Of the limit on the shift.
constexpr double kDefaultFlips = 0.005;
constexpr double kDefaultAucLoss = 0.001;
constexpr double kDefaultKsLoss = 0.005;
constexpr double kDefaultAccuracyLoss = 0.005;
constexpr double kDefaultPsi = 0.01;

// The tail has few rows, with scores close together, so rounding alone moves its figures more.
constexpr double kTailAllowance = 5;
constexpr double kTailBiasAllowance = 2.5;
constexpr int64_t kLeastTailRows = 50;

double shift_between(double before, double after) {
  return std::isfinite(after) ? after - before : INFINITY;
}

// A default is never less than what chance does to two of so many rows.
double limit_for(const std::optional<double>& given, double fallback, int64_t rows) {
  return given.value_or(std::max(fallback, 2.0 / static_cast<double>(rows)));
}

// Over the deciles of `before`. An edge lies midway between two scores, so that rounding cannot
// carry a crowd of equal scores across it.
double stability_index(std::vector<double> before, const std::vector<double>& after) {
  std::ranges::sort(before);
  std::vector<double> edges;
  for (size_t decile = 1; decile < 10; ++decile) {
    const auto above = std::ranges::upper_bound(before, before[decile * before.size() / 10]);
    if (above != before.end()) edges.push_back(std::midpoint(above[-1], above[0]));
  }
  const Bins bins(std::move(edges));
  return psi(bins.histogram(before), bins.histogram(after));
}

Check loss_check(std::string name, double before, double after, double limit, std::string flag) {
  return {std::move(name), fmt::format("{:.5f} to {:.5f}", before, after),
          before - after,  limit,
          std::move(flag), true};
}

}  // namespace

std::string Check::describe() const {
  return fmt::format("{:.3g}{}, {} {:.3g}", value, detail.empty() ? "" : " (" + detail + ")",
                     holds() ? "within" : "beyond", limit);
}

bool Verdict::passed() const { return std::ranges::all_of(checks, &Check::holds); }

Gate::Gate(Scores reference, std::vector<double> labels, const Limits& limits)
    : reference_(std::move(reference)), labels_(std::move(labels)), limits_(limits) {
  for (int64_t row = 0; row < reference_.rows; ++row) {
    const auto line =
        std::span(reference_.values).subspan(row * reference_.width, reference_.width);
    if (std::ranges::all_of(line, [](double x) { return std::isfinite(x); })) rows_.push_back(row);
  }
  if (rows_.empty()) {
    fail(ErrorCode::InvalidArgument,
         "the model gives no finite score for any row that was kept for checking; 'tael score' "
         "shows what it makes of them");
  }
  find_scales();

  const Scores::Part& score = reference_.score;
  const bool sums_to_one = std::ranges::all_of(rows_, [&](int64_t row) {
    const double* first = reference_.values.data() + row * reference_.width + score.first;
    return std::abs(std::accumulate(first, first + score.width, 0.0) - 1) < 1e-3;
  });
  if (score.width == 1 || (score.width == 2 && sums_to_one))
    single_ = score.first + score.width - 1;
  picks_class_ = !single_ && score.width > 1 && (sums_to_one || !labels_.empty());
  settle_cutoff();

  tails_.resize(reference_.width);
  for (const int64_t column : columns_) tails_[column] = tail_of(column);
  require_checks();
}

void Gate::settle_cutoff() {
  if (!scores_within_one_) return;
  if (!limits_.cutoff && !picks_class_) limits_.cutoff = 0.5;
  if (limits_.cutoff && (*limits_.cutoff < 0 || *limits_.cutoff > 1))
    fail(ErrorCode::InvalidArgument,
         "the scores lie between 0 and 1, so none would reach across {} {}",
         setting_name("--cutoff"), *limits_.cutoff);
}

std::string needs_of_labels() {
  return fmt::format(
      "AUC and KS need one score, and a {} that has both classes (see {}); accuracy needs a score "
      "for each class",
      setting_name("--label"), setting_name("--positive"));
}

// A verdict must not pass for want of a check that was asked for.
void Gate::require_checks() const {
  const std::vector<Check> checks = judge(reference_).checks;
  const auto require = [&](std::optional<double> limit, std::string_view flag,
                           std::string_view need) {
    if (limit && std::ranges::count(checks, flag, &Check::flag) == 0)
      fail(ErrorCode::InvalidArgument, "{} cannot be checked: {}", setting_name(flag), need);
  };
  require(limits_.shift, "--max-shift", "no output is a float");
  require(limits_.bias, "--max-bias", "no output is a float");
  require(limits_.flips, "--max-flips",
          fmt::format("say with {} where a decision turns", setting_name("--cutoff")));
  require(limits_.psi, "--max-psi", "it needs one score, or one for each class");
  require(limits_.auc_loss, "--max-auc-loss", needs_of_labels());
  require(limits_.ks_loss, "--max-ks-loss", needs_of_labels());
  require(limits_.accuracy_loss, "--max-accuracy-loss", needs_of_labels());
}

// An output that stays between 0 and 1 has the scale 1. Otherwise each column has its range.
void Gate::find_scales() {
  scales_.resize(reference_.width);
  for (const Scores::Part& part : reference_.parts) {
    if (part.is_discrete) continue;
    bool within_one = true;
    for (int64_t column = part.first; column < part.first + part.width; ++column) {
      double low = INFINITY;
      double high = -INFINITY;
      for (const int64_t row : rows_) {
        low = std::min(low, reference_.at(row, column));
        high = std::max(high, reference_.at(row, column));
      }
      columns_.push_back(column);
      scales_[column] = high > low ? high - low : std::abs(high);
      within_one &= low >= 0 && high <= 1;
    }
    if (within_one) std::fill_n(scales_.begin() + part.first, part.width, 1);
    if (part.first == reference_.score.first && reference_.score.width > 0)
      scores_within_one_ = within_one;
  }
}

Gate::Rows Gate::tail_of(int64_t column) const {
  const auto share = static_cast<int64_t>(limits_.tail * static_cast<double>(rows_.size()));
  const int64_t count = std::min(std::max(share, kLeastTailRows), std::ssize(rows_));
  Rows rows = rows_;
  std::ranges::nth_element(rows, rows.begin() + count, {}, [&](int64_t row) {
    return std::pair(reference_.at(row, column) * (limits_.low_is_risky ? 1 : -1), row);
  });
  Rows tail(rows.begin(), rows.begin() + count);
  std::ranges::sort(tail);
  return tail;
}

int64_t Gate::top_class(const Scores& scores, int64_t row) const {
  const double* first = scores.values.data() + row * scores.width + scores.score.first;
  return std::max_element(first, first + scores.score.width) - first;
}

double Gate::headline(const Scores& scores, int64_t row) const {
  return scores.at(row, single_.value_or(scores.score.first + top_class(reference_, row)));
}

bool Gate::flips(const Scores& scores, int64_t row) const {
  for (const Scores::Part& part : reference_.parts) {
    const bool is_cut = limits_.cutoff && part.first == reference_.score.first && !part.is_discrete;
    for (int64_t column = part.first; column < part.first + part.width; ++column) {
      const double before = reference_.at(row, column);
      const double after = scores.at(row, column);
      if (part.is_discrete && before != after) return true;
      if (is_cut && column == single_.value_or(column) &&
          (before >= *limits_.cutoff) != (after >= *limits_.cutoff))
        return true;
    }
  }
  return picks_class_ && !limits_.cutoff && top_class(scores, row) != top_class(reference_, row);
}

double Gate::shift_limit(int64_t column) const {
  return limits_.shift.value_or(kDefaultShift * scales_[column]);
}

// Each column has a tail of its own, so a head that is clipped shows whichever it is.
void Gate::check_shifts(const Scores& scores, bool in_tail, std::vector<Check>& checks) const {
  std::optional<Check> worst[2];
  for (const int64_t column : columns_) {
    const Rows& rows = in_tail ? tails_[column] : rows_;
    double largest = 0;
    double total = 0;
    for (const int64_t row : rows) {
      const double shift = shift_between(reference_.at(row, column), scores.at(row, column));
      largest = std::max(largest, std::abs(shift));
      total += shift;
    }
    const double bias_limit = limits_.bias.value_or(kDefaultBias * shift_limit(column));
    const Check both[] = {
        {"largest shift", scores.name_of(column), largest, shift_limit(column), "--max-shift"},
        {"bias", scores.name_of(column), total / static_cast<double>(rows.size()),
         bias_limit * (in_tail ? kTailBiasAllowance : 1), "--max-bias"}};
    const auto strain = [](const Check& check) {
      return std::abs(check.value) / std::max(check.limit, 1e-100);
    };
    for (int kind = 0; kind < 2; ++kind) {
      if (!worst[kind] || strain(both[kind]) > strain(*worst[kind])) worst[kind] = both[kind];
    }
  }
  for (const std::optional<Check>& check : worst) {
    if (check) checks.push_back(*check);
  }
}

void Gate::check_decisions(const Scores& scores, const Rows& rows, double allowance,
                           std::vector<Check>& checks) const {
  const int64_t count = std::ssize(rows);
  if (limits_.cutoff || picks_class_ || std::ssize(columns_) < reference_.width) {
    const int64_t flipped =
        std::ranges::count_if(rows, [&](int64_t r) { return flips(scores, r); });
    const std::string where = limits_.cutoff ? fmt::format(", at {}", *limits_.cutoff) : "";
    checks.push_back({"flipped decisions", fmt::format("{} of {}{}", flipped, count, where),
                      static_cast<double>(flipped) / static_cast<double>(count),
                      allowance * limit_for(limits_.flips, kDefaultFlips, count), "--max-flips"});
  }
  if (!single_ && !picks_class_) return;
  std::vector<double> before;
  std::vector<double> after;
  for (const int64_t row : rows) {
    before.push_back(headline(reference_, row));
    after.push_back(headline(scores, row));
  }
  checks.push_back({"PSI", "", stability_index(before, after),
                    allowance * limit_for(limits_.psi, kDefaultPsi, count / 4 + 1), "--max-psi"});
  if (!labels_.empty()) check_labels(scores, rows, allowance, checks);
}

void Gate::check_labels(const Scores& scores, const Rows& rows, double allowance,
                        std::vector<Check>& checks) const {
  Rows known = rows;
  std::erase_if(known, [&](int64_t row) { return std::isnan(labels_[row]); });
  if (known.empty()) return;
  if (picks_class_) {
    const auto accuracy = [&](const Scores& of) {
      const auto right = [&](int64_t row) {
        return top_class(of, row) == std::lround(labels_[row]);
      };
      return static_cast<double>(std::ranges::count_if(known, right)) / std::ssize(known);
    };
    const double limit = limit_for(limits_.accuracy_loss, kDefaultAccuracyLoss, std::ssize(known));
    checks.push_back(loss_check("loss of accuracy", accuracy(reference_), accuracy(scores),
                                allowance * limit, "--max-accuracy-loss"));
    return;
  }
  PowerMeter old_meter;
  PowerMeter new_meter;
  for (const int64_t row : known) {
    const double score = headline(scores, row);
    old_meter.add(headline(reference_, row), labels_[row] == 1);
    new_meter.add(std::isnan(score) ? 0 : score, labels_[row] == 1);
  }
  const int64_t rarer = std::min(old_meter.positives(), old_meter.negatives());
  const std::optional<Power> before = old_meter.finish();
  const std::optional<Power> after = new_meter.finish();
  if (!before || !after) return;
  // The labels may count either way.
  const auto auc = [&](const Power& of) { return before->auc < 0.5 ? 1 - of.auc : of.auc; };
  checks.push_back(loss_check("loss of AUC", auc(*before), auc(*after),
                              allowance * limit_for(limits_.auc_loss, kDefaultAucLoss, 4 * rarer),
                              "--max-auc-loss"));
  checks.push_back(loss_check("loss of KS", before->ks, after->ks,
                              allowance * limit_for(limits_.ks_loss, kDefaultKsLoss, rarer),
                              "--max-ks-loss"));
}

Verdict Gate::judge(const Scores& scores) const {
  Verdict verdict{std::ssize(rows_)};
  check_shifts(scores, false, verdict.checks);
  check_decisions(scores, rows_, 1, verdict.checks);

  std::vector<Check> in_tail;
  check_shifts(scores, true, in_tail);
  if (single_) check_decisions(scores, tails_[*single_], kTailAllowance, in_tail);
  for (Check& check : in_tail) {
    check.name.insert(0, "tail: ");
    verdict.checks.push_back(std::move(check));
  }
  return verdict;
}

Deviation Gate::deviation(const Scores& before, const Scores& after) const {
  Deviation deviation;
  for (int64_t row = 0; row < before.rows; ++row) {
    for (int64_t column = 0; column < before.width; ++column) {
      if (!std::isfinite(before.at(row, column))) continue;
      const double shift = std::abs(shift_between(before.at(row, column), after.at(row, column)));
      if (tails_[column].empty()) {  // Discrete.
        deviation.typical += shift > 0 ? 1 : 0;
      } else if (shift > 0) {
        deviation.largest = std::max(deviation.largest, shift);
        const double limit = shift_limit(column);
        deviation.typical += std::pow(shift / (limit > 0 ? limit : 1), 2);
      }
    }
  }
  deviation.typical =
      std::sqrt(deviation.typical / std::max<double>(before.rows * before.width, 1));
  return deviation;
}

}  // namespace tael::compress
