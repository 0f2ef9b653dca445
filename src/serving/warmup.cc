#include "serving/warmup.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/file.h"
#include "serving/raw_tensor.h"
#include "table/convert.h"

namespace tael::serving {
namespace {

MutableTensorView zeros(DType dtype, const Shape& shape, Arena& memory) {
  const MutableTensorView tensor = memory.allocate(dtype, shape);
  if (dtype == DType::String)
    std::ranges::fill(tensor.values<std::string_view>(), std::string_view());
  else
    std::memset(tensor.data, 0, byte_size(dtype, shape));
  return tensor;
}

template <class Next>
void set_elements(const MutableTensorView& tensor, Next next) {
  auto* element = static_cast<std::byte*>(tensor.data);
  for (int64_t i = 0; i < tensor.shape.elements(); ++i, element += element_size(tensor.dtype))
    store_number(next(), tensor.dtype, element);
}

// Integers stay 0 or 1, which any mask or table takes.
void randomise(const MutableTensorView& tensor) {
  std::minstd_rand random;
  std::uniform_real_distribution<double> unit;
  const bool whole = !is_float(tensor.dtype) && !is_half(tensor.dtype);
  set_elements(tensor, [&] { return whole ? random() % 2 : unit(random); });
}

TensorView make_input(const Warmup::Input& input, int64_t rows, bool batched,
                      const std::string& folder, Arena& memory) {
  Shape shape;
  if (batched) shape.push_back(rows);
  for (const int64_t extent : input.shape) shape.push_back(extent);
  if (input.file.empty()) {
    const MutableTensorView tensor = zeros(input.dtype, shape, memory);
    if (input.random && input.dtype != DType::String) randomise(tensor);
    return tensor;
  }
  const Buffer row = read_file(folder + "/warmup/" + input.file);
  std::string repeated;
  for (int64_t i = 0; i < rows; ++i) repeated += row.text();
  return at_place(input.file,
                  [&] { return read_raw_tensor(input.dtype, shape, repeated, memory); });
}

}  // namespace

void fill_from_warmup(const Warmup& warmup, const Signature& signature, const std::string& folder,
                      Request& request) {
  const bool batched = signature.max_rows > 0;
  check_model(warmup.rows <= std::max<int64_t>(signature.max_rows, 1),
              "batch_size is above max_batch_size");
  for (const auto& [name, input] : warmup.inputs)
    check_model(find_tensor(signature.inputs, name) >= 0, "the model has no input '{}'", name);
  for (const TensorSpec& spec : signature.inputs) {
    const auto input = warmup.inputs.find(spec.name);
    check_model(input != warmup.inputs.end(), "it lacks the input '{}'", spec.name);
    request.inputs.push_back(
        make_input(input->second, warmup.rows, batched, folder, request.memory));
  }
}

void fill_with_blanks(const Signature& signature, int64_t rows, Request& request) {
  for (const TensorSpec& spec : signature.inputs) {
    Shape shape;
    for (const int64_t extent : spec.shape) shape.push_back(extent == kAnyExtent ? 1 : extent);
    if (signature.max_rows > 0) shape[0] = rows;
    const MutableTensorView tensor = zeros(spec.dtype, shape, request.memory);
    if (spec.dtype != DType::String && std::ranges::count(spec.shape, kAnyExtent) > 1)
      set_elements(tensor, [] { return 1; });
    request.inputs.push_back(tensor);
  }
}

}  // namespace tael::serving
