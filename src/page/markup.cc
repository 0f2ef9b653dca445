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
:root { color-scheme: light dark; --paper: #f5f6f8; --card: #fff; --ink: #18212d; --faint: #5b6675;
  --line: #e1e5ea; --wash: #f0f3f7; --s0: #2563b8; --s1: #d9822b; --s2: #1f8a70; --s3: #8a56c2;
  --s4: #7b8794; --s5: #c9463d; --good: #17734f; --warn: #955f00; --bad: #b8322a; }
@media screen and (prefers-color-scheme: dark) { :root { --paper: #11151b; --card: #1a2028;
  --ink: #e4e9ef; --faint: #9aa6b5; --line: #2d3642; --wash: #222a35; --s0: #6aa5f0; --s1: #f0a35a;
  --s2: #4cc2a3; --s3: #b58ce6; --s5: #e8756d;
  --good: #5bcf9c; --warn: #e8b04d; --bad: #f08079; } }
* { box-sizing: border-box; }
body { margin: 0; background: var(--paper); color: var(--ink);
  font: 14px/1.5 system-ui, "Segoe UI", Roboto, "Helvetica Neue", sans-serif; }
main { max-width: 1120px; margin: 0 auto; padding: 20px clamp(12px, 3vw, 28px) 60px; }
h1, h2, h3 { font-weight: 600; line-height: 1.25; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 8px 0 4px; }
h2 { font-size: 18px; margin: 36px 0 8px; }
h3 { font-size: 15px; margin: 22px 0 6px; }
.report { counter-reset: part; }
.contents ~ h2::before { counter-increment: part; content: counter(part) ". "; color: var(--faint); }
p { color: var(--faint); margin: 6px 0 10px; max-width: 110ch; overflow-wrap: anywhere; }
a { color: var(--s0); text-decoration: none; }
a:hover { text-decoration: underline; }
.figures, .charts { display: grid; gap: 12px; margin: 12px 0; }
.figures { grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); }
.figures div, figure, .card { background: var(--card); border: 1px solid var(--line);
  border-radius: 10px; padding: 12px 16px; margin: 0; min-width: 0; }
.figures div > span { color: var(--faint); font-size: 13px; overflow-wrap: anywhere; }
.figures b { display: block; font-size: 22px; font-weight: 600; overflow-wrap: anywhere; }
.card { overflow-x: auto; margin: 12px 0; }
.list { padding-left: 34px; }
.list li { padding: 2px 0; overflow-wrap: anywhere; }
.list span { color: var(--ink); }
.list li::marker { content: "\25CF  "; }
.list li[class=""] { color: var(--s4); }
.contents ol { columns: 220px; margin: 6px 0 0; padding: 0; list-style-position: inside;
  color: var(--faint); overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { color: var(--faint); font-size: 12.5px; font-weight: 500; vertical-align: bottom; }
th, td { text-align: left; padding: 6px 10px; overflow-wrap: break-word; max-width: 520px; }
th:first-child, td:first-child { padding-left: 0; }
th:last-child, td:last-child { padding-right: 0; }
td { border-top: 1px solid var(--line); }
.report td:first-child { min-width: 9ch; }
.report td { vertical-align: top; }
.report td.code { min-width: 14ch; }
td small { display: block; color: var(--faint); font-size: 0.88em; }
.report .figures div { display: flex; flex-direction: column; justify-content: space-between; }
/* A table that is wider than the screen has a shadow at the edge behind which it goes on. */
@media screen { .card:has(> table) {
  background: linear-gradient(270deg, var(--card) 50%, transparent) 100% / 48px no-repeat local,
    linear-gradient(270deg, #0004, transparent) 100% / 14px no-repeat, var(--card); } }
code, pre, .code { font: 0.92em/1.5 ui-monospace, Menlo, Consolas, monospace;
  overflow-wrap: anywhere; }
.number { text-align: right; }
td.number { white-space: nowrap; }
:root { --bar: 110px; }
th.barred { padding-right: calc(var(--bar) + 20px); }
th.barred:last-child { padding-right: calc(var(--bar) + 10px); }
.bar { display: inline-block; width: var(--bar); height: 8px; margin-left: 10px; text-align: left;
  border-radius: 4px; background: var(--wash); }
.bar i { display: block; height: 100%; border-radius: 4px; background: var(--s0); }
.good { color: var(--good); } .warn { color: var(--warn); } .bad { color: var(--bad); }
figcaption { font-weight: 600; overflow-wrap: anywhere; }
.legend { color: var(--faint); font-size: 13px; min-height: 1.5em; overflow-wrap: anywhere; }
.legend i { display: inline-block; width: 10px; height: 10px; border-radius: 2px;
  margin-right: 5px; background: var(--tint); }
.legend span { margin-right: 14px; }
svg { display: block; width: 100%; height: auto; overflow: visible; }
svg text { fill: var(--faint); font-size: 11.5px; }
svg line { stroke: var(--line); }
svg rect, svg circle { fill: var(--tint); }
svg polyline { fill: none; stroke: var(--tint); stroke-width: 2; stroke-linejoin: round; }
svg path { fill: none; stroke: var(--ink); }
svg .limit { stroke: var(--bad); stroke-dasharray: 5 4; }
.s0 { --tint: var(--s0); } .s1 { --tint: var(--s1); } .s2 { --tint: var(--s2); }
.s3 { --tint: var(--s3); } .s4 { --tint: var(--s4); } .s5 { --tint: var(--s5); }
@media screen and (max-width: 560px) { :root { --bar: 40px; } svg text { font-size: 14.5px; }
  .figures div, figure, .card { padding: 10px 12px; } .list { padding-left: 30px; }
  th, td { padding-inline: 6px; }
  .report .bar { display: none; } .report th.barred { padding-right: 6px; }
  .report :is(th, td):first-child { position: sticky; left: -12px; background: var(--card); }
  .report table { font-size: 13px; } }
@page { margin: 14mm; @bottom-right { content: counter(page) " of " counter(pages);
  font: 9px system-ui, sans-serif; color: #5b6675; } }
@media print { :root { color-scheme: light; --paper: #fff; --bar: 50px; }
  body { font-size: 11px; print-color-adjust: exact; }
  main { max-width: none; padding: 0; }
  h2, h3, h2 + p, h3 + p { break-after: avoid; }
  figure, tr, .figures, .contents, .card:not(:has(tr:nth-child(11))) { break-inside: avoid; }
  .charts { grid-template-columns: 1fr 1fr; }
  .figures { grid-template-columns: repeat(auto-fit, minmax(70px, 1fr)); gap: 6px; }
  .figures div { padding: 6px 8px; }
  .figures b { font-size: 16px; }
  .card { overflow: visible; }
  th, .figures div > span, .legend { font-size: 10px; }
  th, td { padding: 3px 5px; }
  .report td small { white-space: normal; }
  svg text { font-size: 13px; } }
)css";
}

}  // namespace tael::page
