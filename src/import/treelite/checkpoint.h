#pragma once

#include <array>
#include <string>
#include <vector>

#include "import/document/byte_reader.h"

namespace tael::treelite {

// These have Treelite's numbers.
enum class NumberType : uint8_t { UInt32 = 1, Float32, Float64 };
enum class SplitKind : int8_t { None, Numerical, Categorical };
enum class Comparison : int8_t { Equal = 1, Less, LessEqual, Greater, GreaterEqual };

// One tree, as a list for each property of its nodes.
struct Nodes {
  std::vector<SplitKind> kinds;
  std::vector<int32_t> left;  // -1 at a leaf.
  std::vector<int32_t> right;
  std::vector<int32_t> features;
  std::vector<uint8_t> missing_goes_left;
  std::vector<double> thresholds;
  std::vector<Comparison> comparisons;
  std::vector<double> leaf_values;
  std::vector<double> covers;

  // Each node has a range of these two lists, which may be empty.
  std::vector<double> leaf_vectors;
  std::vector<uint64_t> vector_starts;
  std::vector<uint64_t> vector_ends;
  std::vector<uint32_t> categories;
  std::vector<uint64_t> category_starts;
  std::vector<uint64_t> category_ends;
  std::vector<uint8_t> categories_go_right;
};

class Checkpoint {
 public:
  // Reads all that comes before the trees.
  explicit Checkpoint(std::string_view bytes);

  // Each list of a node's properties has one item for each node.
  Nodes next_tree();

  std::array<int32_t, 3> version{};
  NumberType type{};
  int32_t feature_count = 0;
  bool averages = false;
  bool has_classes = false;  // Its outputs are the classes of one target, not several targets.
  int32_t leaf_width = 1;
  std::vector<int32_t> tree_outputs;  // The first output that each tree adds to.
  std::vector<double> base_scores;    // One for each output.

  std::string link;
  float sigmoid_slope = 1;
  float path_length = 1;  // Of an isolation forest, that of a typical row.

 private:
  void read_header(uint64_t trees);
  void read_old_header(uint64_t trees);
  void read_nodes(Nodes& nodes, size_t count);
  void read_old_nodes(Nodes& nodes);
  std::vector<double> take_reals();
  void skip_optional_fields();

  ByteReader in_;
};

}  // namespace tael::treelite
