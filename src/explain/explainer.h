#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/backend.h"
#include "ir/graph.h"

// An attribution says how much one column moved a row's output away from that of a typical row.
// They are Shapley values, so a row's attributions and the bias add up to its output. Where the
// output is a sum of trees, or of one term for each column, they are exact. Any other model is run
// on mixtures of the row and a reference group, in a fixed sample of orders.

namespace tael {

class Attributor;
class RowSchema;

enum class ExplainMethod : uint8_t {
  TreeCover,      // Exact TreeSHAP, against the training rows as the trees counted them.
  TreeReference,  // Exact TreeSHAP, against a reference group.
  Points,         // A scorecard's points, less their mean.
  Additive,       // Each field's term of a sum, less its mean over a reference group.
  Sampled,        // Shapley values from a fixed sample of orders, against a reference group.
  ReasonCodes,    // The points of each of a scorecard's own reason codes, less their baseline.
};

// "tree_cover", "tree_reference", "points", "additive", "sampled", "reason_codes".
std::string_view method_name(ExplainMethod method);

struct ExplainOptions {
  // The reference group: the model's inputs, each with the same rows. They are read only while the
  // explainer is made. Forests and scorecards can do without one.
  std::span<const TensorView> reference;

  // The output to explain. Empty means the margin or, where the model has none, the score.
  std::string output;

  // For a scorecard that has reason codes of its own (ir/reason_codes.h): split its score among
  // those, in their order, in place of its fields.
  bool by_reason_code = false;

  // For Sampled: the orders of the fields to try, at least. Each costs a row for each field.
  int32_t samples = 128;

  // The most memory for tables that make TreeSHAP faster. Low bits of the results depend on it.
  int64_t table_bytes = 256 << 20;
};

// Splits a model's output among its fields, by the best method that the model allows. Immutable,
// and safe to share among threads: each makes an ExplainRunner.
class Explainer {
 public:
  // Takes a canonical graph with all its outputs, as load_graph gives. The backend runs what
  // part of the model must be run. Throws Unsupported, saying what would help, if no method fits.
  Explainer(const Graph& graph, const Backend& backend, const ExplainOptions& options = {});
  ~Explainer();

  ExplainMethod method() const { return method_; }
  // The name of the output that is explained, and the numbers in one row of it.
  const std::string& output() const { return output_; }
  int32_t output_count() const { return output_count_; }
  // As RowSchema(graph).fields() lists them.
  int32_t field_count() const { return field_count_; }

 private:
  friend class ExplainRunner;

  ExplainMethod method_ = ExplainMethod::TreeCover;
  std::string output_;
  int32_t output_count_ = 0;
  int32_t field_count_ = 0;
  std::unique_ptr<const RowSchema> schema_;
  std::unique_ptr<const Attributor> attributor_;
};

// Runs an explainer for one caller, one thread at a time.
class ExplainRunner {
 public:
  explicit ExplainRunner(std::shared_ptr<const Explainer> explainer);
  ExplainRunner(ExplainRunner&&) noexcept;
  ~ExplainRunner();

  const Explainer& explainer() const { return *explainer_; }

  // Explains one row of the model's inputs. For each of output_count() outputs, gives an
  // attribution for each field and then the bias: together they add up to the output. A row that
  // the model fails gives NaN. The result lasts until the next call, and its bits depend on neither
  // the other rows nor the instruction set. Allocates nothing after the first call.
  std::span<const double> explain(std::span<const TensorView> inputs, int64_t row = 0);

 private:
  struct Scratch;

  std::shared_ptr<const Explainer> explainer_;
  std::unique_ptr<Scratch> scratch_;
};

}  // namespace tael
