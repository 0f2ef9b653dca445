// scikit-learn's CountVectorizer and TfidfVectorizer, which skl2onnx writes as a StringNormalizer,
// a Tokenizer and a TfIdfVectorizer. The three become one CountTerms.

#include <algorithm>

#include "import/onnx/constants.h"
#include "import/onnx/operators.h"
#include "ops/lookup.h"
#include "ops/terms.h"

namespace tael::onnx {
namespace {

PendingWords texts_at(const Layer& layer) {
  if (const auto* pending = layer.any_input(0).stands_for<PendingWords>()) {
    refuse_if(!pending->rule.patterns.empty(), "a further step on a Tokenizer's words");
    return *pending;
  }
  const Operand texts = layer.input(0);
  check_model(texts.dtype() == DType::String, "it takes strings, not {}", texts.describe());
  refuse_if(texts.rank() == 0 || product(texts.dims()) != texts.dim(0),
            "more than one text in a row");
  return {flatten_from(texts, 0).id()};
}

Operand normalize_strings(const Layer& layer) {
  PendingWords pending = texts_at(layer);
  // ONNX Runtime drops a whole text that is a stop word, and so loses its row. Such a text has no
  // term of scikit-learn's in it, so here it counts as any other.
  const std::string action = layer.text("case_change_action", "NONE");
  refuse_if(action != "NONE" && action != "LOWER", fmt::format("the case {}", action));
  const std::string locale = layer.text("locale", "");
  if (action == "LOWER") {
    pending.rule.lowering =
        locale == "C" || locale == "POSIX" ? text::Lowering::Ascii : text::Lowering::Unicode;
  }
  return layer.builder().stand_in(pending);
}

Operand tokenize_strings(const Layer& layer) {
  refuse_if(layer.flag("mark"), "marking the start and the end");
  PendingWords pending = texts_at(layer);
  WordRule& rule = pending.rule;
  rule.shortest = layer.integer("mincharnum");
  rule.patterns = layer.texts("separators");
  rule.separates = !rule.patterns.empty() && rule.patterns != std::vector<std::string>{""};
  if (!rule.separates) rule.patterns = {rule.patterns.empty() ? layer.text("tokenexp") : "(?s)."};
  return layer.builder().stand_in(pending);
}

// The pool lists the terms of one word, then those of two, and so on. `numbers` has its words as
// positions among the known ones.
TermList read_terms(const Layer& layer, const std::vector<int64_t>& numbers, int64_t known_words) {
  std::vector<int64_t> starts = layer.integers("ngram_counts");
  const std::vector<int64_t> columns = layer.integers("ngram_indexes");
  starts.push_back(std::ssize(numbers));
  check_model(starts[0] >= 0 && std::ranges::is_sorted(starts) && !columns.empty() &&
                  std::ranges::min(columns) >= 0 && std::ranges::max(columns) < INT32_MAX,
              "its terms are malformed");
  TermList list{.known_words = known_words,
                .columns = std::ranges::max(columns) + 1,
                .most_skipped = layer.integer("max_skip_count")};
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    const bool counts =
        length >= layer.integer("min_gram_length") && length <= layer.integer("max_gram_length");
    for (int64_t at = starts[length - 1]; at < starts[length]; at += length, ++next) {
      check_model(at + length <= starts[length] && next < columns.size(),
                  "its terms are malformed");
      if (counts)
        list.terms.push_back(
            {{numbers.begin() + at, numbers.begin() + at + length}, columns[next]});
    }
  }
  return list;
}

// The distinct words of a pool in order, and its terms by their positions in that list.
template <class Word>
std::pair<std::vector<Word>, TermList> read_pool(const Layer& layer,
                                                 const std::vector<Word>& pool) {
  std::vector<Word> known = pool;
  std::ranges::sort(known);
  known.erase(std::unique(known.begin(), known.end()), known.end());
  std::vector<int64_t> numbers;
  for (const Word& word : pool)
    numbers.push_back(std::ranges::lower_bound(known, word) - known.begin());
  return {known, read_terms(layer, numbers, std::ssize(known))};
}

Operand count_terms(const Layer& layer) {
  Builder& builder = layer.builder();
  if (const auto* pending = layer.any_input(0).stands_for<PendingWords>()) {
    const auto [known, list] = read_pool(layer, layer.texts("pool_strings"));
    refuse_if(pending->rule.patterns.empty(), "normalised text with no Tokenizer");
    return builder.adopt(
        add_count_terms(layer.graph(), pending->texts, list, known, pending->rule));
  }
  const Operand given = layer.input(0);
  const Operand words = given.rank() == 1 ? unsqueeze(given, {0}) : given;
  const auto count = [&](Operand x, Operand known, const TermList& list) {
    const Operand numbers = builder.adopt(add_lookup(layer.graph(), x.id(), known.id(), false));
    const Operand counts = builder.adopt(add_count_terms(layer.graph(), numbers.id(), list));
    return given.rank() == 1 ? squeeze(counts, {0}) : counts;
  };
  if (words.dtype() == DType::String) {
    const auto [known, list] = read_pool(layer, layer.texts("pool_strings"));
    return count(words, builder.strings(known), list);
  }
  const auto [known, list] = read_pool(layer, layer.integers("pool_int64s"));
  return count(cast(words, DType::I64), builder.integers(known), list);
}

Operand tf_idf(const Layer& layer) {
  const std::string mode = layer.text("mode");
  check_model(mode == "TF" || mode == "IDF" || mode == "TFIDF", "'{}' is not a mode", mode);
  Operand counts = count_terms(layer);
  if (mode == "IDF") counts = map(counts, [](Expr count) { return minimum(count, count.like(1)); });
  if (mode == "TF" || layer.numbers("weights").empty()) return counts;
  return counts * layer.builder().numbers(layer.numbers("weights"), DType::F32);
}

constexpr std::string_view kFeedsCounts = "On the way to a `TfIdfVectorizer`";

}  // namespace

std::span<const Operator> text_operators() {
  static const Operator kOperators[] = {
      {"StringNormalizer", normalize_strings,
       "case_change_action is_case_sensitive locale stopwords", kFeedsCounts},
      {"TfIdfVectorizer", tf_idf,
       "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
       "pool_strings weights"},
  };
  return kOperators;
}

std::span<const Operator> ort_text_operators() {
  static const Operator kOperators[] = {{"Tokenizer", tokenize_strings,
                                         "mark mincharnum pad_value separators tokenexp",
                                         kFeedsCounts}};
  return kOperators;
}

}  // namespace tael::onnx
