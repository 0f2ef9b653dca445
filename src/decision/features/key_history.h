#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "decision/features/window.h"

namespace tael::decision {

// Computes a window for all of one key's rows at once, as a backfill does. Its values have the bits
// of Window::compute's, since both take them from exact summaries. One thread at a time.
class KeyHistory {
 public:
  // The value of a row whose window is not possible. Any other NaN is a missing value.
  static double impossible();
  static bool is_impossible(double value);
  static constexpr int64_t kNoStart = INT64_MIN;

  struct Row {
    int64_t time = 0;
    uint64_t id = 0;  // A row that repeats an earlier one has its id and its time.
    bool is_request = false;
    bool is_repeat = false;
  };

  // Takes the rows in the order in which they became known, and what each adds to a series, or NaN.
  // A text is its place among `texts`. All three must last until the next call.
  void start(std::span<const Row> rows, std::span<const double> values,
             std::vector<std::string>& texts);

  // Gives each request's value, with a bool as 0 or 1, and a text as its place, which for a
  // sequence is a new one. `starts` is for a window that is not fixed, and `sought` for SeenBefore.
  void compute(const Window& window, SummaryKind kind, std::span<const int64_t> starts,
               std::span<const double> sought, std::span<double> results);

 private:
  template <class Enter, class Leave, class Read>
  void slide(const Window& window, std::span<double> results, Enter enter, Leave leave, Read read);
  void subtract_totals(const Window& window, std::span<double> results);
  void slide_totals(const Window& window, std::span<double> results);
  void slide_extreme(const Window& window, std::span<double> results);
  void slide_values(const Window& window, std::span<const double> sought,
                    std::span<double> results);
  void slide_ends(const Window& window, std::span<double> results);
  void slide_sequence(const Window& window, std::span<double> results);
  double keep_text(std::string text);
  void replay(const Window& window, SummaryKind kind, std::span<const int64_t> starts,
              std::span<const double> sought, std::span<double> results);

  std::span<const Row> rows_;
  std::span<const double> values_;
  std::vector<std::string>* texts_ = nullptr;
  bool are_in_order_ = true;  // Of time, and none is a repeat, of those that add or ask.
  // Of the rows that add, once a window has needed them: the time of each, and the sum before it.
  std::vector<int64_t> times_;
  std::vector<ExactSum> sums_;
  std::vector<size_t> queue_;
  std::unordered_map<double, int64_t> counts_;
};

}  // namespace tael::decision
