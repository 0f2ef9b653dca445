#pragma once

#include <map>
#include <optional>
#include <string>

#include "import/onnx/lower.h"

namespace tael::onnx {

// How to read the inputs' axes, where the file leaves room.
struct AxisReading {
  // Leading axes under different names are all the batch. Exporters often name each input's apart.
  bool one_batch = true;

  // The fixed extent of every input's first axis, if it is to be read as the batch.
  std::optional<int64_t> freed_batch;

  // Dynamic axes, by name, that the model forces to equal an earlier one or a number.
  std::map<std::string, std::variant<std::string, int64_t>> aliases;
};

Names add_inputs(const GraphDef& source, const AxisReading& reading, Builder& builder);

// Tells readers of tables which strings a one-column input may hold, where only encoders read it.
void list_categories(Graph& graph);

// The extent that every input leads with, if there is one and it could be a batch size.
std::optional<int64_t> fixed_batch(const GraphDef& source);

// Whether the inputs' leading dynamic axes go by more than one name.
bool has_several_batch_names(const GraphDef& source);

// Adds the aliases that the graph's requirements prove. False if there are no new ones.
bool learn_aliases(const Graph& graph, AxisReading& reading);

}  // namespace tael::onnx
