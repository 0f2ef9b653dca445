#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace tael::compress {

enum class Precision { Fp32, Fp16, Bf16, Int8, Int4 };

// "fp16".
std::string_view precision_name(Precision precision);
// Throws InvalidArgument for any other name.
Precision parse_precision(std::string_view name);

// A part of a network whose precision can be chosen: a product with constant weights, or a table
// whose rows are looked up. A forest has none.
struct Layer {
  std::string name;  // Unique, and the same after the precision has changed.
  bool is_table = false;
  int node = 0;  // The product, or the table's first look-up.
  ValueId weights = 0;
  int64_t rows = 0;  // A product's depth.
  int64_t width = 0;
  Precision precision = Precision::Fp32;
};

// In the order that they run.
std::vector<Layer> find_layers(const Graph& graph);

// "3 layers in int8, 1 in fp32".
std::string summarize_precisions(const Graph& graph);

// What an engine file says about how it was checked.
constexpr std::string_view kPrecisionFact = "precision";
constexpr std::string_view kGateFact = "gate";

bool is_in_lower_precision(const Graph& graph);

}  // namespace tael::compress
