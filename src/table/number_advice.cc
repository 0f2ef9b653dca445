#include "table/number_advice.h"

namespace tael {
namespace {

std::string advice_on_mark(std::string_view cell, const Block& block, const TableOptions& options) {
  if (block.style.mark == DecimalMark::PointOnly) {
    return fmt::format(
        "{0} is a number only once its decimal mark is known; give {1} point or {1} "
        "comma",
        in_quotes(cell), options.flag("decimal"));
  }
  const bool is_point = block.style.mark == DecimalMark::Point;
  const std::string start = fmt::format("{} is a number only with a decimal {}, but ",
                                        in_quotes(cell), is_point ? "comma" : "point");
  if (block.decimal_line == 0) return start + "the other mark was given";
  return fmt::format(
      "{}line {} was read with a decimal {}. If the file has one mark throughout, name it with {}",
      start, block.decimal_line, is_point ? "point" : "comma", options.flag("decimal"));
}

}  // namespace

std::string advice_on_number(std::string_view cell, const Block& block,
                             const TableOptions& options) {
  if (parse_number(cell, block.style)) return {};
  if (parse_truth(cell)) {
    return fmt::format("{} is not a number; {} reads Y as 1 and N as 0", in_quotes(cell),
                       options.flag("yes-no"));
  }
  if (!is_number(cell)) return {};
  NumberStyle style = NumberStyle::lenient(block.style.mark);
  const std::optional<double> as_fraction = parse_number(cell, style);
  if (!as_fraction) return advice_on_mark(cell, block, options);
  style.percent = Percent::Points;
  if (currencies_in(cell) == 0) {
    return fmt::format(
        "{0} could be {1} or {2}. Give {3} fraction for the first, or {3} points for "
        "the second",
        in_quotes(cell), *as_fraction, *parse_number(cell, style), options.flag("percent"));
  }
  return fmt::format(
      "{} is in a currency that the first amounts are not in. If every amount is to be read as it "
      "stands, list the signs with {}",
      in_quotes(cell), options.flag("currency"));
}

std::string_view setting_that_reads(std::string_view cell) {
  if (parse_number(cell, DecimalMark::PointOnly)) return {};
  if (parse_truth(cell)) return "yes_no";
  if (!is_number(cell)) return {};
  if (!parse_number(cell, NumberStyle::lenient(DecimalMark::PointOnly))) return "decimal";
  return currencies_in(cell) == 0 ? "percent" : "currency";
}

}  // namespace tael
