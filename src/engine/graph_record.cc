#include "engine/graph_record.h"

#include <algorithm>
#include <mutex>

#include "engine/archive.h"
#include "ir/forest.h"
#include "ops/op.h"

namespace tael {

namespace {

namespace stored {

struct Input {
  std::string name;
  TensorType type;
  std::vector<Column> columns;
};

struct Constant {
  std::string name;
  DType dtype = DType::F32;
  std::vector<int64_t> shape;
  std::vector<std::string> strings;  // A numeric constant takes the next tensor section instead.
};

// Values are numbered in the order that they are made: inputs, constants, then each node's outputs.
struct Graph {
  std::vector<Input> inputs;
  std::vector<Constant> constants;
  std::vector<Node> nodes;
  tael::Graph rest;  // All but its values, inputs and nodes.
};

}  // namespace stored

constexpr int kDeepestDim = 32;

struct Writer : ArchiveWriter {
  std::vector<std::shared_ptr<const Forest>> forests;
};

struct Reader : ArchiveReader {
  explicit Reader(const GraphRecord& from) : ArchiveReader(from.description.text()), record(from) {}

  const GraphRecord& record;
  std::vector<std::shared_ptr<const Forest>> forests;
  size_t symbol_count = 0;
  int dim_depth = 0;
};

// These overloads are the format that docs/reference/engine-file.md describes.

void transfer(Writer& out, Dim& dim) {
  std::vector<Dim::Term> terms = dim.terms();
  out.count(terms.size());
  for (Dim::Term& term : terms) {
    transfer(out, term.coefficient);
    out.count(term.factors.size());
    for (Dim::Factor& factor : term.factors) {
      transfer(out, factor.kind);
      if (factor.kind == Dim::Kind::Symbol) transfer(out, factor.symbol);
      for (Dim& operand : factor.operands) transfer(out, operand);
    }
  }
}

void transfer(Reader& in, Dim& dim);

Dim read_factor(Reader& in) {
  Dim::Kind kind{};
  transfer(in, kind);
  if (kind == Dim::Kind::Symbol) {
    int32_t symbol = 0;
    transfer(in, symbol);
    check_model(symbol >= 0 && symbol < in.symbol_count, "a shape uses an unknown symbol");
    return Dim::symbol(symbol);
  }
  check_model(kind <= Dim::Kind::Max && ++in.dim_depth <= kDeepestDim, "a shape is malformed");
  Dim a;
  Dim b;
  transfer(in, a);
  transfer(in, b);
  --in.dim_depth;
  return kind == Dim::Kind::FloorDiv ? floor_div(a, b)
         : kind == Dim::Kind::Min    ? min(a, b)
                                     : max(a, b);
}

void transfer(Reader& in, Dim& dim) {
  dim = 0;
  for (size_t terms = in.count(0); terms > 0; --terms) {
    int64_t coefficient = 0;
    transfer(in, coefficient);
    Dim term = coefficient;
    for (size_t factors = in.count(0); factors > 0; --factors) term = term * read_factor(in);
    dim = dim + term;
  }
}

template <class A>
void transfer(A& a, TensorType& x) {
  transfer_all(a, x.dtype, x.dims);
}
template <class A>
void transfer(A& a, Requirement& x) {
  transfer_all(a, x.non_negative, x.message);
}
template <class A>
void transfer(A& a, Column& x) {
  transfer_all(a, x.name, x.position, x.categories, x.numeric_categories, x.unknown);
}
template <class A>
void transfer(A& a, Output& x) {
  transfer_all(a, x.name, x.value, x.role, x.on_request, x.labels);
}
template <class A>
void transfer(A& a, State& x) {
  transfer_all(a, x.input, x.output);
}
template <class A>
void transfer(A& a, Fact& x) {
  transfer_all(a, x.name, x.text, x.announce);
}
template <class A>
void transfer(A& a, SourceLayer& x) {
  transfer_all(a, x.name, x.kind);
}
template <class A>
void transfer(A& a, Formula::Term& x) {
  transfer_all(a, x.op, x.dtype, x.args[0], x.args[1], x.args[2], x.bits);
}
template <class A>
void transfer(A& a, Formula& x) {
  transfer(a, x.terms);
}
template <class A>
void transfer(A& a, Tree& x) {
  transfer_all(a, x.root, x.output);
}
template <class A>
void transfer(A& a, LinearTerm& x) {
  transfer_all(a, x.feature, x.coefficient);
}

template <class A>
void transfer(A& a, TreeNode& x) {
  transfer_all(a, x.kind, x.cover);
  if (x.kind != NodeKind::Leaf) transfer_all(a, x.missing_goes_left, x.feature, x.left, x.right);
  if (x.kind == NodeKind::Threshold)
    transfer_all(a, x.zero_is_missing, x.threshold);
  else
    transfer(a, x.first);
  if (x.kind == NodeKind::Members) transfer(a, x.count);
}

template <class A>
void transfer(A& a, Leaf& x) {
  transfer_all(a, x.number, x.linear);
  if (x.linear) transfer_all(a, x.first_term, x.term_count, x.intercept);
}

template <class A>
void transfer_outline(A& a, Forest& x) {
  transfer_all(a, x.feature_count, x.leaf_width, x.sum_type, x.aggregate, x.initial, x.zero_band,
               x.category_rule, x.trees);
}

template <class A>
void transfer_body(A& a, Forest& x) {
  transfer_all(a, x.nodes, x.members, x.leaves, x.leaf_values, x.linear_terms);
}

void read_body(const Buffer& body, Forest& forest) {
  const GraphRecord record{body};
  Reader in(record);
  transfer_body(in, forest);
  check_model(in.at_end(), "a forest's record is longer than the forest");
}

// Serves as an outline's Forest::read_whole.
class DeferredForest {
 public:
  DeferredForest(Forest outline, Buffer body)
      : outline_(std::move(outline)), body_(std::move(body)) {}

  const std::shared_ptr<const Forest>& whole() {
    const std::lock_guard lock(mutex_);
    if (whole_) return whole_;
    Forest forest = outline_;
    at_place("the engine file's forest", [&] {
      read_body(body_, forest);
      validate(forest);
    });
    whole_ = std::make_shared<const Forest>(std::move(forest));
    return whole_;
  }

 private:
  Forest outline_;
  Buffer body_;
  std::mutex mutex_;
  std::shared_ptr<const Forest> whole_;
};

// Forests are numbered as they first appear, and only then written out.
void transfer(Writer& out, std::shared_ptr<const Forest>& shared) {
  uint32_t number = std::ranges::find(out.forests, shared) - out.forests.begin();
  transfer(out, number);
  if (number < out.forests.size()) return;
  out.forests.push_back(shared);
  Forest forest = *whole_forest(shared);
  transfer_outline(out, forest);
  Writer body;
  transfer_body(body, forest);
  out.raw(body.bytes().data(), out.count(body.bytes().size()));
}

std::shared_ptr<const Forest> read_forest(Reader& in) {
  Forest forest;
  transfer_outline(in, forest);
  const std::string_view text = in.take(in.count(0));
  const Buffer& description = in.record.description;
  const Buffer body = description.slice(text.data() - description.as<char>(), text.size());
  if (in.forests.size() < in.record.packed_forests.size())
    forest.packed = in.record.packed_forests[in.forests.size()];

  if (forest.packed.size() == 0) {
    read_body(body, forest);
  } else {
    const auto deferred = std::make_shared<DeferredForest>(forest, body);
    forest.read_whole = [deferred]() -> const auto& { return deferred->whole(); };
  }
  return std::make_shared<const Forest>(std::move(forest));
}

void transfer(Reader& in, std::shared_ptr<const Forest>& shared) {
  uint32_t number = 0;
  transfer(in, number);
  check_model(number <= in.forests.size(), "a node refers to a forest that is not in the file");
  if (number == in.forests.size()) in.forests.push_back(read_forest(in));
  shared = in.forests[number];
}

template <size_t... kIndexes>
AttributeValue empty_attribute(size_t kind, std::index_sequence<kIndexes...> /*kinds*/) {
  check_model(kind < sizeof...(kIndexes), "an attribute is of an unknown kind");
  return std::array{AttributeValue(std::in_place_index<kIndexes>)...}[kind];
}

template <class A>
void transfer(A& a, Attribute& x) {
  auto kind = static_cast<uint8_t>(x.value.index());
  transfer_all(a, x.name, kind);
  if constexpr (A::kReads)
    x.value =
        empty_attribute(kind, std::make_index_sequence<std::variant_size_v<AttributeValue>>());
  std::visit([&](auto& value) { transfer(a, value); }, x.value);
}

template <class A>
void transfer(A& a, Node& x) {
  transfer_all(a, x.op, x.name, x.layers, x.inputs, x.attributes);
}
template <class A>
void transfer(A& a, stored::Input& x) {
  transfer_all(a, x.name, x.type, x.columns);
}
template <class A>
void transfer(A& a, stored::Constant& x) {
  transfer_all(a, x.name, x.dtype, x.shape, x.strings);
}

template <class A>
void transfer(A& a, stored::Graph& x) {
  Graph& rest = x.rest;
  transfer(a, rest.symbols);
  if constexpr (A::kReads) a.symbol_count = rest.symbols.size();
  transfer_all(a, rest.run_length, rest.requirements, x.inputs, x.constants, x.nodes, rest.outputs,
               rest.states, rest.format, rest.facts, rest.source_layers);
}

void check_input(const stored::Input& input) {
  for (const Dim& dim : input.type.dims) {
    check_model(dim.is_constant() || dim == Dim::symbol(dim.terms()[0].factors[0].symbol),
                "input '{}' has an extent that no call could determine", input.name);
  }
  if (input.columns.empty()) return;
  check_model(input.type.rank() > 0 &&
                  product(std::span(input.type.dims).subspan(1)) == std::ssize(input.columns),
              "input '{}' does not have one column for each element of a row", input.name);
}

void check_schema(const Graph& graph) {
  check_model(!graph.symbols.empty() && !graph.outputs.empty(), "the model has no outputs");
  check_model(graph.run_length >= 16 && graph.run_length <= 1024 && graph.run_length % 16 == 0,
              "the run length {} is not a multiple of 16 up to 1024", graph.run_length);
  int64_t columns = 0;
  for (const Input& input : graph.inputs) columns += std::ssize(input.columns);
  for (const Input& input : graph.inputs) {
    for (const Column& column : input.columns) {
      check_model(column.position >= -1 && column.position < columns &&
                      column.unknown <= UnknownCategory::Missing,
                  "column '{}' is malformed", column.name);
    }
  }
  for (const Output& output : graph.outputs) {
    check_model(output.value >= 0 && output.value < std::ssize(graph.values) &&
                    output.role <= OutputRole::Margin,
                "output '{}' is malformed", output.name);
  }
  for (const State& state : graph.states) {
    check_model(std::ranges::count(graph.inputs, state.input, &Input::name) == 1 &&
                    std::ranges::count(graph.outputs, state.output, &Output::name) == 1,
                "the state '{}' does not join an output to an input", state.input);
  }
}

}  // namespace

GraphRecord encode_graph(const Graph& graph) {
  GraphRecord record;
  stored::Graph stored{.nodes = graph.nodes, .rest = graph};
  std::vector<ValueId> number(graph.values.size());
  ValueId next = 0;
  for (const Input& input : graph.inputs) {
    number[input.value] = next++;
    stored.inputs.push_back({input.name, graph.type(input.value), input.columns});
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Tensor* tensor = graph.constant(id);
    if (tensor == nullptr) continue;
    number[id] = next++;
    stored::Constant constant{
        graph.values[id].name, tensor->dtype(), {tensor->shape().begin(), tensor->shape().end()}};
    if (tensor->dtype() == DType::String) {
      for (const std::string_view text : tensor->values<std::string_view>())
        constant.strings.emplace_back(text);
    } else {
      record.tensors.push_back(tensor->buffer());
    }
    stored.constants.push_back(std::move(constant));
  }
  for (Node& node : stored.nodes) {
    for (ValueId& input : node.inputs) input = number[input];
    for (const ValueId output : node.outputs) number[output] = next++;
  }
  for (Output& output : stored.rest.outputs) output.value = number[output.value];

  Writer out;
  transfer(out, stored);
  record.description = Buffer::copy_of(std::as_bytes(std::span(out.bytes())));
  for (const auto& forest : out.forests) record.packed_forests.push_back(forest->packed);
  return record;
}

Graph decode_graph(const GraphRecord& record) {
  stored::Graph stored;
  Reader in(record);
  transfer(in, stored);
  check_model(in.at_end(), "the graph's section is longer than the graph");

  Graph graph = std::move(stored.rest);
  for (stored::Input& input : stored.inputs) {
    check_input(input);
    graph.add_input(std::move(input.name), std::move(input.type), std::move(input.columns));
  }
  auto tensor = record.tensors.begin();
  for (stored::Constant& constant : stored.constants) {
    const Shape shape(constant.shape);
    const bool numeric = constant.dtype != DType::String;
    check_model(!numeric || tensor != record.tensors.end(), "the constant '{}' has no section",
                constant.name);
    graph.add_constant(numeric ? Tensor(constant.dtype, shape, *tensor++)
                               : Tensor::of_strings(shape, constant.strings),
                       std::move(constant.name));
  }
  for (Node& node : stored.nodes) add_node(graph, std::move(node));
  check_schema(graph);
  return graph;
}

}  // namespace tael
