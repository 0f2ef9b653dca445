#include "native/block_explainer.h"

namespace tael::python {

BlockExplainer::BlockExplainer(const std::shared_ptr<const Explainer>& explainer, int threads)
    : type_(result_type(*explainer)), threads_(threads) {
  runners_.reserve(threads_.size());
  for (int worker = 0; worker < threads_.size(); ++worker) runners_.emplace_back(explainer);
}

TensorType BlockExplainer::result_type(const Explainer& explainer) {
  Dims dims{Dim::symbol(kBatchSymbol)};
  if (explainer.output_count() > 1) dims.emplace_back(explainer.output_count());
  dims.emplace_back(explainer.field_count() + 1);
  return {DType::F64, dims};
}

Results BlockExplainer::explain(std::span<const TensorView> inputs, Results scored) {
  const int64_t rows[] = {std::ssize(scored.faults)};
  const Shape shape = evaluate(type_.dims, rows);
  values_.resize(shape.elements());
  threads_.for_each(rows[0], [&](int64_t row, int worker) {
    const std::span<const double> values = runners_[worker].explain(inputs, row);
    std::ranges::copy(values, values_.begin() + row * std::ssize(values));
  });
  attributions_ = TensorView::of(values_.data(), shape);
  scored.outputs = {&attributions_, 1};
  return scored;
}

}  // namespace tael::python
