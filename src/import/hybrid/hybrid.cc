#include "import/hybrid/hybrid.h"

#include <algorithm>

#include "import/hybrid/description.h"
#include "import/hybrid/sources.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

using hybrid::path_of_part;
using hybrid::Sources;

constexpr std::string_view kMembers = "tael_hybrid forest network inputs leaf_stride";

void check_description(const Element& description) {
  hybrid::check_members(description, "tael_hybrid", kMembers);
  description["inputs"].check(!description["inputs"].members().empty(),
                              "say what feeds at least one input of the network");
}

// The sources that a member of "inputs" names, side by side, in the type that the network takes.
ValueId add_feed(Graph& graph, const Element& feed, const TensorType& wanted, Sources& sources) {
  const std::vector<std::string> names = feed.is_list() ? feed.texts() : std::vector{feed.text()};
  return feed.blame([&] {
    check_model(!names.empty(), "the list is empty");
    std::vector<ValueId> blocks;
    for (const std::string& name : names) {
      const ValueId source = sources.get(name);
      const bool fits =
          is_float(wanted.dtype) || wanted.dtype == DType::I64 || wanted.dtype == DType::I32;
      check_model(name.starts_with("leaf_") ? fits : !is_integer(wanted.dtype),
                  "the network takes {}, which cannot hold the {}", dtype_name(wanted.dtype), name);
      blocks.push_back(add_cast(graph, source, wanted.dtype));
    }
    const ValueId joined = blocks.size() == 1 ? blocks.front() : add_concat(graph, blocks, 1);
    const TensorType given = graph.type(joined);
    const Dim batch = Dim::symbol(kBatchSymbol);
    if (given.dims == Dims{batch, 1} && wanted.dims == Dims{batch})
      return add_reshape(graph, joined, wanted.dims);
    check_model(given == wanted, "this gives {}, but the network takes {}", graph.describe(given),
                graph.describe(wanted));
    return joined;
  });
}

void add_network(Graph& graph, const Graph& network, const Element& feeds, Sources& sources) {
  for (const Element& feed : feeds.members()) {
    feed.check(std::ranges::count(network.inputs, feed.key(), &Input::name) > 0,
               "the network has no such input; `tael inspect` lists those that it has");
  }
  hybrid::GraphCopy copy(network, graph);
  for (const Input& input : network.inputs) {
    if (const std::optional<Element> feed = feeds.find(input.name))
      copy.bind(input.value, add_feed(graph, *feed, network.type(input.value), sources));
    else
      copy.copy_input(input);
  }
  for (const Node& node : network.nodes) {
    copy.copy_node(node);
    copy.bind(node.outputs[0], sources.cheapen_last_node());
  }
  for (Output output : network.outputs) {
    output.value = copy[output.value];
    graph.outputs.push_back(std::move(output));
  }
}

}  // namespace

Graph import_hybrid(const Element& description, const std::string& path,
                    const ImportOptions& options, LoadPart load) {
  check_description(description);
  ImportOptions forest_options = options;
  forest_options.extra_outputs.clear();
  const Graph trees = load(path_of_part(description["forest"], path), forest_options);
  const Graph network =
      load(path_of_part(description["network"], path), {.extra_outputs = options.extra_outputs});

  Graph graph{.symbols = network.symbols,
              .requirements = network.requirements,
              .states = network.states,
              .run_length = network.run_length,
              .format = "Hybrid",
              .facts = {{"forest", trees.format}, {"network", network.format}}};
  for (const Graph* part : {&trees, &network}) {
    graph.facts.insert(graph.facts.end(), part->facts.begin(), part->facts.end());
    graph.source_layers.insert(graph.source_layers.end(), part->source_layers.begin(),
                               part->source_layers.end());
  }
  const std::optional<Element> stated = description.find("leaf_stride");
  const auto stride = stated ? std::optional(stated->number<int32_t>()) : std::nullopt;
  Sources sources = description["forest"].blame([&] { return Sources(trees, stride, graph); });
  add_network(graph, network, description["inputs"], sources);
  return graph;
}

}  // namespace tael
