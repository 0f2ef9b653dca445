#include "engine/tuning.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "engine/race.h"

namespace tael {
namespace {

// An answer must win by this much, twice, so that noise does not choose.
constexpr double kLeastSpeedup = 1.015;
constexpr double kRaceSeconds = 0.03;

// A question, and the calls that raise it.
struct OpenQuestion {
  Question question;
  std::vector<const TuningCall*> calls;
};

std::vector<OpenQuestion> open_questions(const Engine& engine, std::span<const TuningCall> calls) {
  std::vector<OpenQuestion> open;
  for (const TuningCall& call : calls) {
    std::vector<TensorView> views(call.inputs.size());
    std::ranges::transform(call.inputs, views.begin(), &Tensor::view);
    std::vector<int64_t> symbols(engine.graph().symbols.size());
    bind_symbols(engine.graph(), views, symbols);
    for (Question& question : engine.program().questions(symbols)) {
      auto same = std::ranges::find(open, question.name,
                                    [](const OpenQuestion& each) { return each.question.name; });
      if (same == open.end()) same = open.insert(same, {std::move(question)});
      if (std::ranges::count(same->calls, &call) == 0) same->calls.push_back(&call);
    }
  }
  return open;
}

double speedup(Runner& before, Runner& after, std::span<const TuningCall* const> calls) {
  double logarithms = 0;
  double weights = 0;
  for (const TuningCall* call : calls) {
    const RaceTimes times = race(before, after, call->inputs, kRaceSeconds);
    logarithms += call->weight * std::log(times.first / times.second);
    weights += call->weight;
  }
  return std::exp(logarithms / weights);
}

}  // namespace

size_t apply_tuning(const Graph& graph, Question& question) {
  const auto choice = std::ranges::find(graph.tuning, question.name, &TunedChoice::question);
  if (choice == graph.tuning.end()) return 0;
  const auto first = question.answers.begin();
  const auto found = std::ranges::find(question.answers, choice->answer);
  if (found == question.answers.end()) return 0;
  std::rotate(first, found, found + 1);
  return found - first;
}

int64_t tuned_number(const Graph& graph, std::string_view question,
                     std::span<const int64_t> candidates) {
  Question asked = number_question(std::string(question), candidates[0], candidates);
  apply_tuning(graph, asked);
  return std::stoll(asked.answers[0]);
}

Question number_question(std::string name, int64_t in_use, std::span<const int64_t> candidates) {
  Question question{std::move(name), {std::to_string(in_use)}};
  for (const int64_t candidate : candidates) {
    if (candidate != in_use) question.answers.push_back(std::to_string(candidate));
  }
  return question;
}

TuningResult tune(const Graph& graph, const Backend& backend, std::span<const TuningCall> calls,
                  int threads, double seconds) {
  const auto start_runner = [&](std::vector<TunedChoice> choices) {
    Graph trial = graph;
    trial.tuning = std::move(choices);
    return std::make_unique<Runner>(std::make_shared<Engine>(std::move(trial), backend), threads);
  };
  std::unique_ptr<Runner> best = start_runner({});
  const TimePoint deadline = Clock::now() + from_seconds(seconds);

  TuningResult result;
  for (const auto& [question, its_calls] : open_questions(best->engine(), calls)) {
    ++result.asked;
    const std::vector<TunedChoice> settled = result.choices;
    for (size_t answer = 1; answer < question.answers.size(); ++answer) {
      if (Clock::now() >= deadline) {
        ++result.unanswered;
        break;
      }
      std::vector<TunedChoice> choices = settled;
      choices.push_back({backend.hardware(), question.name, question.answers[answer]});
      std::unique_ptr<Runner> rival = start_runner(choices);
      const auto wins = [&] { return speedup(*best, *rival, its_calls) >= kLeastSpeedup; };
      if (!wins()) continue;
      if (!wins()) continue;
      best = std::move(rival);
      result.choices = std::move(choices);
    }
  }
  if (result.choices.empty()) return result;

  std::vector<const TuningCall*> all;
  all.reserve(calls.size());
  for (const TuningCall& call : calls) all.push_back(&call);
  result.speedup = speedup(*start_runner({}), *best, all);
  if (result.speedup <= 1) return {{}, result.asked, result.unanswered};
  return result;
}

}  // namespace tael
