#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tael::page {

enum class Unit : uint8_t { Number, Share };

// The colours of the style sheet. Series take the first five in turn.
enum class Tint : uint8_t { Blue, Amber, Green, Violet, Grey, Red };

// Upright bars: for each label, one of each series. For long labels, give a table's cells bars.
struct BarChart {
  struct Series {
    std::string name;
    std::vector<double> values;                        // One for each label.
    std::vector<std::pair<double, double>> intervals;  // Likewise, if it has any.
    std::optional<Tint> tint;                          // In place of the one that its turn gives.
  };

  std::string title;
  std::vector<std::string> labels;
  std::vector<Series> series;
  Unit unit = Unit::Number;
  std::vector<double> limits;  // Dashed across the plot.
  bool is_joined = false;      // Dots on a line in place of the bars, for labels that are in order.
};

struct LineChart {
  struct Line {
    std::string name;
    std::vector<std::pair<double, double>> points;
    bool is_scattered = false;  // Faint dots, and no line.
  };

  std::string title;
  std::string x_title;
  std::vector<Line> lines;
  Unit x_unit = Unit::Number;
  Unit y_unit = Unit::Number;
};

// An HTML figure with inline SVG. Values that are not finite are left out.
std::string draw(const BarChart& chart);
std::string draw(const LineChart& chart);

}  // namespace tael::page
