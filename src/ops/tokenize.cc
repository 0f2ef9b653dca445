#include "ops/tokenize.h"

#include <algorithm>
#include <utility>

#include "text/wordpiece.h"

namespace tael {
namespace {

using Ids = std::vector<int64_t>;

constexpr int64_t kMostTokens = 1 << 20;
constexpr size_t kMostKeptCharacters = 1 << 18;  // A thread gives back what a longer text took.

text::WordPiece word_piece_of(const Node& node, std::span<const int32_t> vocabulary) {
  const auto is_set = [&](std::string_view step) { return node.get<int64_t>(step) != 0; };
  return {text::Vocabulary(vocabulary),
          {is_set("clean"), is_set("space_chinese"), is_set("strip_accents"), is_set("lowercase")},
          static_cast<int32_t>(node.get<int64_t>("unknown")),
          node.get<int64_t>("longest_word")};
}

// How a text's tokens become a row.
struct RowFrame {
  explicit RowFrame(const Node& node)
      : opening(node.get<Ids>("opening")),
        closing(node.get<Ids>("closing")),
        padding(node.get<int64_t>("padding")),
        length(node.get<int64_t>("length")),
        rule(static_cast<CutRule>(node.get<int64_t>("cut"))) {}

  int64_t room() const { return length - std::ssize(opening) - std::ssize(closing); }

  // Returns how many tokens were left out.
  int64_t fill(std::span<const int32_t> tokens, int64_t* ids, int64_t* mask) const {
    const int64_t kept = std::min(std::ssize(tokens), room());
    const int64_t tail = rule == CutRule::Start ? kept : rule == CutRule::Middle ? kept / 2 : 0;
    int64_t* end = std::ranges::copy(opening, ids).out;
    end = std::ranges::copy(tokens.first(kept - tail), end).out;
    end = std::ranges::copy(tokens.last(tail), end).out;
    end = std::ranges::copy(closing, end).out;
    std::fill(end, ids + length, padding);
    std::fill(std::fill_n(mask, end - ids, 1), mask + length, 0);
    return std::ssize(tokens) - kept;
  }

  std::span<const int64_t> opening;
  std::span<const int64_t> closing;
  int64_t padding;
  int64_t length;
  CutRule rule;
};

std::vector<TensorType> infer_tokenize(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  const TensorType& texts = graph.type(node.inputs[0]);
  check_model(texts.dtype == DType::String && texts.rank() == 1,
              "Tokenize takes a list of strings, not {}", graph.describe(texts));
  const Tensor* vocabulary = graph.constant(node.inputs[1]);
  check_model(vocabulary != nullptr && vocabulary->dtype() == DType::I32,
              "a vocabulary must be a constant of int32");
  text::Vocabulary::validate(vocabulary->values<int32_t>());
  word_piece_of(node, vocabulary->values<int32_t>());

  const RowFrame frame(node);
  check_model(frame.rule <= CutRule::Refuse, "the rule for long texts is unknown");
  check_model(frame.length > 0 && frame.length <= kMostTokens && frame.room() > 0,
              "expected more than the {} tokens that every text has, and at most {}",
              frame.opening.size() + frame.closing.size(), kMostTokens);
  const TensorType rows{DType::I64, {texts.dims[0], frame.length}};
  return {rows, rows, {DType::I64, texts.dims}};
}

void evaluate_tokenize(const Node& node, const OpCall& call) {
  thread_local text::WordPiece::Scratch scratch;
  const text::WordPiece tokenizer = word_piece_of(node, call.inputs[1].values<int32_t>());
  const RowFrame frame(node);
  const auto texts = call.inputs[0].values<std::string_view>();
  int64_t* ids = call.outputs[0].values<int64_t>().data();
  int64_t* mask = call.outputs[1].values<int64_t>().data();
  const auto cut = call.outputs[2].values<int64_t>();
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    if (!tokenizer.encode(texts[row], scratch) ||
        (frame.rule == CutRule::Refuse && std::ssize(scratch.tokens) > frame.room())) {
      call.reject(0, row);
      scratch.tokens.clear();
    }
    cut[row] = frame.fill(scratch.tokens, ids + row * frame.length, mask + row * frame.length);
  }
  if (scratch.raw.capacity() > kMostKeptCharacters) std::exchange(scratch, {});
}

std::optional<int> carry_text_rows(const Graph& /*graph*/, const Node& /*node*/, int input,
                                   int axis, int /*output*/) {
  return input == 0 ? std::optional(axis) : std::nullopt;
}

std::string describe_refused_text(const Graph& /*graph*/, const Node& node) {
  const RowFrame frame(node);
  if (frame.rule != CutRule::Refuse) return "the text is not valid UTF-8";
  return fmt::format("the text has more than {} tokens, or is not valid UTF-8", frame.length);
}

}  // namespace

const OpDef kTokenize{"Tokenize", infer_tokenize, evaluate_tokenize, carry_text_rows,
                      describe_refused_text};

TokenRows add_tokenize(Graph& graph, ValueId texts, const Tokenizer& tokenizer, int64_t length,
                       CutRule rule) {
  const ValueId vocabulary = graph.add_constant(
      Tensor::of({std::ssize(tokenizer.vocabulary)}, tokenizer.vocabulary), "vocabulary");
  const text::Normalizer& steps = tokenizer.normalizer;
  const std::vector<ValueId> outputs =
      add_node(graph, {.op = "Tokenize",
                       .inputs = {texts, vocabulary},
                       .attributes = {{"clean", int64_t{steps.clean}},
                                      {"space_chinese", int64_t{steps.space_chinese}},
                                      {"strip_accents", int64_t{steps.strip_accents}},
                                      {"lowercase", int64_t{steps.lowercase}},
                                      {"longest_word", tokenizer.longest_word},
                                      {"unknown", tokenizer.unknown_token},
                                      {"padding", tokenizer.padding_token},
                                      {"opening", tokenizer.opening},
                                      {"closing", tokenizer.closing},
                                      {"length", length},
                                      {"cut", static_cast<int64_t>(rule)}},
                       .name = "tokenizer",
                       .layers = {"WordPiece"}});
  return {outputs[0], outputs[1], outputs[2]};
}

const Output* find_cut_output(const Graph& graph) {
  const auto node = std::ranges::find(graph.nodes, kTokenize.name, &Node::op);
  if (node == graph.nodes.end()) return nullptr;
  const auto output = std::ranges::find(graph.outputs, node->outputs[2], &Output::value);
  return output == graph.outputs.end() ? nullptr : &*output;
}

}  // namespace tael
