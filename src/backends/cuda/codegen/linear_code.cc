#include <algorithm>
#include <numeric>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/codegen/linear_shapes.h"
#include "backends/cuda/codegen/rounding.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/codegen/window_code.h"
#include "ops/epilogue.h"
#include "ops/half_operands.h"
#include "ops/matmul.h"

namespace tael::cuda {
namespace {

// Up to this width one tile spans the output, so each element of x is read once.
constexpr int64_t kWidestSingleTile = 64;
// Up to this depth, reading x again for each tile costs little beside storing the tile.
constexpr int64_t kMostRereadDepth = 16;

constexpr int64_t kMostShallowDepth = 4;

constexpr double kExchangeCycles = 250;
constexpr double kLeastCyclesToSpread =
    1200;  // A shorter product mostly waits for its first loads.

constexpr int64_t kWholeModelScratchBytes = 40 << 10;

constexpr size_t kMostCandidates = 8;

const Shape& weights_shape(const Graph& graph, const Node& node) {
  return graph.constant(node.inputs[1])->shape();
}

bool supports_linear(const Graph& graph, const Node& node) {
  const Shape& shape = weights_shape(graph, node);
  const bool narrow = graph.type(node.inputs[1]).dtype != DType::F32;
  return shape.elements() > 0 && std::max(shape[0], shape[1]) < (narrow ? 1 << 22 : 1 << 28);
}

Access linear_access(const Graph& graph, const Node& node, int input) {
  if (const Shape& shape = weights_shape(graph, node); input == 0)
    return shape[1] <= kWidestSingleTile || shape[0] <= kMostRereadDepth ? Access::Once
                                                                         : Access::Rows;
  return is_per_column(graph, node, node.inputs[input]) ? Access::Repeatedly : Access::Once;
}

// The likeliest to be fastest, unless tuning found another.
LinearShape choose_shape(KernelWriter& writer, const Product& product,
                         std::vector<LinearShape> shapes) {
  std::ranges::stable_sort(shapes, {}, &LinearShape::cycles);
  shapes.resize(std::min(shapes.size(), kMostCandidates));
  Question question{fmt::format("the {} product {}x{}x{}", dtype_name(product.dtype), product.rows,
                                product.depth, product.width)};
  for (const LinearShape& shape : shapes) question.answers.push_back(shape.kernel);
  return shapes[writer.choose(std::move(question))];
}

struct Choice {
  std::optional<LinearShape> shape;
  bool divided_in_cluster = false;
};

Choice choose_in_whole_model(const Product& product, int cluster_size) {
  const auto best_on = [&](int blocks) -> std::optional<LinearShape> {
    const auto shapes =
        shapes_by_runs(product, {blocks, kWholeModelScratchBytes, Room::Rows::Shared});
    if (shapes.empty()) return std::nullopt;
    return *std::ranges::min_element(shapes, {}, &LinearShape::cycles);
  };
  const std::optional<LinearShape> alone = best_on(1);
  if (!alone || cluster_size == 1) return {alone};
  LinearShape divided = *best_on(cluster_size);
  divided.cycles += kExchangeCycles;
  return divided.cycles < alone->cycles ? Choice{divided, true} : Choice{alone};
}

Choice choose_for_own_kernel(KernelWriter& writer, const Product& product, bool is_stored) {
  const Target& target = writer.setting().target;
  const Room room{target.multiprocessors,
                  std::min<int64_t>(target.shared_bytes, kHalfOfSharedBytes),
                  is_stored ? Room::Rows::Stored : Room::Rows::Computed};
  std::vector<LinearShape> shapes = shapes_by_tiles(product, room);
  std::ranges::move(shapes_by_runs(product, room), std::back_inserter(shapes));
  return {choose_shape(writer, product, std::move(shapes))};
}

// As kernels/linear.cuh describes, but that with `is_given_bias` the kernel loads the bias.
std::string write_epilogue(KernelWriter& writer, const Node& node, const Product& product,
                           bool is_given_bias = false) {
  std::string loads;
  int count = 0;
  const auto load = [&](const std::string& read, std::string_view at) {
    loads += fmt::format("const float x{} = {}({});\n", count, read, at);
    return fmt::format("x{}", count++);
  };
  const std::string bias = is_given_bias ? "bias" : load(writer.reader(node.inputs[2]), "column");
  std::vector<std::string> inputs{"sum + " + bias};
  if (product.dtype == DType::I8) {
    const std::string step =
        load(writer.reader(node.inputs[kStepsInput]), fmt::format("i / {}", product.width));
    const std::string scale = load(writer.reader(node.inputs[kScalesInput]), "column");
    inputs[0] = fmt::format("math::fma(float(sum) * {}, {}, {})", step, scale, bias);
  }
  for (const ValueId extra : std::span(node.inputs).subspan(first_extra(node))) {
    inputs.push_back(
        load(writer.reader(extra), is_per_column(writer.graph(), node, extra) ? "column" : "i"));
  }
  const Formula* epilogue = epilogue_of(node);
  Math math = Math::Exact;
  if (is_half(product.dtype))
    math = node.find(kHalfOperandsAttribute) != nullptr ? Math::Quick : Math::QuickErf;
  const std::string result = epilogue != nullptr ? formula_text(*epilogue, inputs, math)
                                                 : fmt::format("return {};", inputs[0]);
  return writer.lambda(
      "finish", is_given_bias ? "(Index i, Index column, float bias)" : "(Index i, Index column)",
      fmt::format("{}return [=](auto sum) -> float {{\n{}\n}};", loads, result));
}

StepCode step_of(const LinearShape& shape) {
  return {.kernel = shape.kernel,
          .scratch_bytes = shape.scratch_bytes,
          .cycles = shape.cycles,
          .must_spread = shape.cycles >= kLeastCyclesToSpread,
          .blocks = shape.blocks,
          .threads = shape.threads,
          .resident_blocks = shape.resident_blocks};
}

StepCode few_outputs_step(KernelWriter& writer, const Node& node, const Product& product,
                          const LinearShape& shape) {
  writer.include(shape.file);
  const std::string name = writer.fresh_name("linear");
  const std::string x = writer.reader(node.inputs[0]);
  const std::string finish = write_epilogue(writer, node, product);
  StepCode code = step_of(shape);
  code.held_registers = shape.held_registers;
  code.preload = fmt::format("const {} {}({});", shape.type, name, writer.dense(node.inputs[1]));
  code.run =
      fmt::format("{}.run({}, {}, {}, scratch);", name, x, finish, writer.put(node.outputs[0]));
  return code;
}

std::optional<StepCode> float32_step(KernelWriter& writer, const Node& node, const Product& product,
                                     const Dim& rows) {
  const std::string memory = writer.whole_model() ? "" : writer.dense(node.inputs[0]);
  const auto [shape, divided] = writer.whole_model()
                                    ? choose_in_whole_model(product, writer.setting().cluster_size)
                                    : choose_for_own_kernel(writer, product, !memory.empty());
  if (!shape) return std::nullopt;

  writer.include(shape->file);
  const std::string name = writer.fresh_name("linear");
  const std::string weights = writer.weights(Weights::Form::Quads, node.inputs[1], "float4");
  const std::string x = shape->copies_windows && has_window_rows(writer, node.inputs[0])
                            ? write_window_rows(writer, node.inputs[0])
                        : memory.empty() ? writer.reader(node.inputs[0])
                                         : fmt::format("GlobalRows{{{}}}", memory);
  const std::string finish = write_epilogue(writer, node, product);
  const std::string count = writer.extent(rows);

  StepCode code = step_of(*shape);
  const bool held =
      shape->held_registers > 0 && shape->held_registers <= writer.setting().free_registers;
  if (held) code.held_registers = shape->held_registers;
  (held ? code.preload : code.prepare) = fmt::format(
      "{} {}({}, {});", shape->type, name, divided ? "whole_cluster()" : writer.share(), weights);
  if (divided) code.exchange = writer.exchange(4 * product.rows * product.width);
  code.run = fmt::format("{}.run({}, {}, {}, {}, scratch);", name, count, x, finish,
                         writer.put(node.outputs[0], code.exchange));
  return code;
}

int64_t row_bytes(const Product& product) { return byte_size(product.dtype, {product.depth}); }

// Notes in the product how its x can be fetched.
void find_fetches(const KernelWriter& writer, ValueId x, Product& product) {
  if (writer.whole_model()) return;
  if (writer.in_arena(x) && row_bytes(product) % 4 == 0) {
    product.piece_bytes = std::gcd(row_bytes(product), 16);
    product.is_mapped = product.piece_bytes == 16;
  } else if (has_window_rows(writer, x)) {
    product.piece_bytes = 16;
  }
}

std::string write_narrow_rows(KernelWriter& writer, ValueId x, const Product& product,
                              const LinearShape& shape) {
  if (product.piece_bytes == 0) return writer.reader(x);
  const std::optional<ValueId> stored = writer.in_arena(x);
  if (!stored) return write_window_rows(writer, x);
  if (shape.box_rows > 0)
    return fmt::format("MappedRows{{{}}}",
                       writer.tensor_map(*stored, row_bytes(product), shape.box_rows));
  return fmt::format("NarrowRows<Pack<unsigned, {}>>{{{}}}", product.piece_bytes / 4,
                     writer.dense(x));
}

StepCode tensor_core_step(KernelWriter& writer, const Node& node, Product product,
                          const Dim& rows) {
  const Setting& setting = writer.setting();
  if (product.dtype == DType::BF16 && setting.target.architecture < 80) {
    fail(ErrorCode::Unsupported,
         "this GPU (sm_{}) has no bfloat16 arithmetic; build the engine in FP16",
         setting.target.architecture);
  }
  find_fetches(writer, node.inputs[0], product);
  product.adds_tensor = !std::ranges::all_of(
      std::span(node.inputs).subspan(first_extra(node)),
      [&](ValueId extra) { return is_per_column(writer.graph(), node, extra); });
  const std::optional<TokenSymbol>& tokens = setting.schedule.segment().tokens;
  product.rows_vary = tokens && rows.mentions(tokens->index);
  const LinearShape shape =
      writer.whole_model()
          ? shape_by_warps(product, setting.free_registers)
          : choose_shape(writer, product, shapes_by_cores(product, setting.target));
  writer.include(shape.file);
  const std::string x = write_narrow_rows(writer, node.inputs[0], product, shape);
  const std::string name = writer.fresh_name("linear");
  const std::string weights = writer.weights(
      writer.whole_model() ? Weights::Form::Steps : Weights::Form::Panels, node.inputs[1], "uint4");
  const std::string finish = write_epilogue(writer, node, product, writer.whole_model());
  const std::string put = writer.put(node.outputs[0]);

  StepCode code = step_of(shape);
  code.run = fmt::format("{}.run({}, {}, {}, scratch);", name, x, finish, put);
  if (writer.whole_model()) {
    code.held_registers = shape.held_registers;
    code.preload = fmt::format("const {} {}({}, {});", shape.type, name, weights,
                               writer.dense(node.inputs[2]));
  } else if (shape.awaits_inputs) {
    code.awaits_inputs = true;
    code.run = fmt::format("{}({}, scratch)\n    .run(blocks, {}, {}, {}, {}, await_inputs);",
                           shape.type, weights, writer.extent(rows), x, finish, put);
  } else {
    code.prepare = fmt::format("const {} {}(blocks, {}, {}, shared + {});", shape.type, name,
                               writer.extent(rows), weights, shape.scratch_bytes);
    code.scratch_bytes += shape.weight_bytes;
  }
  return code;
}

// With so little depth there is nothing to share, and a thread computes whole results.
StepCode shallow_step(KernelWriter& writer, const Node& node, const Product& product) {
  writer.include("elements.cuh");
  const std::string x = writer.reader(node.inputs[0]);
  const std::string weights = writer.reader(node.inputs[1]);
  const std::string finish = write_epilogue(writer, node, product);
  const std::string read = writer.lambda(
      "read", "(Index i) -> float",
      fmt::format("return {0}(i, i % {1})(sum_of_products<float, {2}>(\n"
                  "    [&](Index k) {{ return {3}(i / {1} * {4} + k); }},\n"
                  "    [&](Index k) {{ return {5}(k * {1} + i % {1}); }}, {4}));",
                  finish, product.width, product.run_length, x, product.depth, weights));
  return writer.store_elements(node, read, 4 * product.depth);
}

std::optional<StepCode> linear_step(KernelWriter& writer, const Node& node) {
  const Graph& graph = writer.graph();
  const std::span<const Dim> dims = graph.type(node.outputs[0]).dims;
  const Dim rows = product(dims.first(dims.size() - 1));
  // A whole model's products are compiled for their rows, and must have some.
  if (writer.whole_model() && rows.evaluate(writer.setting().symbols) == 0) return std::nullopt;
  const Shape& extents = weights_shape(graph, node);
  const Product sizes{writer.expected(rows), extents[0], extents[1], graph.run_length,
                      graph.type(node.inputs[1]).dtype};
  if (sizes.dtype != DType::F32) return tensor_core_step(writer, node, sizes, rows);
  if (const auto shape = writer.whole_model() ? shape_by_lanes(sizes) : std::nullopt)
    return few_outputs_step(writer, node, sizes, *shape);
  if (!writer.whole_model() && sizes.depth <= kMostShallowDepth)
    return shallow_step(writer, node, sizes);
  return float32_step(writer, node, sizes, rows);
}

}  // namespace

const Operator kLinearCode{.name = "Linear",
                           .heavy = true,
                           .puts = true,
                           .is_supported = supports_linear,
                           .access = linear_access,
                           .step = linear_step};
const Operator kIntegerLinearCode{.name = "IntegerLinear",
                                  .heavy = true,
                                  .puts = true,
                                  .is_supported = supports_linear,
                                  .access = linear_access,
                                  .step = linear_step};

}  // namespace tael::cuda
