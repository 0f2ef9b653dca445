#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael::scorecard {

// One row of the table.
struct Bin {
  int64_t line = 0;  // 0 in a file that is no table.
  std::string label;
  double points = 0;
  std::optional<double> count;  // Of training rows, where the table gives it.
  std::optional<double> event_rate;
};

struct Variable {
  std::string name;
  std::vector<Bin> bins;
};

struct PointsTable {
  std::optional<double> base_points;
  std::vector<Variable> variables;  // In order of first appearance.
  bool is_from_toad = false;
};

bool has_points_header(std::string_view text);
PointsTable read_points_table(std::string_view bytes);

}  // namespace tael::scorecard
