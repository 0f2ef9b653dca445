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

// Whether low scores are the risky ones. So they are in a scorecard, unless its own event rates
// showed the importer otherwise.
inline bool higher_is_better(const Graph& graph) {
  return graph.format == "Scorecard" && std::ranges::none_of(graph.facts, [](const Fact& fact) {
           return fact.name == "direction" && fact.text.starts_with("higher is worse");
         });
}

}  // namespace tael
