#include "import/onnx/body_pattern.h"

#include <algorithm>

#include "import/onnx/constants.h"

namespace tael::onnx {
namespace {

constexpr int kMostSkippedNodes = 16;

struct Pattern {
  std::string_view head;
  std::vector<Pattern> arguments;

  bool is_number() const { return head[0] >= '0' && head[0] <= '9'; }
};

Pattern read_pattern(std::string_view& text) {
  Pattern pattern{text.substr(0, text.find_first_of("(,)"))};
  text.remove_prefix(pattern.head.size());
  if (!text.starts_with('(')) return pattern;
  while (!text.starts_with(')')) {
    text.remove_prefix(1);
    pattern.arguments.push_back(read_pattern(text));
  }
  text.remove_prefix(1);
  return pattern;
}

// A graph within the loop, and those around it.
struct Nest {
  const GraphDef& graph;
  const Nest* outer = nullptr;
};

bool only_restates(const NodeDef& node) {
  for (const std::string_view type : {"Identity", "Cast", "CastLike", "Reshape", "Unsqueeze"})
    if (node.type == type) return !node.inputs.empty();
  return false;
}

template <class T>
const T* attribute_of(const NodeDef& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &AttributeDef::name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->value);
}

bool is_all(const Tensor& tensor, double value) {
  return tensor.dtype() != DType::String &&
         std::ranges::all_of(to_doubles(tensor), [&](double element) { return element == value; });
}

class Matcher {
 public:
  Matcher(const Layer& loop, Captures& captures) : loop_(loop), captures_(captures) {}

  bool matches(const Pattern& pattern, const std::string& name, const Nest* nest, int skipped = 0) {
    if (pattern.head == "_") return true;
    for (; nest != nullptr; nest = nest->outer) {
      const GraphDef& graph = nest->graph;
      if (const auto input = std::ranges::find(graph.inputs, name, &PortDef::name);
          input != graph.inputs.end()) {
        return pattern.head == fmt::format("{}{}", nest->outer == nullptr ? '%' : '^',
                                           input - graph.inputs.begin());
      }
      if (const auto found = graph.initializers.find(name); found != graph.initializers.end())
        return matches_outer(pattern, widen(loop_.builder().constant(found->second)));
      for (const NodeDef& node : graph.nodes) {
        if (std::ranges::count(node.outputs, name) == 0) continue;
        if (!node.domain.empty() || (node.outputs[0] != name && node.type != "Loop")) return false;
        if (!only_restates(node)) return matches_node(pattern, node, nest);
        return skipped < kMostSkippedNodes && matches(pattern, node.inputs[0], nest, skipped + 1);
      }
    }
    const std::optional<Operand> outer = loop_.find_in_scope(name);
    return outer && matches_outer(pattern, *outer);
  }

 private:
  bool matches_outer(const Pattern& pattern, Operand value) {
    if (pattern.is_number())
      return value.constant() && is_all(*value.constant(), pattern.head[0] - '0');
    if (pattern.head[0] != '$') return false;
    return captures_.emplace(pattern.head.substr(1), value).first->second.id() == value.id();
  }

  bool matches_node(const Pattern& pattern, const NodeDef& node, const Nest* nest) {
    if (node.type == "Constant") {
      Builder& builder = loop_.builder();
      if (const auto* tensor = attribute_of<Tensor>(node, "value"))
        return matches_outer(pattern, widen(builder.constant(*tensor)));
      if (const auto* list = attribute_of<std::vector<int64_t>>(node, "value_ints"))
        return matches_outer(pattern, builder.integers(*list));
      const auto* number = attribute_of<int64_t>(node, "value_int");
      return number != nullptr && matches_outer(pattern, builder.integers({*number}));
    }
    if (node.type != pattern.head) return false;
    std::span<const Pattern> rest = pattern.arguments;
    const auto next_matches = [&](const std::string& name, const Nest* within) {
      if (rest.empty()) return false;
      const Pattern& argument = rest[0];
      rest = rest.subspan(1);
      return matches(argument, name, within);
    };
    for (const std::string& input : node.inputs)
      if (!input.empty() && !next_matches(input, nest)) return false;
    for (const std::string_view name : {"then_branch", "else_branch", "body"}) {
      const auto* graph = attribute_of<std::shared_ptr<const GraphDef>>(node, name);
      if (graph == nullptr) continue;
      const Nest inner{**graph, nest};
      for (const PortDef& output : inner.graph.outputs)
        if (!next_matches(output.name, &inner)) return false;
    }
    return std::ranges::all_of(rest, &Pattern::is_number);
  }

  const Layer& loop_;
  Captures& captures_;
};

}  // namespace

std::optional<Captures> match_body(const Layer& loop, size_t output, std::string_view pattern) {
  Captures captures;
  const Nest body{loop.subgraph("body")};
  if (output >= body.graph.outputs.size() ||
      !Matcher(loop, captures)
           .matches(read_pattern(pattern), body.graph.outputs[output].name, &body))
    return std::nullopt;
  return captures;
}

}  // namespace tael::onnx
