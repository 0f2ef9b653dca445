#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compress/layers.h"
#include "ir/graph.h"
#include "support/random.h"

namespace tael::test {

// A graph under construction, with a sample of rows for each input.
class CaseBuilder {
 public:
  static constexpr int64_t kRows = 67;

  Graph graph;
  std::vector<Tensor> samples;
  std::vector<int64_t> symbols{kRows};  // As in the samples.
  Random random{2024};

  static Dim batch() { return Dim::symbol(kBatchSymbol); }
  // A further symbol, which has this value in the samples.
  Dim symbol(std::string_view name, int64_t value);

  // The shape is one row's; the batch is put before it.
  ValueId input(Tensor sample, Dims row);
  ValueId input(DType dtype, const Dims& row, double scale = 1);
  // Like input(), but every few rows hold zeros, infinities, NaNs, denormals and extremes.
  ValueId hostile_input(DType dtype, const Dims& row, double scale = 1);

  ValueId weights(const Shape& shape, double scale = 1, DType dtype = DType::F32);
  // x * W + b, as an importer writes it.
  ValueId dense(ValueId x, int64_t width);
  void output(ValueId value);
};

struct GraphCase {
  std::string name;
  std::function<void(CaseBuilder&)> describe;

  // With the graph made canonical, unless `canonical` is false.
  CaseBuilder build(bool canonical = true) const;
};

// Seeded graphs that between them reach every operator and every kernel.
const std::vector<GraphCase>& graph_cases();
const GraphCase& find_case(const std::vector<GraphCase>& cases, std::string_view name);

// Another case, with every layer that can be in this precision.
GraphCase lowered_case(const GraphCase& source, compress::Precision precision);

// Bool [kRows, tokens]. Rows are padded on the right, on the left and in holes, and the first is
// all padding.
Tensor padding_masks(Random& random, int64_t tokens);

void add_attention_cases(std::vector<GraphCase>& cases);
void add_element_cases(std::vector<GraphCase>& cases);
void add_forest_cases(std::vector<GraphCase>& cases);
void add_gpu_cases(std::vector<GraphCase>& cases);
void add_integer_cases(std::vector<GraphCase>& cases);
void add_network_cases(std::vector<GraphCase>& cases);
void add_ordering_cases(std::vector<GraphCase>& cases);
void add_shape_cases(std::vector<GraphCase>& cases);
void add_view_cases(std::vector<GraphCase>& cases);
void add_window_cases(std::vector<GraphCase>& cases);

}  // namespace tael::test
