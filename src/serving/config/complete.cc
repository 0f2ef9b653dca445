// Fills in what a configuration leaves out, as Triton's auto-completion does.

#include "engine/engine.h"
#include "engine/range_watch.h"
#include "serving/config/data_type.h"
#include "serving/config/model_config.h"

namespace tael::serving {
namespace {

// Triton completes to 4. Here the scheduler finds the size that pays, so this only bounds a
// request.
constexpr int kDefaultMaxBatch = 1 << 20;

template <class Tensor>
void describe(const std::string& name, const TensorType& type, bool batched, bool pad_rank,
              Tensor& tensor) {
  tensor.set_name(name);
  tensor.set_data_type(to_config_type(type.dtype));
  for (int axis = batched ? 1 : 0; axis < type.rank(); ++axis) {
    const Dim& extent = type.dims[axis];
    tensor.add_dims(extent.is_constant() ? extent.constant() : kAnyExtent);
  }
  if (tensor.dims_size() == 0 && pad_rank) {
    tensor.add_dims(1);
    tensor.mutable_reshape();
  }
}

}  // namespace

ModelConfig ModelConfig::completed_from(const Engine& engine) const {
  return completed_from(engine.graph(), engine.batches_rows());
}

ModelConfig ModelConfig::completed_from(const Graph& graph, bool batches_rows) const {
  if (lists_tensors()) return *this;
  check_model(kind() != Kind::Fil, "the fil backend needs its input and output to be listed");
  wire::ModelConfig config = *message_;
  const bool lists_none = config.input_size() == 0 && config.output_size() == 0;
  if (lists_none && config.max_batch_size() == 0 && batches_rows)
    config.set_max_batch_size(kDefaultMaxBatch);
  const bool batched = config.max_batch_size() > 0;
  if (batched && batches_rows) config.mutable_dynamic_batching();

  // Triton shows [N] as [N, 1]. A model outside its backends keeps its own shapes.
  const bool pad_rank = kind() != Kind::Plain;
  if (config.input_size() == 0) {
    for (const Input& input : graph.inputs)
      describe(input.name, graph.type(input.value), batched, pad_rank, *config.add_input());
  }
  if (config.output_size() == 0) {
    for (const Output& output : outputs_without_watch(graph))
      describe(output.name, graph.type(output.value), batched, pad_rank, *config.add_output());
  }
  return ModelConfig(std::make_shared<const wire::ModelConfig>(std::move(config)));
}

}  // namespace tael::serving
