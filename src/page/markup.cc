#include "page/markup.h"

#include <cmath>

#include <fmt/core.h>

#include "base/utf8.h"

namespace tael::page {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char32_t character : to_utf32(text)) {
    if (std::u32string_view(U"<>&\"'").find(character) != std::u32string_view::npos)
      safe += fmt::format("&#{};", static_cast<int>(character));
    else
      append_utf8(character == 0 ? U'\uFFFD' : character, safe);
  }
  return safe;
}

std::string show_number(double number) {
  if (std::isnan(number)) return "–";
  const double size = std::abs(number);
  if (size >= 1e15 || (size < 100 && number != std::trunc(number)))
    return fmt::format("{:.3g}", number);
  std::string digits = fmt::format("{:.0f}", size);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, ",");
  return number < 0 ? "-" + digits : digits;
}

std::string show_share(double share) {
  if (std::isnan(share)) return "–";
  const bool tiny = share != 0 && std::abs(share) < 0.001;
  return tiny ? fmt::format("{:.2g}%", 100 * share) : fmt::format("{:.1f}%", 100 * share);
}

std::string_view style_sheet() {
  return R"css(
:root { color-scheme: light dark; --paper: #f6f7f9; --card: #fff; --ink: #1b2430; --faint: #5d6877;
  --line: #dde2e8; --s0: #2563b8; --s1: #d9822b; --s2: #1f8a70; --s3: #8a56c2; --s4: #7b8794;
  --good: #17734f; --warn: #9a6200; --bad: #b8322a; }
@media (prefers-color-scheme: dark) { :root { --paper: #12161c; --card: #1b2129; --ink: #e4e9ef;
  --faint: #9aa6b5; --line: #2f3945; --s0: #6aa5f0; --s1: #f0a35a; --s2: #4cc2a3; --s3: #b58ce6;
  --good: #5bcf9c; --warn: #e8b04d; --bad: #f08079; } }
* { box-sizing: border-box; }
body { margin: 0; background: var(--paper); color: var(--ink);
  font: 15px/1.45 system-ui, "Segoe UI", Roboto, "Helvetica Neue", sans-serif; }
main { max-width: 1120px; margin: 0 auto; padding: 20px 20px 60px; }
h1 { font-size: 24px; margin: 8px 0; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 28px 0 8px; overflow-wrap: anywhere; }
p { color: var(--faint); margin: 6px 0 10px; overflow-wrap: anywhere; }
.figures, .charts { display: grid; gap: 12px; margin: 12px 0; }
.figures { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 420px), 1fr)); }
.figures div, figure, .card { background: var(--card); border: 1px solid var(--line);
  border-radius: 8px; padding: 10px 14px; margin: 0; min-width: 0; }
.figures span { color: var(--faint); font-size: 13px; overflow-wrap: anywhere; }
.figures b { display: block; font-size: 23px; font-weight: 600; overflow-wrap: anywhere; }
.card { overflow-x: auto; margin: 12px 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { color: var(--faint); font-size: 13px; font-weight: 500; }
th, td { text-align: left; padding: 5px 10px; overflow-wrap: break-word; max-width: 520px; }
td { border-top: 1px solid var(--line); }
.number { text-align: right; white-space: nowrap; }
.barred { padding-right: 130px; }
.bar { display: inline-block; width: 110px; height: 9px; margin-left: 10px; text-align: left; }
.bar i { display: block; height: 100%; border-radius: 2px; background: var(--s0); }
.good { color: var(--good); } .warn { color: var(--warn); } .bad { color: var(--bad); }
figcaption { font-weight: 600; overflow-wrap: anywhere; }
.legend { color: var(--faint); font-size: 13px; overflow-wrap: anywhere; }
.legend i { display: inline-block; width: 10px; height: 10px; border-radius: 2px;
  margin-right: 5px; background: var(--tint); }
.legend span { margin-right: 14px; }
svg { display: block; width: 100%; height: auto; }
svg text { fill: var(--faint); font-size: 11px; }
svg line { stroke: var(--line); }
svg rect, svg circle { fill: var(--tint); }
svg polyline { fill: none; stroke: var(--tint); stroke-width: 2; stroke-linejoin: round; }
.s0 { --tint: var(--s0); } .s1 { --tint: var(--s1); } .s2 { --tint: var(--s2); }
.s3 { --tint: var(--s3); } .s4 { --tint: var(--s4); }
@media print { figure, tr { break-inside: avoid; } }
)css";
}

}  // namespace tael::page
