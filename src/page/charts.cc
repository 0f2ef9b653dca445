#include "page/charts.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/utf8.h"
#include "page/markup.h"

namespace tael::page {
namespace {

// The plot, within a picture whose margins hold the labels.
constexpr double kWidth = 510;
constexpr double kLeft = 58;
constexpr double kRight = 492;
constexpr double kTop = 10;
constexpr double kBottom = 180;
constexpr size_t kTints = 5;

std::string show(double value, Unit unit) {
  return unit == Unit::Share ? show_share(value) : show_number(value);
}

// Round ticks around some values.
class Axis {
 public:
  Axis(std::vector<double> values, Unit unit, double from, double to)
      : unit_(unit), from_(from), to_(to) {
    std::erase_if(values, [](double value) { return !(std::abs(value) < 1e300); });
    if (values.empty()) values.push_back(0);
    auto [least, most] = std::ranges::minmax(values);
    if (most - least <= 1e-12 * std::abs(most) + 1e-300) most += std::max(std::abs(most), 1.0);
    const double rough = (most - least) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    first_ = std::floor(least / step_);
    steps_ = std::max(1, static_cast<int>(std::ceil(most / step_ - 1e-9) - first_));
  }

  double place(double value) const {
    return from_ + std::clamp((value / step_ - first_) / steps_, 0.0, 1.0) * (to_ - from_);
  }

  // Each one's place and text.
  std::vector<std::pair<double, std::string>> ticks() const {
    std::vector<std::pair<double, std::string>> all;
    for (int i = 0; i <= steps_; ++i) {
      const double value = (first_ + i) * step_ + 0.0;
      all.emplace_back(place(value), unit_ == Unit::Share ? fmt::format("{:.6g}%", 100 * value)
                                     : step_ >= 1         ? show_number(std::round(value))
                                                          : fmt::format("{:.6g}", value));
    }
    return all;
  }

 private:
  Unit unit_;
  double from_;
  double to_;
  double step_ = 1;
  double first_ = 0;  // In steps.
  int steps_ = 1;
};

std::string text_at(double x, double y, std::string_view anchor, std::string_view text,
                    int degrees = 0) {
  return fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}">{}</text>)svg",
      x, y, degrees, anchor, escaped(text));
}

std::string grid(const Axis& y) {
  std::string svg;
  for (const auto& [place, text] : y.ticks()) {
    svg +=
        fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)", kLeft, kRight, place);
    svg += text_at(kLeft - 6, place + 4, "end", text);
  }
  return svg;
}

size_t tint_at(const std::vector<BarChart::Series>& series, size_t i) {
  return series[i].tint ? static_cast<size_t>(*series[i].tint) : i % kTints;
}
size_t tint_at(const std::vector<LineChart::Line>& /*lines*/, size_t i) { return i % kTints; }

template <class Named>
std::string figure(std::string_view title, const std::vector<Named>& series, double height,
                   std::string_view svg) {
  std::string legend;
  for (size_t i = 0; i < series.size(); ++i) {
    if (series[i].name.empty()) continue;
    legend += fmt::format(R"(<span class="s{}"><i></i>{}</span>)", tint_at(series, i),
                          escaped(series[i].name));
  }
  return fmt::format(R"(<figure><figcaption>{0}</figcaption><div class="legend">{1}</div>)"
                     R"(<svg viewBox="0 0 {2} {3}" role="img" aria-label="{0}">{4}</svg></figure>)",
                     escaped(title), legend, kWidth, height, svg);
}

std::string shortened(std::string_view label) {
  constexpr size_t kMostCharacters = 18;
  const std::u32string characters = to_utf32(label);
  if (characters.size() <= kMostCharacters) return std::string(label);
  std::string text;
  for (const char32_t character : characters.substr(0, kMostCharacters - 1))
    append_utf8(character, text);
  return text + "…";
}

}  // namespace

std::string draw(const BarChart& chart) {
  std::vector<double> values = chart.limits;
  values.push_back(0);
  for (const BarChart::Series& series : chart.series) {
    values.insert(values.end(), series.values.begin(), series.values.end());
    for (const auto& [low, high] : series.intervals) values.insert(values.end(), {low, high});
  }
  const Axis y(values, chart.unit, kBottom, kTop);
  const double slot = (kRight - kLeft) / std::max<size_t>(chart.labels.size(), 1);
  const double width = std::min(0.8 * slot / std::max<size_t>(chart.series.size(), 1), 48.0);
  const bool slanted = std::ranges::any_of(
      chart.labels, [&](const std::string& label) { return 7.5 * shortened(label).size() > slot; });
  const auto labels_apart = static_cast<size_t>(std::ceil(24 / slot));
  const auto middle_of = [&](size_t i) { return kLeft + (i + 0.5) * slot; };

  std::string svg = grid(y);
  for (size_t s = 0; s < chart.series.size(); ++s) {
    const BarChart::Series& series = chart.series[s];
    std::string points;
    std::string marks;
    for (size_t i = 0; i < chart.labels.size(); ++i) {
      const double value = series.values.at(i);
      if (!std::isfinite(value)) continue;
      const std::string title =
          fmt::format("<title>{}: {}</title>", escaped(chart.labels[i]), show(value, chart.unit));
      const double x =
          middle_of(i) + (chart.is_joined ? 0 : (s + 0.5 - chart.series.size() / 2.0) * width);
      if (chart.is_joined) {
        points += fmt::format("{:.1f},{:.1f} ", x, y.place(value));
        marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3">{}</circle>)", x,
                             y.place(value), title);
      } else {
        marks +=
            fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}">{}</rect>)",
                        x - width / 2, y.place(std::max(value, 0.0)), width,
                        std::abs(y.place(value) - y.place(0)), title);
      }
      if (series.intervals.empty()) continue;
      if (const auto [low, high] = series.intervals.at(i);
          std::isfinite(low + high) && low < high) {
        marks += fmt::format(R"(<path d="M{0:.1f} {1:.1f}h8m-4 0V{2:.1f}m-4 0h8"/>)", x - 4,
                             y.place(low), y.place(high));
      }
    }
    svg += fmt::format(R"(<g class="s{}"><polyline points="{}"/>{}</g>)", tint_at(chart.series, s),
                       points, marks);
  }
  for (const double limit : chart.limits)
    svg += fmt::format(R"(<path class="limit" d="M{} {:.1f}H{}"/>)", kLeft, y.place(limit), kRight);
  size_t longest = 0;
  for (size_t i = 0; i < chart.labels.size(); i += labels_apart) {
    const std::string label = shortened(chart.labels[i]);
    longest = std::max(longest, to_utf32(label).size());
    svg += text_at(middle_of(i) + (slanted ? 4 : 0), kBottom + 16, slanted ? "end" : "middle",
                   label, slanted ? -35 : 0);
  }
  return figure(chart.title, chart.series, kBottom + 24 + (slanted ? 4.5 * longest : 0), svg);
}

std::string draw(const LineChart& chart) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const LineChart::Line& line : chart.lines) {
    for (const auto& [x, y] : line.points) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  const Axis across(xs, chart.x_unit, kLeft, kRight);
  const Axis up(ys, chart.y_unit, kBottom, kTop);

  std::string svg = grid(up) + text_at((kLeft + kRight) / 2, kBottom + 34, "middle", chart.x_title);
  for (const auto& [place, text] : across.ticks())
    svg += text_at(place, kBottom + 16, "middle", text);
  for (size_t i = 0; i < chart.lines.size(); ++i) {
    constexpr size_t kMostDots = 30;
    std::string points;
    std::string dots;
    for (const auto& [x, y] : chart.lines[i].points) {
      if (!std::isfinite(x) || !std::isfinite(y)) continue;
      if (chart.lines[i].is_scattered) {
        dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="1.3" opacity="0.45"/>)",
                            across.place(x), up.place(y));
        continue;
      }
      points += fmt::format("{:.1f},{:.1f} ", across.place(x), up.place(y));
      if (chart.lines[i].points.size() > kMostDots) continue;
      dots +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}, {}</title></circle>)",
                      across.place(x), up.place(y), show(x, chart.x_unit), show(y, chart.y_unit));
    }
    svg += fmt::format(R"(<g class="s{}"><polyline points="{}"/>{}</g>)", tint_at(chart.lines, i),
                       points, dots);
  }
  return figure(chart.title, chart.lines, kBottom + 42, svg);
}

}  // namespace tael::page
