#include "ops/tokenize.h"

#include <algorithm>
#include <utility>

#include "text/encoder.h"

namespace tael {
namespace {

using Ids = std::vector<int64_t>;

constexpr int64_t kMostTokens = 1 << 20;
constexpr size_t kMostKeptCharacters = 1 << 18;  // A thread gives back what a longer text took.

// Takes the node's inputs, of which it reads only the constants.
text::Encoder encoder_of(const Node& node, std::span<const TensorView> inputs) {
  const auto is_set = [&](std::string_view setting) { return node.get<int64_t>(setting) != 0; };
  text::Encoder encoder{
      .subwords = {.vocabulary = text::Vocabulary(inputs[1].values<int32_t>()),
                   .unknown_token = static_cast<int32_t>(node.get<int64_t>("unknown"))}};
  std::string_view method = "WordPiece";
  if (inputs.size() == 2) {
    thread_local std::vector<int32_t> steps;
    steps.clear();
    text::append_bert_steps(
        {is_set("clean"), is_set("space_chinese"), is_set("strip_accents"), is_set("lowercase")},
        steps);
    encoder.steps = steps;
  } else {
    method = node.get<std::string>("method");
    encoder.steps = inputs[2].values<int32_t>();
    encoder.strip_before = node.get<Ids>("strip_before");
    encoder.strip_after = node.get<Ids>("strip_after");
  }

  const auto has_table = [&](DType dtype) {
    return inputs.size() == 4 && inputs[3].dtype == dtype;
  };
  if (method == "BPE" && has_table(DType::I32)) {
    using Merge = text::BytePairs::Merge;
    const std::span<const int32_t> numbers = inputs[3].values<int32_t>();
    encoder.subwords.method = text::BytePairs{
        {reinterpret_cast<const Merge*>(numbers.data()), numbers.size_bytes() / sizeof(Merge)},
        node.get<std::string>("prefix"),
        node.get<std::string>("suffix"),
        is_set("fuses_unknown"),
        is_set("prefers_whole_word"),
        is_set("falls_back_on_bytes")};
  } else if (method == "Unigram" && has_table(DType::F64)) {
    encoder.subwords.method =
        text::Unigram{inputs[3].values<double>(), node.get<double>("unknown_score"),
                      is_set("falls_back_on_bytes")};
  } else {
    check_model(method == "WordPiece", "the tokenizer's method is unknown, or lacks its table");
    encoder.subwords.method = text::WordPiece{node.get<int64_t>("longest_word")};
  }
  return encoder;
}

void check_tokenizer(const Graph& graph, const Node& node) {
  std::vector<TensorView> inputs(1);
  for (const ValueId id : std::span(node.inputs).subspan(1)) {
    const Tensor* part = graph.constant(id);
    check_model(part != nullptr && (inputs.size() == 3 || part->dtype() == DType::I32),
                "a tokenizer's vocabulary and steps must be constants of int32");
    inputs.push_back(part->view());
  }
  text::Vocabulary::validate(inputs[1].values<int32_t>());
  text::validate_steps(encoder_of(node, inputs).steps);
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
  expect_inputs(node, std::clamp<size_t>(node.inputs.size(), 2, 4));
  const TensorType& texts = graph.type(node.inputs[0]);
  check_model(texts.dtype == DType::String && texts.rank() == 1,
              "Tokenize takes a list of strings, not {}", graph.describe(texts));
  check_tokenizer(graph, node);

  const RowFrame frame(node);
  check_model(frame.rule <= CutRule::Refuse, "the rule for long texts is unknown");
  check_model(frame.length > 0 && frame.length <= kMostTokens && frame.room() > 0,
              "expected more than the {} tokens that every text has, and at most {}",
              frame.opening.size() + frame.closing.size(), kMostTokens);
  const TensorType rows{DType::I64, {texts.dims[0], frame.length}};
  return {rows, rows, {DType::I64, texts.dims}};
}

void evaluate_tokenize(const Node& node, const OpCall& call) {
  thread_local text::Encoder::Scratch scratch;
  const text::Encoder tokenizer = encoder_of(node, call.inputs);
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
  constexpr std::string_view kFault = "is not valid UTF-8, or the tokenizer has no result for it";
  if (frame.rule != CutRule::Refuse) return fmt::format("the text {}", kFault);
  return fmt::format("the text has more than {} tokens, or {}", frame.length, kFault);
}

}  // namespace

const OpDef kTokenize{"Tokenize", infer_tokenize, evaluate_tokenize, carry_text_rows,
                      describe_refused_text};

TokenRows add_tokenize(Graph& graph, ValueId texts, const Tokenizer& tokenizer, int64_t length,
                       CutRule rule) {
  const auto add_numbers = [&](const std::vector<int32_t>& numbers, std::string name) {
    return graph.add_constant(Tensor::of({std::ssize(numbers)}, numbers), std::move(name));
  };
  Node node{.op = "Tokenize",
            .inputs = {texts, add_numbers(tokenizer.vocabulary, "vocabulary"),
                       add_numbers(tokenizer.steps, "tokenizer steps")},
            .attributes = {{"method", tokenizer.method},
                           {"strip_before", tokenizer.strip_before},
                           {"strip_after", tokenizer.strip_after},
                           {"unknown", tokenizer.unknown_token},
                           {"padding", tokenizer.padding_token},
                           {"opening", tokenizer.opening},
                           {"closing", tokenizer.closing},
                           {"length", length},
                           {"cut", static_cast<int64_t>(rule)}},
            .name = "tokenizer",
            .layers = {tokenizer.method}};
  if (tokenizer.table)
    node.inputs.push_back(graph.add_constant(*tokenizer.table, "tokenizer table"));
  for (const Attribute& setting : tokenizer.settings) node.set(setting.name, setting.value);
  const std::vector<ValueId> outputs = add_node(graph, std::move(node));
  return {outputs[0], outputs[1], outputs[2]};
}

const Output* find_cut_output(const Graph& graph) {
  const auto node = std::ranges::find(graph.nodes, kTokenize.name, &Node::op);
  if (node == graph.nodes.end()) return nullptr;
  const auto output = std::ranges::find(graph.outputs, node->outputs[2], &Output::value);
  return output == graph.outputs.end() ? nullptr : &*output;
}

}  // namespace tael
