#include "import/scorecard/binning.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "import/document/scalars.h"
#include "import/scorecard/label.h"

namespace tael::scorecard {
namespace {

using Kind = LabelPart::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An end of a range, which may be just above the number that the table has.
std::string as_written(double end) {
  return std::min(
      fmt::format("{}", end), fmt::format("{}", std::nextafter(end, -kInfinity)),
      [](const std::string& a, const std::string& b) { return a.size() + 4 < b.size(); });
}

std::optional<double> number_of(const LabelPart& part) {
  const std::optional<double> number = parse_scalar<double>(part.text);
  return part.kind != Kind::Quoted && number && std::isfinite(*number) ? number : std::nullopt;
}

// optbinning writes two decimals unless it is asked for more.
bool has_two_decimals(std::string_view range) {
  return std::ranges::all_of(split_on(range, "[](), "), [](std::string_view end) {
    return end.ends_with("inf") || (end.size() > 3 && end[end.size() - 3] == '.');
  });
}

// Leaves in no bin the values that may lie on either side of a cut point that was rounded to two
// decimals. If every cut point ends in .00 or .50, the variable has whole numbers, and one of those
// may equal a cut point.
void open_rounded_cuts(std::vector<Binning::Range>& ranges) {
  constexpr double kRounding = 0.005;
  const bool has_whole_numbers = std::ranges::all_of(ranges, [](const Binning::Range& range) {
    return 2 * range.low == std::floor(2 * range.low);
  });
  std::vector<Binning::Range> opened;
  for (const auto& [low, high, bin] : ranges) {
    const double sure_low = low + kRounding;
    const double sure_high = std::max(high - kRounding, sure_low);
    if (!opened.empty() && has_whole_numbers) {
      opened.push_back({opened.back().high, low});
      opened.push_back({low, std::nextafter(low, kInfinity), bin});
    }
    if (!opened.empty() && opened.back().high < sure_low)
      opened.push_back({opened.back().high, sure_low});
    opened.push_back({sure_low, sure_high, bin});
  }
  ranges = std::move(opened);
}

class BinningReader {
 public:
  explicit BinningReader(const Variable& variable) : variable_(variable), bins_(variable.bins) {}

  Binning read() {
    for (int32_t bin = 0; bin < std::ssize(bins_); ++bin) {
      for (LabelPart& part : at_place(place(bin), [&] { return parse_label(bins_[bin].label); }))
        parts_.emplace_back(std::move(part), bin);
    }
    // Where values stand in brackets, a bare word is no category.
    const bool bracketed = any_part([](const LabelPart& part) { return part.kind != Kind::Bare; });
    std::erase_if(
        parts_, [&](const auto& entry) { return take_word(entry.first, entry.second, bracketed); });
    const bool has_ranges =
        any_part([](const LabelPart& part) { return part.kind == Kind::Range; });
    const bool has_text = any_part([](const LabelPart& part) { return !number_of(part); });
    for (const auto& [part, bin] : parts_) {
      if (has_ranges || !has_text)
        add_number(part, bin);
      else
        add_category(part.text, bin);
    }
    if (has_ranges) check_ranges();
    const bool has_more_digits = any_part([](const LabelPart& part) {
      return part.kind == Kind::Range && !has_two_decimals(part.text);
    });
    if (is_from_optbinning(variable_) && !has_more_digits) open_rounded_cuts(binning_.ranges);
    return std::move(binning_);
  }

 private:
  std::string place(int32_t bin) const {
    const std::string line = bins_[bin].line > 0 ? fmt::format("line {}, ", bins_[bin].line) : "";
    return fmt::format("{}bin {}", line, excerpt(bins_[bin].label));
  }

  template <class Test>
  bool any_part(Test test) const {
    return std::ranges::any_of(parts_, [&](const auto& entry) { return test(entry.first); });
  }

  [[noreturn]] void fail_overlap(int32_t bin, int32_t earlier, std::string_view value) const {
    fail(ErrorCode::InvalidModel, "{} overlaps {}: both hold {}", place(bin), place(earlier),
         value);
  }

  // Handles a part that is a word with a meaning, and says whether it was one.
  bool take_word(const LabelPart& part, int32_t bin, bool bracketed) {
    if (part.kind != Kind::Bare || number_of(part)) return false;
    if (part.text == "missing" ||
        (bracketed && (part.text == "Missing" || part.text == "nan" || part.text == "NaN"))) {
      if (binning_.missing) fail_overlap(bin, *binning_.missing, "missing values");
      binning_.missing = bin;
      return true;
    }
    if (!bracketed) return false;
    // optbinning writes "Special" whether or not there are any special codes.
    check_model(part.text == "Special" && bins_[bin].count.value_or(0) == 0,
                "{}: the table does not say which values this special bin holds. Write them in "
                "its place, as [-9, -8]",
                place(bin));
    binning_.may_have_special_codes = !bins_[bin].count;
    return true;
  }

  void add_number(const LabelPart& part, int32_t bin) {
    if (part.kind == Kind::Range) {
      binning_.ranges.push_back({part.low, part.high, bin});
      return;
    }
    const std::optional<double> number = number_of(part);
    check_model(number.has_value(), "{}: {} is no number, but other bins are ranges", place(bin),
                excerpt(part.text));
    const auto [entry, is_new] = binning_.values.try_emplace(*number, bin);
    if (!is_new) fail_overlap(bin, entry->second, part.text);
  }

  void add_category(const std::string& name, int32_t bin) {
    const auto [entry, is_new] = bins_by_name_.try_emplace(name, bin);
    if (!is_new) fail_overlap(bin, entry->second, excerpt(name));
    binning_.values[static_cast<double>(binning_.categories.size())] = bin;
    binning_.categories.push_back(name);
  }

  void check_ranges() {
    std::ranges::stable_sort(binning_.ranges, {}, &Binning::Range::low);
    // pandas.cut is often given finite ends, and puts what lies beyond them in no bin.
    const bool is_cut = any_part([](const LabelPart& part) { return part.is_closed_above; });
    std::vector<Binning::Range>& ranges = binning_.ranges;
    double covered = is_cut ? ranges.front().low : -kInfinity;
    int32_t previous = 0;
    for (const auto& [low, high, holder] : binning_.ranges) {
      const int32_t bin = *holder;
      check_model(low <= covered, "{}: there is a gap before it, from {} up to {}", place(bin),
                  as_written(covered), as_written(low));
      if (low < covered)
        fail_overlap(
            bin, previous,
            fmt::format("{} up to {}", as_written(low), as_written(std::min(covered, high))));
      covered = high;
      previous = bin;
    }
    check_model(is_cut || std::isinf(covered), "{}: there is a gap after it, from {} up to inf",
                place(previous), as_written(covered));
    if (covered < kInfinity) ranges.push_back({covered, kInfinity});
    if (ranges.front().low > -kInfinity)
      ranges.insert(ranges.begin(), {-kInfinity, ranges.front().low});
  }

  const Variable& variable_;
  const std::vector<Bin>& bins_;
  std::vector<std::pair<LabelPart, int32_t>> parts_;  // Each with its bin.
  std::map<std::string, int32_t> bins_by_name_;
  Binning binning_;
};

}  // namespace

bool is_from_optbinning(const Variable& variable) {
  const auto is_cut = [](const Bin& bin) {
    return bin.label.starts_with('(') && bin.label.ends_with(']');
  };
  return std::ranges::count(variable.bins, "Missing", &Bin::label) > 0 &&
         std::ranges::none_of(variable.bins, is_cut);
}

Binning read_binning(const Variable& variable) {
  return at_place(fmt::format("variable {}", excerpt(variable.name)),
                  [&] { return BinningReader(variable).read(); });
}

}  // namespace tael::scorecard
