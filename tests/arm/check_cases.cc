// check_cases FILE.tael...: holds this processor's kernels to the bits that write_cases found,
// perhaps on another processor.

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "backends/cpu/cpu_backend.h"
#include "base/file.h"
#include "engine/engine_file.h"
#include "engine/runner.h"

namespace tael {
namespace {

bool same_bits(const TensorView& got, const TensorView& expected) {
  if (got.dtype != expected.dtype || got.shape != expected.shape) return false;
  if (got.dtype == DType::String)
    return std::ranges::equal(got.values<std::string_view>(), expected.values<std::string_view>());
  return std::memcmp(got.data, expected.data, byte_size(got.dtype, got.shape)) == 0;
}

// On the first `rows` of the samples, or with none on all of them.
bool conforms(Runner& runner, const Graph& bits, std::optional<int64_t> rows) {
  std::vector<TensorView> views;
  for (const Output& output : bits.outputs) {
    views.push_back(bits.constant(output.value)->view());
    if (rows) views.back().shape[0] = *rows;
  }
  const size_t inputs = runner.engine().graph().inputs.size();
  return std::ranges::equal(runner.run(std::span(views).first(inputs)).outputs,
                            std::span(views).subspan(inputs), same_bits);
}

bool conforms(std::filesystem::path path) {
  Runner runner(std::make_shared<Engine>(read_engine_file(map_file(path)), *make_cpu_backend()));
  const Graph bits = read_engine_file(map_file(path.replace_extension(".bits")));
  const auto first_rows_conform = [&](int64_t rows) { return conforms(runner, bits, rows); };
  return conforms(runner, bits, std::nullopt) &&
         (!runner.engine().batches_rows() ||
          std::ranges::all_of(std::array{1, 2, 3, 5, 17}, first_rows_conform));
}

}  // namespace
}  // namespace tael

int main(int count, char** arguments) {
  int passed = 0;
  for (const char* path : std::span(arguments, count).subspan(1)) {
    if (tael::conforms(path))
      ++passed;
    else
      fmt::print("{} has other bits\n", path);
  }
  fmt::print("{} of {} cases have the same bits on {}\n", passed, count - 1,
             tael::make_cpu_backend()->description());
  return passed > 0 && passed == count - 1 ? 0 : 1;
}
