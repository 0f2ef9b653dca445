#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decision/features/frame.h"
#include "decision/reasons/reason_ranker.h"
#include "decision/rules/expression.h"
#include "engine/runner.h"
#include "explain/explainer.h"
#include "table/row_batch.h"

namespace tael::decision {

// points = offset - factor * ln(odds of bad).
struct PointScale {
  double offset = 0;
  double factor = 0;

  // `score` points stand for these odds of good to bad, and `pdo` more for twice those.
  static PointScale from(double score, double odds, double pdo);
};

// One model file, bound to a decision's frame.
struct ModelFile {
  // Where one of its fields comes from.
  struct Source {
    int32_t slot = 0;
    std::optional<Expression> expression;  // In place of the slot.
  };
  // Where one element of an output goes.
  struct Result {
    int32_t output = 0;
    int64_t element = 0;
    int32_t slot = 0;
  };
  // Where the likeliest of several classes goes.
  struct Winner {
    int32_t output = 0;
    std::vector<std::string> labels;
    std::optional<int32_t> label_slot;
    int32_t score_slot = 0;
  };
  struct Points {
    int32_t slot = 0;
    int32_t from_slot = 0;
    bool from_probability = false;
    std::optional<PointScale> scale;  // A scorecard has none: its score is its points.
  };

  std::string file;
  std::string engine_name;  // Of its engine file, in a state folder's copy of the decision.
  std::optional<Expression> when;
  Graph graph;  // With all its outputs.
  std::shared_ptr<const Engine> engine;
  // Over all runs. Null unless the engine was calibrated.
  std::shared_ptr<std::atomic<int64_t>> values_out_of_range;

  // By input: the frame's tensor that it takes whole. The other inputs make up `schema`.
  std::vector<std::optional<int32_t>> tensor_of_input;
  std::shared_ptr<const RowSchema> schema;
  std::vector<Source> sources;  // By field.

  std::vector<Result> results;
  std::vector<Result> tensor_results;  // Whole outputs, for the frame's tensors.
  std::optional<Winner> winner;
  std::optional<Points> points;

  Adverse adverse = Adverse::High;
  std::shared_ptr<const Explainer> explainer;  // Null unless a rule takes reasons from it.
  std::optional<ReasonRanker> ranker;
};

// A name in the rules, and the files among which it chooses.
struct DecisionModel {
  struct Variable {
    std::string name;  // After the model's and a dot.
    int32_t slot = 0;
    Type type = Type::Number;
  };

  std::string name;
  std::vector<ModelFile> files;  // The first whose condition holds is run.
  std::vector<Variable> variables;
};

// The shape under which an input of this type takes one tensor of a frame, if it can.
std::optional<Shape> shape_for_input(const TensorType& type, const Shape& given);
// The shape that one row of an output has in a frame.
Shape without_batch(const Shape& shape);

// Runs a model file for one caller, one thread at a time.
class ModelRunner {
 public:
  // The model must outlive the runner.
  explicit ModelRunner(const ModelFile& model);

  // Reads the model's inputs from the frame, and puts its results there. Returns what went wrong,
  // or nothing.
  std::string run(Frame& frame);

  // The adverse totals of the last run, largest first.
  void explain(std::vector<Reason>& reasons);

 private:
  std::string gather(const Frame& frame);
  void scatter(std::span<const TensorView> outputs, Frame& frame) const;

  const ModelFile& model_;
  Runner runner_;
  std::optional<ExplainRunner> explainer_;
  std::optional<RowBatch> row_;
  std::vector<std::string> texts_;
  std::vector<std::string_view> cells_;
  std::vector<Tensor> converted_;
  std::vector<TensorView> inputs_;
};

}  // namespace tael::decision
