#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decision/features/frame.h"
#include "decision/folder/shared_model.h"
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

// The reason codes that one of a model's fields may stand for. Which it does depends on its value,
// so that "too much debt" is not said of an applicant whose debt is not known.
struct FieldReasons {
  struct Conditional {
    Expression when;
    int32_t code = 0;
  };

  int32_t usual = 0;
  std::optional<size_t> source;  // Among the file's sources. A part of a tensor has none.

  // These are for a field with a source, and are tried in this order.
  std::vector<std::pair<double, int32_t>> by_value;
  int32_t missing = 0;
  int32_t unknown = 0;  // For a category that the model was not trained on.

  std::vector<Conditional> conditional;
};

// One model file, bound to a decision's frame.
struct ModelFile {
  // Where one of its fields comes from.
  struct Source {
    int32_t slot = 0;
    std::optional<Expression> expression;  // In place of the slot.
    std::string name;  // Of the one variable that it reads or, failing that, of the field.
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
  std::string digest;       // Of that file and of those that it names.
  std::string engine_name;  // Of its engine file, in a state folder's copy of the decision.
  std::optional<Expression> when;
  Graph graph;  // With all its outputs.
  std::shared_ptr<const Engine> engine;
  std::shared_ptr<SharedModel> shared;  // Null unless a server runs it in batches.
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
  // For a model of two classes with a margin for each: what each counts for in the one score.
  std::optional<std::array<double, 2>> class_weights;
  std::vector<FieldReasons> reasons;  // For each field that it explains.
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
  // or nothing. Unless it `may_share`, it runs on this thread.
  std::string run(Frame& frame, bool may_share);

  // The sources whose category, in the last run, the model did not know.
  std::span<const int32_t> unknown_sources() const {
    return row_ ? row_->unknown_fields() : std::span<const int32_t>();
  }

  // The adverse totals of the last run, largest first. The frame is that of the run.
  void explain(const Frame& frame, std::vector<Reason>& reasons);

 private:
  std::string gather(const Frame& frame);
  std::string run_alone(Frame& frame);
  void scatter(std::span<const TensorView> outputs, Frame& frame) const;
  int32_t choose_code(const FieldReasons& field, const Frame& frame) const;

  const ModelFile& model_;
  std::optional<Runner> runner_;  // Made when it is first needed.
  std::optional<ExplainRunner> explainer_;
  std::optional<RowBatch> row_;
  std::vector<std::string> texts_;
  std::vector<std::string_view> cells_;
  std::vector<Tensor> converted_;
  std::vector<TensorView> inputs_;
  std::vector<int32_t> codes_;
  std::vector<double> attributions_;
};

}  // namespace tael::decision
