#include "import/onnx/constants.h"

#include <set>

#include "ops/map.h"

namespace tael::onnx {
namespace {

template <class T>
std::vector<T> convert(const Tensor& tensor) {
  check_model(tensor.dtype() != DType::String, "a tensor holds strings in place of numbers");
  Formula formula;
  const Expr converted = cast(Expr::input(formula, 0, tensor.dtype()), dtype_of<T>());
  std::vector<T> values(tensor.shape().elements());
  const TensorView input = tensor.view();
  evaluate_formula(converted.finish(), {&input, 1}, {dtype_of<T>(), tensor.shape(), values.data()});
  return values;
}

}  // namespace

std::vector<int64_t> to_integers(const Tensor& tensor) { return convert<int64_t>(tensor); }
std::vector<double> to_doubles(const Tensor& tensor) { return convert<double>(tensor); }

std::vector<std::string> distinct_strings(const Tensor& tensor) {
  const auto strings = tensor.values<std::string_view>();
  const std::set<std::string_view> distinct(strings.begin(), strings.end());
  return {distinct.begin(), distinct.end()};
}

}  // namespace tael::onnx
