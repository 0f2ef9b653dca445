#include "import/text/text_model.h"

#include <algorithm>
#include <map>

#include "base/file.h"
#include "import/document/scalars.h"
#include "import/hybrid/description.h"
#include "import/hybrid/graph_copy.h"
#include "import/text/fixed_length.h"
#include "import/text/tokenizer_files.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace tael {
namespace {

constexpr std::string_view kTextMembers =
    "tael_text tokenizer lowercase padding max_tokens cut network inputs softmax labels";

// What the tokenizer gives, by the names that Hugging Face's exports use.
constexpr std::string_view kSources[] = {"input_ids", "attention_mask", "token_type_ids"};

// The source of each of the network's inputs that the tokenizer feeds.
using Feeds = std::map<std::string, std::string, std::less<>>;

CutRule read_cut_rule(const Element& rule) {
  constexpr std::string_view kRules[] = {"end", "start", "middle", "refuse"};
  const auto* found = std::ranges::find(kRules, rule.string());
  rule.check(found != std::end(kRules),
             R"(say which part of a long text goes: "end", "start" or "middle"; or "refuse")");
  return static_cast<CutRule>(found - kRules);
}

// Calls read(text) with a file that the description names, and blames that file for any error.
template <class Read>
auto read_part(const Element& name, const std::string& description_path, Read read) {
  const std::string path = hybrid::path_of_part(name, description_path);
  const Buffer bytes = read_file(path);
  std::string_view text = bytes.text();
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  return at_place(path, [&] { return read(text); });
}

Tokenizer read_tokenizer(const Element& description, const std::string& path) {
  const std::optional<Element> lowercase = description.find("lowercase");
  Padding padding{.is_read = description.find("network").has_value()};
  if (const std::optional<Element> token = description.find("padding"))
    padding.token = token->string();
  return read_part(description["tokenizer"], path, [&](std::string_view text) {
    if (trim_space(text).starts_with('{')) {
      check_model(!lowercase, R"(this file settles "lowercase", so leave that out)");
      return read_tokenizer_json(Document::from_json(text).root(), padding);
    }
    check_model(lowercase.has_value(),
                R"(a vocab.txt does not say whether the model is uncased; add "lowercase": true )"
                "or false to the description");
    return read_vocab_txt(text, lowercase->number<int32_t>() != 0, padding);
  });
}

// A list, or the name of a file that holds a list or is a model's config.json.
std::vector<std::string> read_labels(const Element& labels, const std::string& path) {
  if (labels.is_list()) return labels.texts();
  return read_part(labels, path, [](std::string_view text) {
    const Document document = Document::from_json(text);
    if (document.root().is_list()) return document.root().texts();
    const Element by_id = document.root()["id2label"];
    std::vector<std::string> names;
    while (names.size() < by_id.size()) names.push_back(by_id[std::to_string(names.size())].text());
    return names;
  });
}

Feeds read_feeds(const Element& description, const Graph& network) {
  const auto takes = [&](std::string_view name) {
    return std::ranges::count(network.inputs, name, &Input::name) > 0;
  };
  Feeds feeds;
  for (const std::string_view source : kSources) {
    if (takes(source)) feeds.emplace(source, source);
  }
  const std::optional<Element> stated = description.find("inputs");
  for (const Element& feed : stated ? stated->members() : std::vector<Element>()) {
    feed.check(takes(feed.key()),
               "the network has no such input; `tael inspect` lists those that it has");
    feed.check(std::ranges::count(kSources, feed.string()) > 0,
               "expected input_ids, attention_mask or token_type_ids");
    feeds[std::string(feed.key())] = feed.string();
  }
  description["network"].check(
      std::ranges::count(feeds, kSources[0], &Feeds::value_type::second) > 0,
      R"(it has no input named input_ids; say which takes them: "inputs": {{"x": "input_ids"}})");
  return feeds;
}

// Every text is padded to `length`. Backends then compute only the tokens that the mask leaves.
void fix_token_inputs(Graph& network, const Feeds& feeds, int64_t length) {
  std::vector<int> symbols;
  for (const Input& input : network.inputs) {
    if (!feeds.contains(input.name)) continue;
    const TensorType& type = network.type(input.value);
    check_model(
        type.rank() == 2 && type.dims[0] == Dim::symbol(kBatchSymbol) &&
            !type.dims[1].mentions(kBatchSymbol),
        "the network's input '{}' is {}; export it as [batch, length], with a dynamic batch",
        input.name, network.describe(type));
    if (!type.dims[1].is_constant())
      symbols.push_back(type.dims[1].terms()[0].factors[0].symbol);
    else
      check_model(type.dims[1] == length, "the network takes exactly {}", type.dims[1].constant());
  }
  fix_symbols(network, symbols, length);
}

ValueId add_source(Graph& graph, const TokenRows& tokens, std::string_view source, DType dtype) {
  if (source != "token_type_ids")
    return add_cast(graph, source == "input_ids" ? tokens.ids : tokens.mask, dtype);
  return add_expand(graph, graph.add_constant(Tensor(dtype, {})), graph.type(tokens.ids).dims);
}

void add_encoder(Graph& graph, const Graph& network, const Feeds& feeds, const TokenRows& tokens) {
  hybrid::GraphCopy copy(network, graph);
  for (const Input& input : network.inputs) {
    if (const auto feed = feeds.find(input.name); feed != feeds.end()) {
      const DType dtype = network.type(input.value).dtype;
      copy.bind(input.value, add_source(graph, tokens, feed->second, dtype));
    } else {
      check_model(input.name != "text", R"(say under "inputs" what feeds its input 'text')");
      copy.copy_input(input);
    }
  }
  for (const Node& node : network.nodes) copy.copy_node(node);
  for (Output output : network.outputs) {
    output.value = copy[output.value];
    graph.outputs.push_back(std::move(output));
  }
}

// The output with a column for each class.
Output& class_output(Graph& graph) {
  const auto found = std::ranges::find_if(graph.outputs, [&](const Output& output) {
    const TensorType& type = graph.type(output.value);
    return is_float(type.dtype) && type.rank() == 2 && type.dims[1].is_constant();
  });
  check_model(found != graph.outputs.end(), "the network has no output of [batch, classes]");
  return *found;
}

void add_text_output(Graph& graph, Output output) {
  check_model(std::ranges::count(graph.outputs, output.name, &Output::name) == 0,
              "the network already has an output named '{}'", output.name);
  graph.outputs.push_back(std::move(output));
}

// The logits become the margin, and their softmax the score. Of two classes, `score` writes the
// second, as it does for every binary classifier.
void add_probabilities(Graph& graph) {
  for (Output& output : graph.outputs) output.role = OutputRole::Other;
  Output& logits = class_output(graph);
  logits.role = OutputRole::Margin;
  logits.on_request = true;
  const std::vector<std::string> labels = logits.labels;
  const bool is_binary = graph.type(logits.value).dims[1] == 2;
  const ValueId chances = add_softmax(graph, logits.value);
  add_text_output(graph, {.name = "probabilities",
                          .value = chances,
                          .role = is_binary ? OutputRole::Other : OutputRole::Score,
                          .labels = labels});
  if (is_binary)
    add_text_output(graph, {"score", add_slice(graph, chances, 1, 1, 1), OutputRole::Score, true});
}

void describe_classes(Graph& graph, const Element& description, const std::string& path) {
  if (const std::optional<Element> labels = description.find("labels")) {
    Output& output = labels->blame([&]() -> Output& { return class_output(graph); });
    output.labels = read_labels(*labels, path);
    const int64_t classes = graph.type(output.value).dims[1].constant();
    labels->check(std::ssize(output.labels) == classes, "the network has {} classes, not {}",
                  classes, output.labels.size());
  }
  const std::optional<Element> softmax = description.find("softmax");
  if (softmax && softmax->number<int32_t>() != 0) softmax->blame([&] { add_probabilities(graph); });
}

}  // namespace

Graph import_text_model(const Element& description, const std::string& path,
                        const ImportOptions& options, LoadPart load) {
  hybrid::check_members(description, "tael_text", kTextMembers);
  const Element max_tokens = description["max_tokens"];
  const auto length = max_tokens.number<int64_t>();
  const CutRule rule = read_cut_rule(description["cut"]);
  const Tokenizer tokenizer = read_tokenizer(description, path);

  const std::optional<Element> network_file = description.find("network");
  Graph network;
  Feeds feeds;
  if (network_file) {
    network = load(hybrid::path_of_part(*network_file, path), options);
    feeds = read_feeds(description, network);
    max_tokens.blame([&] { fix_token_inputs(network, feeds, length); });
  }

  Graph graph{.symbols = network.symbols,
              .requirements = network.requirements,
              .states = network.states,
              .run_length = network.run_length,
              .format = "Text",
              .facts = network.facts,
              .source_layers = network.source_layers};
  graph.facts.push_back(
      {"long texts", fmt::format("over {} tokens, cut: {}", length, description["cut"].string())});
  graph.source_layers.insert(graph.source_layers.begin(), {"tokenizer", tokenizer.method});
  const ValueId texts = graph.add_input("text", {DType::String, {Dim::symbol(kBatchSymbol)}},
                                        {Column{.name = "text"}});
  const TokenRows tokens =
      max_tokens.blame([&] { return add_tokenize(graph, texts, tokenizer, length, rule); });
  if (network_file) network_file->blame([&] { add_encoder(graph, network, feeds, tokens); });
  describe_classes(graph, description, path);

  const bool on_request = network_file.has_value();
  add_text_output(graph, {.name = "input_ids", .value = tokens.ids, .on_request = on_request});
  add_text_output(graph,
                  {.name = "attention_mask", .value = tokens.mask, .on_request = on_request});
  add_text_output(graph, {"cut", tokens.cut});
  return graph;
}

}  // namespace tael
