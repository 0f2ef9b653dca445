#include "ops/terms.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/utf8.h"

namespace tael {
namespace {

enum TermInput { kSource, kEdges, kTermColumns, kKnownWords, kPatterns };

constexpr int64_t kMostSkipped = 1024;
constexpr int64_t kMostTermNodes = int64_t{1} << 31;
constexpr size_t kMostKeptText = 1 << 20;
constexpr size_t kMostKeptCutters = 64;

// Compiling a pattern takes far longer than a call, so each thread keeps those that it has met.
const text::WordCutter& cutter_for(std::string_view pattern) {
  thread_local std::map<std::string, text::WordCutter, std::less<>> cutters;
  if (const auto found = cutters.find(pattern); found != cutters.end()) return found->second;
  if (cutters.size() == kMostKeptCutters) cutters.clear();
  const std::string key(pattern);
  return cutters.try_emplace(key, key).first->second;
}

template <class T>
std::span<const T> term_constant(const Graph& graph, const Node& node, int input) {
  const Tensor* tensor = graph.constant(node.inputs[input]);
  check_model(tensor != nullptr && tensor->dtype() == dtype_of<T>(),
              "input {} of CountTerms must be a constant of {}", input, dtype_name(dtype_of<T>()));
  return tensor->values<T>();
}

void check_word_rule(const Graph& graph, const Node& node) {
  const int64_t lowering = node.get<int64_t>("lowering");
  check_model(lowering >= 0 && lowering <= static_cast<int64_t>(text::Lowering::Unicode),
              "the rule for capitals is unknown");
  node.get<int64_t>("shortest");
  node.get<int64_t>("separates");
  check_model(std::ranges::is_sorted(term_constant<std::string_view>(graph, node, kKnownWords)),
              "the known words are not in order");
  for (const std::string_view pattern : term_constant<std::string_view>(graph, node, kPatterns))
    cutter_for(pattern);
}

std::vector<TensorType> infer_count_terms(Graph& graph, const Node& node) {
  const bool of_texts = node.inputs.size() > kKnownWords;
  expect_inputs(node, of_texts ? kPatterns + 1 : kKnownWords);
  const TensorType& x = graph.type(node.inputs[kSource]);
  check_model(
      of_texts ? x.dtype == DType::String && x.rank() == 1 : x.dtype == DType::I64 && x.rank() == 2,
      "CountTerms does not take {}", graph.describe(x));
  if (of_texts) check_word_rule(graph, node);

  const int64_t width = node.get<int64_t>("width");
  const int64_t words = node.get<int64_t>("known_words");
  const int64_t skipped = node.get<int64_t>("most_skipped");
  const auto edges = term_constant<int64_t>(graph, node, kEdges);
  const auto columns = term_constant<int64_t>(graph, node, kTermColumns);
  check_model(skipped >= 0 && skipped <= kMostSkipped, "a term may skip from 0 to {} words, not {}",
              kMostSkipped, skipped);
  check_model(width >= 0 && words >= 0 && words < kMostTermNodes &&
                  std::ssize(edges) < kMostTermNodes && std::ranges::is_sorted(edges) &&
                  edges.size() == columns.size() &&
                  std::ranges::all_of(
                      columns, [&](int64_t at) { return at >= -1 && at < width; }),
              "the terms to count are malformed");
  return {{DType::F32, {x.dims[0], width}}};
}

void count_row(const Node& node, const OpCall& call, std::span<const int64_t> words,
               float* counts) {
  const auto edges = call.inputs[kEdges].values<int64_t>();
  const auto columns = call.inputs[kTermColumns].values<int64_t>();
  const int64_t known = node.get<int64_t>("known_words");
  const auto longest_step = static_cast<size_t>(node.get<int64_t>("most_skipped") + 1);
  for (size_t step = 1; step <= longest_step; ++step) {
    for (size_t start = 0; start < words.size(); ++start) {
      int64_t parent = 0;
      for (size_t at = start; at < words.size() && words[at] >= 0 && words[at] < known;
           at += step) {
        const int64_t edge = parent * known + words[at];
        const auto found = std::ranges::lower_bound(edges, edge);
        if (found == edges.end() || *found != edge) break;
        parent = found - edges.begin() + 1;
        // A single word is the same at every step, so it counts at the first alone.
        if (columns[parent - 1] >= 0 && (step == 1 || at > start)) ++counts[columns[parent - 1]];
      }
    }
  }
}

struct WordScratch {
  std::string lower;
  std::vector<std::string_view> words;
  std::vector<std::string_view> pieces;
  std::vector<int64_t> numbers;
};

void number_words(const Node& node, const OpCall& call, std::string_view text,
                  WordScratch& scratch) {
  text::to_lower_case(text, static_cast<text::Lowering>(node.get<int64_t>("lowering")),
                      scratch.lower);
  const auto cut =
      node.get<int64_t>("separates") != 0 ? &text::WordCutter::split : &text::WordCutter::find;
  const int64_t shortest = node.get<int64_t>("shortest");
  scratch.words.assign(1, scratch.lower);
  for (const std::string_view pattern : call.inputs[kPatterns].values<std::string_view>()) {
    const text::WordCutter& cutter = cutter_for(pattern);
    scratch.pieces.assign(scratch.words.begin(), scratch.words.end());
    scratch.words.clear();
    for (const std::string_view piece : scratch.pieces)
      (cutter.*cut)(piece, shortest, scratch.words);
  }
  const auto known = call.inputs[kKnownWords].values<std::string_view>();
  scratch.numbers.clear();
  for (const std::string_view word : scratch.words) {
    const auto found = std::ranges::lower_bound(known, word);
    scratch.numbers.push_back(found != known.end() && *found == word ? found - known.begin() : -1);
  }
}

void evaluate_count_terms(const Node& node, const OpCall& call) {
  thread_local WordScratch scratch;
  const TensorView& x = call.inputs[kSource];
  const auto counts = call.outputs[0].values<float>();
  std::ranges::fill(counts, 0.0F);
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    float* own = counts.data() + row * call.outputs[0].shape[1];
    if (x.dtype == DType::I64) {
      count_row(node, call, x.values<int64_t>().subspan(row * x.shape[1], x.shape[1]), own);
    } else if (const auto text = x.values<std::string_view>()[row];
               valid_utf8_length(text) == text.size()) {
      number_words(node, call, text, scratch);
      count_row(node, call, scratch.numbers, own);
    } else {
      call.reject(kSource, row);
    }
  }
  if (scratch.lower.capacity() > kMostKeptText) std::exchange(scratch, {});
}

std::optional<int> carry_term_rows(const Graph& /*graph*/, const Node& /*node*/, int input,
                                   int axis, int /*output*/) {
  return input == kSource && axis == 0 ? std::optional(0) : std::nullopt;
}

std::string describe_term_fault(const Graph& /*graph*/, const Node& /*node*/) {
  return "the text is not valid UTF-8";
}

// The tree grows a level at a time, so that a parent is numbered before its children's edges are.
Node node_of_terms(Graph& graph, ValueId x, const TermList& list) {
  std::vector<int64_t> edges;
  std::vector<int64_t> columns;
  std::vector<std::pair<const Term*, int64_t>> open;  // Each with the node that it has reached.
  for (const Term& term : list.terms)
    if (!term.words.empty()) open.emplace_back(&term, 0);
  for (size_t depth = 0; !open.empty(); ++depth) {
    const auto edge_of = [&](const auto& entry) {
      return entry.second * list.known_words + entry.first->words[depth];
    };
    std::ranges::stable_sort(open, {}, edge_of);
    for (auto& entry : open) {
      if (edges.empty() || edges.back() != edge_of(entry)) {
        edges.push_back(edge_of(entry));
        columns.push_back(-1);
      }
      if (entry.first->words.size() == depth + 1) columns.back() = entry.first->column;
      entry.second = std::ssize(edges);
    }
    std::erase_if(open, [&](const auto& entry) { return entry.first->words.size() == depth + 1; });
  }
  return {"CountTerms",
          {x, graph.add_constant(Tensor::of({std::ssize(edges)}, edges)),
           graph.add_constant(Tensor::of({std::ssize(columns)}, columns))},
          {{"width", list.columns},
           {"known_words", list.known_words},
           {"most_skipped", list.most_skipped}}};
}

}  // namespace

const OpDef kCountTerms{"CountTerms", infer_count_terms, evaluate_count_terms, carry_term_rows,
                        describe_term_fault};

ValueId add_count_terms(Graph& graph, ValueId numbered_words, const TermList& list) {
  return add_node(graph, node_of_terms(graph, numbered_words, list))[0];
}

ValueId add_count_terms(Graph& graph, ValueId texts, const TermList& list,
                        const std::vector<std::string>& known_words, const WordRule& rule) {
  Node node = node_of_terms(graph, texts, list);
  for (const auto* strings : {&known_words, &rule.patterns})
    node.inputs.push_back(graph.add_constant(Tensor::of_strings({std::ssize(*strings)}, *strings)));
  node.set("lowering", static_cast<int64_t>(rule.lowering));
  node.set("separates", int64_t{rule.separates});
  node.set("shortest", rule.shortest);
  return add_node(graph, std::move(node))[0];
}

}  // namespace tael
