#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tael {

struct ScoredRow {
  std::string id;  // Empty where rows are paired in order.
  int64_t line = 0;
  std::string_view unit;  // What that counts: see Table::unit.
  std::vector<double> scores;
};

// Pairs Tael's rows with the expected ones by id, and keeps what `verify` reports. Rows of one id
// pair in order. Only rows that wait for their partner take memory.
class Comparison {
 public:
  struct Gap {
    std::string row;
    double ours = 0;
    double expected = 0;
    double size = 0;  // Infinite where either is NaN.
  };

  // A score agrees if it is within tolerance * max(1, |expected|). A decision is score >= cutoff.
  Comparison(double tolerance, std::optional<double> cutoff, bool ours_are_float32)
      : tolerance_(tolerance), cutoff_(cutoff), ours_are_float32_(ours_are_float32) {}

  void add_ours(ScoredRow row);
  void add_expected(ScoredRow row);

  bool passed() const;
  // Each topic, and what was found. The first two are the rows compared and the largest gap.
  std::vector<std::pair<std::string, std::string>> findings() const;
  const std::vector<Gap>& worst() const { return worst_; }
  std::string report() const;

 private:
  using Waiting = std::multimap<std::string, ScoredRow>;

  bool are_same(double ours, double expected) const;
  void compare(const ScoredRow& ours, const ScoredRow& expected);
  void keep_if_among_worst(const ScoredRow& ours, const ScoredRow& expected, size_t index,
                           double size);
  bool flips(const ScoredRow& ours, const ScoredRow& expected) const;

  double tolerance_;
  std::optional<double> cutoff_;
  bool ours_are_float32_;
  Waiting ours_waiting_;
  Waiting expected_waiting_;

  int64_t pairs_ = 0;
  int64_t beyond_tolerance_ = 0;
  int64_t with_nan_ = 0;
  int64_t flipped_ = 0;
  bool has_score_below_ = false;  // The cut-off.
  bool has_score_from_ = false;
  std::vector<std::string> first_flipped_;
  std::vector<Gap> worst_;  // The largest first.
};

}  // namespace tael
