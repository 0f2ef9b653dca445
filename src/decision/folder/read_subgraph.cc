#include <algorithm>
#include <cmath>

#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

constexpr int kUsualAgeColumns = 8;
constexpr int kMostSlots = 1 << 16;
constexpr int kMostColumns = 1024;

std::span<const Setting> read_pair(const Setting& setting, std::string_view example) {
  if (!setting.is_list() || setting.items().size() != 2)
    setting.reject("'{}' is a list of two, such as {}", setting.key(), example);
  return setting.items();
}

// Each name at the end of an edge is a type of node, unless `nodes` says that several are one.
class NodeTypes {
 public:
  explicit NodeTypes(const Setting& feature) {
    for (const Setting& type : feature.entries_of("nodes")) {
      for (const Setting& name : type.one_or_more()) merged_[name.text()] = type.key();
    }
  }

  int size() const { return static_cast<int>(names_.size()); }

  int add(const Setting& name) {
    if (std::ranges::count(names_, type_of(name)) == 0) names_.push_back(type_of(name));
    return find(name);
  }

  int find(const Setting& name) const {
    const auto found = std::ranges::find(names_, type_of(name));
    if (found == names_.end())
      name.reject("no edge ends at '{}'{}", name.text(), suggest(name.text(), names_));
    return static_cast<int>(found - names_.begin());
  }

 private:
  const std::string& type_of(const Setting& name) const {
    const auto found = merged_.find(name.text());
    return found == merged_.end() ? name.text() : found->second;
  }

  std::map<std::string, std::string> merged_;
  std::vector<std::string> names_;
};

void read_extents(const Setting& feature, graph::SubgraphShape& shape) {
  const Setting& fanout = feature.require("fanout");
  const std::span<const Setting> hops = read_pair(fanout, "[9, 9]");
  shape.fanout = {read_count(hops[0], 1, 1023), read_count(hops[1], 0, 1023)};
  if (shape.near_slots() > kMostSlots / (1 + shape.fanout[1]))
    fanout.reject("a subgraph has at most {} nodes", kMostSlots);
  if (const Setting* draw = feature.find("draw"))
    shape.draw = static_cast<graph::Draw>(draw->one_of({"even", "newest"}));

  const Setting* counts = feature.find("counts");
  for (const Setting& count :
       (counts != nullptr ? *counts : feature.require("window")).one_or_more()) {
    const int64_t shorter = shape.count_windows.empty() ? 0 : shape.count_windows.back();
    if (count.duration() <= shorter || count.duration() > shape.window)
      count.reject("'counts' lists durations from the shortest up, to at most the 'window'");
    shape.count_windows.push_back(count.duration());
  }
  const Setting* width = feature.find("width");
  shape.width = width != nullptr ? read_count(*width, shape.fixed_columns() + 1, kMostColumns)
                                 : shape.fixed_columns() + kUsualAgeColumns;
}

// The width is left out, as it changes no sample.
std::string define(const Subgraph& subgraph, const FeatureSet& set) {
  const graph::SubgraphShape& shape = subgraph.shape;
  std::string text = fmt::format("{} {} {}", shape.fanout[0], shape.fanout[1],
                                 int{shape.draw == graph::Draw::Newest});
  for (const int64_t window : shape.count_windows) text += fmt::format(" {}", window);
  for (int role = 0; role < shape.schema.roles(); ++role)
    text += fmt::format(" {}", shape.schema.type_in(role));
  for (const Subgraph::Seed& seed : subgraph.seeds) text += "\n" + spell_out(seed.key, set);
  for (const int32_t series : subgraph.series) text += "\n" + set.series[series].definition;
  return text;
}

}  // namespace

int read_count(const Setting& setting, int least, int most) {
  const double number = setting.number();
  if (number != std::floor(number) || number < least || number > most)
    setting.reject("'{}' takes whole numbers from {} to {}", setting.key(), least, most);
  return static_cast<int>(number);
}

Subgraph read_subgraph(const Setting& feature, Reading& reading,
                       FunctionRef<int32_t(const Setting& edge, int64_t span)> add_series) {
  feature.expect_keys(
      {"subgraph", "edges", "nodes", "window", "fanout", "draw", "counts", "width"});
  const FeatureSet& set = reading.decision.features;
  Subgraph subgraph{.name = feature.key()};
  graph::SubgraphShape& shape = subgraph.shape;
  shape.window = feature.require("window").duration();

  NodeTypes types(feature);
  std::map<std::string, std::vector<int>> own_roles;
  std::vector<std::string> all_ends;
  for (const Setting& edge : feature.require("edges").one_or_more()) {
    edge.expect_keys({"of", "between", "values", "where"});
    const std::span<const Setting> ends = read_pair(edge.require("between"), "[card, terminal]");
    const int32_t series = add_series(edge, shape.window);
    if (std::ranges::count(subgraph.series, series) > 0) edge.reject("this edge is listed twice");
    for (int end = 0; end < 2 && set.series[series].event_type == 0; ++end)
      own_roles[ends[end].text()].push_back(shape.schema.roles() + end);
    for (const Setting& end : ends) all_ends.push_back(end.text());
    subgraph.series.push_back(series);
    shape.schema.kinds.push_back({{types.add(ends[0]), types.add(ends[1])},
                                  static_cast<int>(set.series[series].edge_values->size())});
  }
  shape.schema.node_types = types.size();

  for (const Setting& seed : feature.require("subgraph").one_or_more()) {
    const Expression key = seed.expression(reading.decision.scope);
    if (reading.stage_of(key) != Stage::Inputs)
      seed.reject("a seed can read only inputs, and features derived from those");
    shape.seed_types.push_back(types.find(seed));
    subgraph.seeds.push_back({key, own_roles[seed.text()]});
    all_ends.push_back(seed.text());
  }
  if (subgraph.seeds.empty()) feature.reject("'subgraph' names the inputs that it starts from");
  for (const Setting& type : feature.entries_of("nodes")) {
    for (const Setting& name : type.one_or_more()) {
      if (std::ranges::count(all_ends, name.text()) == 0)
        name.reject("'{}' is no seed and no edge's end{}", name.text(),
                    suggest(name.text(), all_ends));
    }
  }
  read_extents(feature, shape);

  subgraph.definition = define(subgraph, set);
  subgraph.nodes_tensor =
      reading.add_tensor(feature, feature.key() + ".nodes", {shape.slots(), shape.width});
  subgraph.mask_tensor = reading.add_tensor(feature, feature.key() + ".mask", {shape.slots()});
  return subgraph;
}

}  // namespace tael::decision
