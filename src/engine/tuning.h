#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/backend.h"

namespace tael {

// Moves the answer that the graph holds to the front, if it is one of the question's. Returns where
// that was, or else 0.
size_t apply_tuning(const Graph& graph, Question& question);

// For backends whose questions have a number as their answer. The answer that the graph holds if it
// is one of the `candidates`, or else the first of those.
int64_t tuned_number(const Graph& graph, std::string_view question,
                     std::span<const int64_t> candidates);
Question number_question(std::string name, int64_t in_use, std::span<const int64_t> candidates);

// A call to make fast.
struct TuningCall {
  std::vector<Tensor> inputs;
  double weight = 1;
};

struct TuningResult {
  std::vector<TunedChoice> choices;  // Only those that beat the backend's own.
  int asked = 0;
  int unanswered = 0;  // For lack of time.
  double speedup = 1;  // Of the calls, as a weighted geometric mean.
};

// Settles the backend's questions one at a time, by timing whole calls with each answer. It starts
// no trial once `seconds` have passed.
TuningResult tune(const Graph& graph, const Backend& backend, std::span<const TuningCall> calls,
                  int threads, double seconds);

}  // namespace tael
