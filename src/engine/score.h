#pragma once

#include <algorithm>
#include <string_view>

#include "engine/engine.h"

// What a model's score is, and what it means. Every interface asks here.

namespace tael {

// The output that the importer took as the score or, failing that, the only one. For a tokenizer
// with no network it is the ids. Null where there are several and the user must choose.
inline const Output* find_score(const Graph& graph) {
  const Output* score = find_output(graph, OutputRole::Score);
  const bool only_tokenizes = graph.nodes.size() == 1 && graph.nodes[0].op == "Tokenize";
  return score == nullptr && (graph.outputs.size() == 1 || only_tokenizes) ? graph.outputs.data()
                                                                           : score;
}

// Whether low scores are the risky ones. So they are in a scorecard, unless the importer found
// otherwise, and in any other model of which it says so.
inline bool higher_is_better(const Graph& graph) {
  const auto fact = std::ranges::find(graph.facts, "direction", &Fact::name);
  return fact == graph.facts.end() ? graph.format == "Scorecard"
                                   : fact->text.starts_with("higher is better");
}

}  // namespace tael
