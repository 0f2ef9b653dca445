#include "fuzz/run_graph.h"

#include "backends/reference/reference_backend.h"
#include "engine/runner.h"

namespace tael::test {

void run_graph(const Graph& graph) {
  constexpr int64_t kMostElements = 1 << 12;
  const auto engine = std::make_shared<const Engine>(graph, *make_reference_backend());
  const Graph& chosen = engine->graph();
  const std::vector<int64_t> symbols(chosen.symbols.size(), 2);
  for (const Value& value : chosen.values) {
    for (const int64_t extent : evaluate(value.type.dims, symbols))
      if (extent > kMostElements) return;
    if (byte_size(DType::U8, evaluate(value.type.dims, symbols)) > kMostElements) return;
  }
  std::vector<Tensor> tensors;
  std::vector<TensorView> inputs;
  for (const Input& input : chosen.inputs) {
    const TensorType& type = chosen.type(input.value);
    Tensor& tensor = tensors.emplace_back(type.dtype, evaluate(type.dims, symbols));
    // One row of zeros, and one of NaN or -1.
    if (type.dtype != DType::String && type.dtype != DType::Bool) {
      const size_t half = tensor.buffer().size() / 2;
      std::fill_n(tensor.buffer().data() + half, half, std::byte{0xFF});
    }
    inputs.push_back(tensor.view());
  }
  Runner(engine).run(inputs);
}

}  // namespace tael::test
