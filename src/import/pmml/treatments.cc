#include "import/pmml/treatments.h"

#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"

namespace tael::pmml {
namespace {

class Treatment {
 public:
  Treatment(Term term, Xml mining_field, Reading& reading)
      : term_(std::move(term)), field_(mining_field), graph_(reading.graph), texts_(reading.texts) {
    const auto found = reading.data_fields.find(field_.get("name"));
    if (found != reading.data_fields.end()) data_ = found->second;
  }

  Term apply(bool is_input) && {
    if (is_input) replace(is_among("missing"), missing());
    treat_invalid(is_input);
    treat_outliers();
    if (field_.find("missingValueTreatment") == "returnInvalid")
      fail_if(graph_.compute(is_nan, term_.scalar), "may not be missing");
    if (const std::optional<std::string_view> text = field_.find("missingValueReplacement"))
      replace_missing(*text);
    if (term_.type == Type::Text && data_.find("optype") == "ordinal" && !valid_.empty() &&
        term_.source == Term::kNoSource && term_.choices->size() == valid_.size()) {
      term_.choices = std::make_shared<std::vector<double>>(valid_);
      term_.is_ordinal = true;
    }
    return std::move(term_);
  }

 private:
  Term missing() { return {graph_.constant(kMissing), term_.type, {}}; }

  // NaN for a word in a field of numbers.
  double lenient_value(std::string_view text) {
    Term lenient = term_;
    lenient.printed_width = 1;
    return texts_.value_of(lenient, text, field_);
  }

  // sklearn2pmml takes codes such as postcodes for integers, and still writes its imputer's word.
  // Only a row that needs the word is at fault.
  void replace_missing(std::string_view text) {
    if (term_.type != Type::Text && !trim_space(text).empty() &&
        !equal_ignoring_case(text, "nan") && std::isnan(lenient_value(text))) {
      return fail_if(graph_.compute(is_nan, term_.scalar),
                     fmt::format("is missing, and its replacement {} is no number", excerpt(text)));
    }
    const Term replacement = texts_.constant(text, term_.type, field_);
    become(or_else(graph_, term_.scalar, replacement.scalar), replacement);
  }

  // A field of numbers may list words such as "NA", which no number equals.
  std::vector<double> numbers_of(std::string_view property) {
    std::vector<double> numbers;
    for (const std::string_view text : values_of(data_, property)) {
      const double number = lenient_value(text);
      if (!std::isnan(number)) numbers.push_back(number);
    }
    return numbers;
  }

  Scalar is_among(const std::vector<double>& numbers) {
    std::map<double, double> flags;
    for (const double number : numbers) flags[number] = 1;
    return flags.empty() ? graph_.constant(0) : look_up(graph_, term_.scalar, flags, 0, 0);
  }
  Scalar is_among(std::string_view property) { return is_among(numbers_of(property)); }

  void become(Scalar scalar, const Term& replacement) {
    if (term_.type == Type::Text && replacement.choices)
      term_ = texts_.merged(scalar, term_, replacement);
    term_.scalar = scalar;
  }

  void replace(Scalar condition, const Term& replacement) {
    become(either(graph_, condition, replacement.scalar, term_.scalar), replacement);
  }

  void fail_if(Scalar fault, std::string_view why) {
    term_.scalar = fail_where(graph_, term_.scalar, fault,
                              fmt::format("{} {}", excerpt(field_.get("name")), why));
  }

  // Describes the valid values in `range`, if they are one interval.
  Scalar is_invalid(std::string& range) {
    Scalars valid;
    if (!valid_.empty()) valid.push_back(is_among(valid_));
    const std::vector<Xml> intervals = data_.children("Interval");
    for (const Xml element : term_.type == Type::Text ? std::vector<Xml>() : intervals) {
      const Interval interval(element, term_.type);
      const auto holds = [](Expr x, Expr low, Expr high) { return (!(x <= low)) & (x <= high); };
      valid.push_back(graph_.compute(holds, term_.scalar, interval.low, interval.high));
      if (intervals.size() == 1 && valid_.empty()) {
        range = fmt::format(", which run from {} to {}", element.number("leftMargin", -kInfinity),
                            element.number("rightMargin", kInfinity));
      }
    }
    const Scalar listed = is_among("invalid");
    if (valid.empty()) return listed;
    const auto fails = [](Expr x, Expr is_valid, Expr is_listed) {
      return (!is_nan(x)) & (is_valid <= is_listed);
    };
    return graph_.compute(fails, term_.scalar, fold(graph_, valid, maximum), listed);
  }

  void treat_invalid(bool is_input) {
    const std::string_view method = field_.get("invalidValueTreatment", "returnInvalid");
    if (!data_ || (!is_input && method == "returnInvalid")) return;
    const std::optional<std::string_view> text = field_.find("invalidValueReplacement");
    if (method == "asIs" && !text) return;
    valid_ = numbers_of("valid");
    std::string range;
    const Scalar invalid = is_invalid(range);
    if (term_.type == Type::Text && !valid_.empty()) {
      Term listed{term_.scalar, Type::Text, std::make_shared<std::vector<double>>(valid_)};
      term_.source = Term::kNoSource;
      term_ = texts_.merged(term_.scalar, term_, listed);
    }
    if (method == "returnInvalid")
      fail_if(invalid, "is not among the values that the model takes as valid" + range);
    else if (method == "asMissing")
      replace(invalid, missing());
    else if (text)
      replace(invalid, texts_.constant(*text, term_.type, field_));
    else
      field_.refuse_value("invalidValueTreatment");
  }

  void treat_outliers() {
    const std::string_view method = field_.get("outliers", "asIs");
    if (method == "asIs" || term_.type == Type::Text) return;
    const auto bound = [&](const char* name, double otherwise) {
      return field_.find(name) ? texts_.value_of(term_, field_.get(name), field_) : otherwise;
    };
    const double low = bound("lowValue", -kInfinity);
    const double high = bound("highValue", kInfinity);
    if (method == "asExtremeValues") {
      const auto clamp = [](Expr x, Expr a, Expr b) { return minimum(maximum(x, a), b); };
      term_.scalar = graph_.compute(clamp, term_.scalar, low, high);
    } else if (method == "asMissingValues") {
      const auto is_outside = [](Expr x, Expr a, Expr b) { return (x < a) | (x > b); };
      replace(graph_.compute(is_outside, term_.scalar, low, high), missing());
    } else {
      field_.refuse_value("outliers");
    }
  }

  Term term_;
  Xml field_;
  Xml data_;
  ScalarGraph& graph_;
  Texts& texts_;
  std::vector<double> valid_;
};

}  // namespace

bool is_active(Xml mining_field) { return mining_field.get("usageType", "active") == "active"; }

bool is_target(Xml mining_field) {
  const std::string_view usage = mining_field.get("usageType", "active");
  return usage == "target" || usage == "predicted";
}

std::vector<std::string_view> values_of(Xml data_field, std::string_view property) {
  std::vector<std::string_view> texts;
  for (const Xml value : data_field.children("Value")) {
    if (value.get("property", "valid") == property) texts.push_back(value.get("value"));
  }
  return texts;
}

Interval::Interval(Xml interval, Type type)
    : low(interval.number("leftMargin", kMissing)),
      high(interval.number("rightMargin", kInfinity)) {
  const std::string_view closure = interval.get("closure");
  if (type == Type::Float) {
    low = static_cast<float>(low);
    high = static_cast<float>(high);
  }
  if (closure == "closedOpen" || closure == "closedClosed")
    low = low == -kInfinity ? kMissing : just_below(low);
  else if (closure != "openOpen" && closure != "openClosed")
    interval.refuse_value("closure");
  if (closure.ends_with("Open") && interval.find("rightMargin")) high = just_below(high);
}

bool has_treatment(Xml mining_field) {
  const std::string_view invalid = mining_field.get("invalidValueTreatment", "asIs");
  return mining_field.find("missingValueReplacement") ||
         mining_field.find("invalidValueReplacement") || invalid == "asMissing" ||
         mining_field.find("missingValueTreatment") == "returnInvalid" ||
         mining_field.get("outliers", "asIs") != "asIs";
}

Term treat(Term term, Xml mining_field, bool is_input, Reading& reading) {
  return Treatment(std::move(term), mining_field, reading).apply(is_input);
}

}  // namespace tael::pmml
