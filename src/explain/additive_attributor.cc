#include <algorithm>

#include "explain/input_rows.h"
#include "explain/methods.h"

namespace tael {
namespace {

// In a sum of one term for each field, a field's Shapley value is its term less that term's mean
// over the reference group. Turning any one row into another a field at a time shows how each term
// differs between them, whatever the order. So every row is measured from the group's first.
class AdditiveAttributor final : public Attributor {
 public:
  AdditiveAttributor(std::shared_ptr<const Engine> engine, const RowSchema& schema,
                     const ExplainOptions& options, int32_t outputs)
      : width_(schema.fields().size() + 1), means_(outputs * width_) {
    InputRows picker(schema);
    from_first_ = make_sampled_attributor(
        std::move(engine), schema, {.reference = picker.pick(options.reference, 0), .samples = 1});
    const std::unique_ptr<Context> context = from_first_->make_context();
    const int64_t rows = picker.count(options.reference);
    std::vector<double> differences(means_.size());
    for (int64_t row = 0; row < rows; ++row) {
      std::ranges::fill(differences, 0);
      if (!context->explain(picker.pick(options.reference, row), differences))
        refuse_reference_row(row);
      std::ranges::transform(means_, differences, means_.begin(), std::plus());
    }
    for (double& mean : means_) mean /= static_cast<double>(rows);
  }

  std::unique_ptr<Context> make_context() const override {
    return std::make_unique<AdditiveContext>(*this);
  }

 private:
  class AdditiveContext final : public Context {
   public:
    explicit AdditiveContext(const AdditiveAttributor& owner)
        : owner_(owner), from_first_(owner.from_first_->make_context()) {}

    bool explain(std::span<const TensorView> row, std::span<double> result) override {
      if (!from_first_->explain(row, result)) return false;
      for (size_t start = 0; start < result.size(); start += owner_.width_) {
        const size_t bias = start + owner_.width_ - 1;
        for (size_t field = start; field < bias; ++field) {
          result[field] -= owner_.means_[field];
          result[bias] += owner_.means_[field];
        }
      }
      return true;
    }

   private:
    const AdditiveAttributor& owner_;
    std::unique_ptr<Context> from_first_;
  };

  size_t width_;               // Of one output's part of a result.
  std::vector<double> means_;  // Of the group's differences from its first row, as in a result.
  std::unique_ptr<const Attributor> from_first_;
};

}  // namespace

std::unique_ptr<Attributor> make_additive_attributor(std::shared_ptr<const Engine> engine,
                                                     const RowSchema& schema,
                                                     const ExplainOptions& options,
                                                     int32_t outputs) {
  return std::make_unique<AdditiveAttributor>(std::move(engine), schema, options, outputs);
}

}  // namespace tael
