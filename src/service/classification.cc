#include "service/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "table/convert.h"

namespace tael::service {

TensorView top_classes(const TensorView& scores, bool batched, int64_t count,
                       const std::vector<std::string>& labels, serving::Arena& memory) {
  if (scores.dtype == DType::String || scores.dtype == DType::Bool)
    fail(ErrorCode::InvalidArgument, "classification needs an output of numbers");
  const int64_t rows = batched ? scores.shape[0] : 1;
  const int64_t width = rows == 0 ? 0 : scores.shape.elements() / rows;
  count = std::min(count, width);
  const MutableTensorView classes =
      memory.allocate(DType::String, batched ? Shape{rows, count} : Shape{count});

  std::vector<int64_t> order(width);
  for (int64_t row = 0; row < rows; ++row) {
    const auto score = [&](int64_t index) { return number_at(scores, row * width + index); };
    const auto rank = [&](int64_t index) {
      return std::pair(std::isnan(score(index)) ? HUGE_VAL : -score(index), index);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {}, rank);
    for (int64_t place = 0; place < count; ++place) {
      const int64_t index = order[place];
      std::string text =
          fmt::format("{:.{}f}:{}", score(index), is_integer(scores.dtype) ? 0 : 6, index);
      if (index < labels.size() && !labels[index].empty()) text += ":" + labels[index];
      classes.values<std::string_view>()[row * count + place] = memory.copy(text);
    }
  }
  return classes;
}

}  // namespace tael::service
