// write_cases FOLDER: writes each conformance case as NAME.tael, and beside it NAME.bits, an engine
// file whose outputs are constants: the case's samples, and then the reference's results for them.

#include <filesystem>

#include "backends/reference/reference_backend.h"
#include "engine/engine_file.h"
#include "engine/runner.h"
#include "support/graph_case.h"

int main(int count, char** arguments) {
  using namespace tael;
  if (count != 2) return 2;
  const std::filesystem::path folder = arguments[1];
  for (const test::GraphCase& source : test::graph_cases()) {
    const test::CaseBuilder built = source.build();
    std::vector<TensorView> inputs;
    inputs.reserve(built.samples.size());
    for (const Tensor& sample : built.samples) inputs.push_back(sample.view());
    Runner runner(std::make_shared<Engine>(built.graph, *make_reference_backend()));

    test::CaseBuilder bits;
    for (const Tensor& sample : built.samples) bits.output(bits.graph.add_constant(sample));
    for (const TensorView& output : runner.run(inputs).outputs)
      bits.output(bits.graph.add_constant(Tensor::copy_of(output)));
    write_engine_file(built.graph, folder / (source.name + ".tael"));
    write_engine_file(bits.graph, folder / (source.name + ".bits"));
  }
  return 0;
}
