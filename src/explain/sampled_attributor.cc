#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "explain/input_rows.h"
#include "explain/methods.h"

namespace tael {
namespace {

// Each second order is the one before it reversed, which makes the values of pairs of fields exact.
// The standard fixes this generator's output, but not that of std::shuffle.
std::vector<int32_t> draw_orders(int64_t count, int32_t fields) {
  std::mt19937_64 random(1);
  std::vector<int32_t> order(fields);
  std::iota(order.begin(), order.end(), 0);
  std::vector<int32_t> all;
  for (int64_t drawn = 0; drawn < count; ++drawn) {
    if (drawn % 2 == 1) {
      std::ranges::reverse(order);
    } else {
      for (int32_t i = fields - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);
    }
    all.insert(all.end(), order.begin(), order.end());
  }
  return all;
}

// Turns a reference row into the explained one a field at a time, and credits each field with the
// change that it made. Every reference row starts as many orders, so the credits add up exactly.
class SampledAttributor final : public Attributor {
 public:
  SampledAttributor(std::shared_ptr<const Engine> engine, const RowSchema& schema,
                    const ExplainOptions& options)
      : engine_(std::move(engine)), schema_(schema) {
    constexpr int64_t kBatchBytes = 256 << 10;
    batch_rows_ =
        engine_->batches_rows() ? std::clamp<int64_t>(kBatchBytes / schema.row_bytes(), 1, 512) : 1;
    for (const TensorView& input : options.reference) reference_.push_back(Tensor::copy_of(input));
    InputRows picker(schema);
    const int64_t rows = picker.count(options.reference);
    orders_in_row_ = ceil_div(std::max(options.samples, 1), rows);
    if (orders_in_row_ > 1) orders_in_row_ = round_up(orders_in_row_, 2);
    orders_ = draw_orders(rows * orders_in_row_, static_cast<int32_t>(schema.fields().size()));

    Runner runner(engine_);
    for (int64_t row = 0; row < rows; ++row) {
      const Results results = runner.run(picker.pick(options.reference, row));
      outputs_ = results.outputs[0].shape.elements();
      starts_.resize(starts_.size() + outputs_);
      const std::span<double> start = std::span(starts_).last(outputs_);
      copy_as_doubles(results.outputs[0], start);
      if (results.failed_rows > 0 ||
          !std::ranges::all_of(start, [](double x) { return std::isfinite(x); }))
        refuse_reference_row(row);
    }
    means_.resize(outputs_);
    for (size_t i = 0; i < starts_.size(); ++i) means_[i % outputs_] += starts_[i];
    for (double& mean : means_) mean /= rows;
  }

  std::unique_ptr<Context> make_context() const override;

 private:
  friend class SampledContext;

  std::shared_ptr<const Engine> engine_;
  RowSchema schema_;
  int64_t batch_rows_ = 1;
  std::vector<Tensor> reference_;
  int64_t orders_in_row_ = 1;
  std::vector<int32_t> orders_;
  int64_t outputs_ = 0;
  std::vector<double> starts_;  // The outputs for each reference row.
  std::vector<double> means_;
};

class SampledContext final : public Attributor::Context {
 public:
  explicit SampledContext(const SampledAttributor& owner)
      : owner_(owner),
        runner_(owner.engine_),
        scores_(owner.batch_rows_ * owner.outputs_),
        previous_(owner.outputs_) {
    for (const RowSchema::Slot& slot : owner.schema_.slots()) {
      const int64_t bytes = byte_size(slot.dtype, slot.row_shape);
      inputs_.push_back(
          {bytes, Buffer::allocate(bytes), Buffer::allocate(bytes * owner.batch_rows_)});
      views_.push_back({slot.dtype, slot.row_shape, inputs_.back().batch.data()});
    }
    steps_.reserve(owner.batch_rows_);
    std::vector<int64_t> symbols(owner.engine_->graph().symbols.size(), 1);
    symbols[kBatchSymbol] = owner.batch_rows_;
    runner_.reserve(symbols);
  }

  bool explain(std::span<const TensorView> row, std::span<double> result) override {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].dtype == views_[i].dtype) continue;
      fail(ErrorCode::InvalidArgument, "input {} must be {}, not {}", i,
           dtype_name(views_[i].dtype), dtype_name(row[i].dtype));
    }
    const std::vector<Field>& fields = owner_.schema_.fields();
    const int64_t orders = owner_.orders_.size() / fields.size();
    steps_.clear();
    for (int64_t order = 0; order < orders; ++order) {
      int64_t start = order / owner_.orders_in_row_;
      start_from(start);
      for (const int32_t field :
           std::span(owner_.orders_).subspan(order * fields.size(), fields.size())) {
        if (!take_field(fields[field], row)) continue;
        add_step({field, std::exchange(start, kContinues)});
        if (std::ssize(steps_) == owner_.batch_rows_ && !credit_steps(result)) return false;
      }
    }
    if (!steps_.empty() && !credit_steps(result)) return false;
    for (double& credit : result) credit /= orders;
    for (int64_t i = 0; i < owner_.outputs_; ++i)
      result[(i + 1) * (fields.size() + 1) - 1] = owner_.means_[i];
    return true;
  }

 private:
  static constexpr int64_t kContinues = -1;

  struct InputMemory {
    int64_t row_bytes = 0;
    Buffer mixed_row;
    Buffer batch;
  };

  struct FieldStep {
    int32_t field = 0;
    int64_t start = kContinues;  // The reference row, for the first step of an order.
  };

  void start_from(int64_t reference_row) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const int64_t bytes = inputs_[i].row_bytes;
      std::copy_n(owner_.reference_[i].buffer().data() + reference_row * bytes, bytes,
                  inputs_[i].mixed_row.data());
    }
  }

  // False if the mixed row has that value already.
  bool take_field(const Field& field, std::span<const TensorView> row) {
    const size_t size = element_size(field.dtype);
    const auto* from = static_cast<const std::byte*>(row[field.input].data) + field.element * size;
    std::byte* to = inputs_[field.input].mixed_row.data() + field.element * size;
    if (std::memcmp(to, from, size) == 0) return false;
    std::memcpy(to, from, size);
    return true;
  }

  void add_step(const FieldStep& step) {
    for (const InputMemory& input : inputs_)
      std::ranges::copy(input.mixed_row.bytes(),
                        input.batch.data() + steps_.size() * input.row_bytes);
    steps_.push_back(step);
  }

  bool credit_steps(std::span<double> result) {
    if (owner_.engine_->batches_rows()) {
      for (TensorView& view : views_) view.shape[0] = std::ssize(steps_);
    }
    const Results results = runner_.run(views_);
    if (results.failed_rows > 0) return false;
    copy_as_doubles(results.outputs[0], scores_);
    const int64_t outputs = owner_.outputs_;
    const size_t width = result.size() / outputs;
    const double* score = scores_.data();
    for (const FieldStep& step : steps_) {
      if (step.start != kContinues)
        std::copy_n(&owner_.starts_[step.start * outputs], outputs, previous_.begin());
      for (int64_t i = 0; i < outputs; ++i, ++score) {
        if (std::isnan(*score)) return false;
        result[i * width + step.field] += *score - std::exchange(previous_[i], *score);
      }
    }
    steps_.clear();
    return true;
  }

  const SampledAttributor& owner_;
  Runner runner_;
  std::vector<InputMemory> inputs_;
  std::vector<TensorView> views_;
  std::vector<FieldStep> steps_;  // One for each row of the batch.
  std::vector<double> scores_;
  std::vector<double> previous_;
};

std::unique_ptr<Attributor::Context> SampledAttributor::make_context() const {
  return std::make_unique<SampledContext>(*this);
}

}  // namespace

std::unique_ptr<Attributor> make_sampled_attributor(std::shared_ptr<const Engine> engine,
                                                    const RowSchema& schema,
                                                    const ExplainOptions& options) {
  return std::make_unique<SampledAttributor>(std::move(engine), schema, options);
}

}  // namespace tael
