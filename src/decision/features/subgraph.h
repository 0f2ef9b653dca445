#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decision/features/window.h"
#include "decision/graph/subgraph_tensors.h"

namespace tael::decision {

// A feature that is a sample of a live graph. Its value is the sample as text, which the record
// keeps like any other, and from which its two tensors follow.
struct Subgraph {
  struct Seed {
    Expression key;
    std::vector<int> roles;  // Its end of each kind of edge that the request may make.
  };

  std::string name;
  int32_t slot = 0;
  int32_t nodes_tensor = 0;
  int32_t mask_tensor = 0;
  std::string definition;  // Two subgraphs with the same one give a request the same sample.

  std::vector<int32_t> series;  // By kind of edge.
  std::vector<Seed> seeds;
  graph::SubgraphShape shape;

  std::string as_text(std::string_view sample) const;
};

// The node that a value names. Nothing if the value is not present.
std::optional<graph::NodeKey> node_named(const Value& name);

// What an event adds to a series of edges, but for its time and its id. Nothing if it is left out.
// Throws InvalidArgument for an infinite value, which would reach every neighbour's decision.
std::optional<graph::Edge> edge_of(const Series& series, const Frame& event);

// Gives frames the tensors of a subgraph, for one caller, one thread at a time.
class SubgraphExpander {
 public:
  // The subgraph must outlive it.
  explicit SubgraphExpander(const Subgraph& subgraph);

  // False for a sample of another definition, as a record of another version may hold. Throws for
  // a damaged one.
  bool expand(std::string_view text);
  // Likewise for the frame's sample, which becomes unavailable if it does not fit.
  void expand(Frame& frame);

  // The next call overwrites these.
  const Tensor& nodes() const { return nodes_; }
  const Tensor& mask() const { return mask_; }

 private:
  const Subgraph& subgraph_;
  graph::SubgraphTensors tensors_;
  std::string prefix_;
  Tensor nodes_;
  Tensor mask_;
};

}  // namespace tael::decision
