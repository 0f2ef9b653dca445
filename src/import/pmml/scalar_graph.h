#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "ir/expr.h"
#include "ir/forest.h"
#include "ir/graph.h"

namespace tael::pmml {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One float64 for each row, as a ScalarGraph names it.
enum class Scalar : int32_t {};
using Scalars = std::vector<Scalar>;

// Says how scalars follow from one another, and then writes those that are wanted into a Graph. A
// node for each scalar would be slow, so all that are wanted together and have the same formula
// become the columns of one node. A hundred scaled inputs are one Map. Whatever is said twice is
// kept once, and whatever is constant is computed at once.
class ScalarGraph {
 public:
  static constexpr int32_t kMostScalars = 1 << 20;
  static constexpr int32_t kMostSteps = 1000;  // From an input to a result.

  // Takes the arguments as the columns of a matrix, or -1 if there are none, and gives an F64 one.
  using WriteBlock = std::function<ValueId(Graph& graph, ValueId arguments)>;
  // Appends trees that add to the forest's outputs from `first_output` on.
  using WriteTrees = std::function<void(Forest& forest, int32_t first_output,
                                        const std::map<Scalar, int32_t>& features)>;

  // `budget` bounds the work of the whole import: see spend().
  ScalarGraph(Graph& graph, int64_t budget) : graph_(graph), budget_(budget) {}

  Scalar constant(double value);
  // `formula` takes an Expr for each argument, which is a Scalar or a number. True becomes 1.
  template <class Function, class... Args>
  Scalar compute(const Function& formula, Args... args) {
    return compute_list({as_scalar(args)...}, [&](std::span<const Expr> x) {
      return [&]<size_t... i>(std::index_sequence<i...>) {
        return formula(x[i]...);
      }(std::index_sequence_for<Args...>{});
    });
  }
  // table[index], for an index that is within the table or is missing.
  Scalar pick(Scalar index, std::vector<double> table, double if_missing = kMissing);
  // The `width` results of any other operators.
  Scalars block(Scalars args, int32_t width, WriteBlock write);
  // The `width` sums of some trees, whose leaves each hold `leaf_width` values.
  Scalars trees(Scalars features, int32_t leaf_width, int32_t width, WriteTrees write);

  std::optional<double> constant_value(Scalar x) const;
  // Records that x is never missing, and returns it. Trees then need no test for that.
  Scalar present(Scalar x);
  bool is_present(Scalar x) const { return step(x).is_present; }

  // A small file can describe much work, as by functions that each call the next one twice. So all
  // work that can outgrow its part of the file is counted here. Throws once there is too much.
  void spend(int64_t work);

  // The F64 matrix [batch, scalars].
  ValueId write(const Scalars& scalars);

 private:
  enum class Kind : uint8_t { Constant, Formula, Pick, Block, Trees };

  struct Step {
    Kind kind = Kind::Constant;
    int32_t source = 0;  // Among the formulas, the tables or the blocks.
    Scalars args;        // Those of a block are with the block.
    double value = 0;
    int32_t depth = 0;
    bool is_present = false;
    ValueId matrix = -1;  // Where it has been written.
    int64_t column = 0;
  };

  struct Block {
    Scalars args;
    Scalars results;
    WriteBlock write_block;
    WriteTrees write_trees;
    int32_t leaf_width = 0;
  };

  struct Columns {
    ValueId matrix = -1;
    std::vector<int64_t> places;
  };

  static Scalar as_scalar(Scalar x) { return x; }
  Scalar as_scalar(double value) { return constant(value); }
  Step& step(Scalar x) { return steps_[static_cast<size_t>(x)]; }
  const Step& step(Scalar x) const { return steps_[static_cast<size_t>(x)]; }

  Scalar compute_list(Scalars args, FunctionRef<Expr(std::span<const Expr>)> formula);
  Scalar add(Step added, std::span<const Scalar> reads);
  Scalar add_once(Step added);
  Scalars add_block(Kind kind, int32_t width, Block added);

  void place(const Scalars& scalars);
  void place_elementwise(Scalars group);
  void place_trees(const Scalars& group);
  void record(const Scalars& scalars, ValueId matrix);
  ValueId write_picks(const Scalars& group);
  ValueId operand(const Scalars& group, size_t arg);
  Columns side_by_side(const Scalars& scalars);

  Graph& graph_;
  int64_t budget_;

  std::vector<Step> steps_;
  std::vector<Formula> formulas_;
  std::vector<std::vector<double>> tables_;  // Each begins with its value for a missing index.
  std::vector<Block> blocks_;

  // Each by a string of the bytes that define it.
  std::unordered_map<std::string, Scalar> known_steps_;
  std::unordered_map<std::string, int32_t> known_formulas_;
  std::unordered_map<std::string, int32_t> known_tables_;
};

}  // namespace tael::pmml
