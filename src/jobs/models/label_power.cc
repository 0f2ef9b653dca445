#include "jobs/models/label_power.h"

#include <cmath>

#include "table/convert.h"

namespace tael {
namespace {

std::optional<double> number_in(std::string_view label) {
  const std::optional<double> number = parse_number(label, DecimalMark::PointOnly);
  return number ? number : parse_number(label, DecimalMark::Comma);
}

// "1.0" is the label "1".
bool is_label(std::string_view text, std::string_view label) {
  const std::optional<double> number = number_in(label);
  return number ? number == number_in(text) : trim(text) == label;
}

}  // namespace

std::optional<int64_t> class_of_label(std::string_view label, std::string_view positive,
                                      std::span<const std::string> names, int64_t count) {
  if (label.empty()) return std::nullopt;
  if (!positive.empty() && count == 2) {
    if (is_label(label, positive)) return 1;
    return means_missing(label) ? std::nullopt : std::optional(0);
  }
  // The score of a classifier of two classes names only the positive one.
  if (names.size() == 1 && count == 2 && names[0] != "1")
    return class_of_label(label, names[0], {}, count);
  for (int64_t index = 0; std::ssize(names) == count && index < count; ++index) {
    if (is_label(label, names[index])) return index;
  }
  const double number = number_in(label).value_or(-1);
  const bool is_class =
      number >= 0 && number < static_cast<double>(count) && number == std::floor(number);
  return is_class ? std::optional(static_cast<int64_t>(number)) : std::nullopt;
}

LabelPower::LabelPower(std::string positive, std::vector<std::string> classes,
                       int64_t scores_in_row, DType score_type, bool higher_is_better)
    : positive_(std::move(positive)),
      classes_(std::move(classes)),
      has_one_score_(scores_in_row <= 2 && score_type != DType::String),
      higher_is_better_(higher_is_better) {
  if (!has_one_score_)
    obstacle_ = "they need one number for each row, as a binary classifier gives";
}

void LabelPower::add(const RowInfo& row, const TensorView& scores, Part& part) const {
  if (!has_one_score_) return;
  // Of two probabilities, the second is the positive class's.
  const int64_t count = scores.shape[0];
  const double score = count == 0 ? NAN : static_cast<double>(number_at(scores, count - 1));
  if (std::isnan(score) || (row.label != positive_ && means_missing(row.label)) ||
      row.label.empty()) {
    ++part.left_out;
  } else if (const auto found = class_of_label(row.label, positive_, classes_, 2)) {
    (found == 1 ? part.positives : part.negatives).push_back(higher_is_better_ ? -score : score);
  } else if (part.strange_label.empty()) {
    part.strange_label = fmt::format(
        "line {} has the label {}, not 0 or 1; {} names the label that the model predicts",
        row.line, in_quotes(row.label), setting_name("--positive"));
  }
}

void LabelPower::deliver(Part& part) {
  if (obstacle_.empty()) obstacle_ = part.strange_label;
  if (obstacle_.empty()) {
    for (const double score : part.positives) meter_.add(score, true);
    for (const double score : part.negatives) meter_.add(score, false);
  }
  left_out_ += part.left_out;
  part = {};
}

std::string LabelPower::finish(std::optional<Power>& power) {
  if (!obstacle_.empty()) return "no AUC or KS: " + obstacle_;
  std::string rows =
      fmt::format("{}, {} positive", counted(meter_.positives() + meter_.negatives(), "row"),
                  meter_.positives());
  if (left_out_ > 0) rows += fmt::format("; {} more with no label or no score", left_out_);
  if (higher_is_better_) rows += "; positive rows should have the fewer points";
  power = meter_.finish();
  if (!power) return fmt::format("no AUC or KS: they need both classes ({})", rows);
  return fmt::format("AUC {:.6f}, KS {:.6f}, Gini {:.6f} ({})", power->auc, power->ks,
                     power->gini(), rows);
}

}  // namespace tael
