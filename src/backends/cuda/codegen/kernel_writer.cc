#include "backends/cuda/codegen/kernel_writer.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/source_text.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "base/strings.h"
#include "engine/tuning.h"
#include "ops/movement.h"

namespace tael::cuda {
namespace {

constexpr double kInstructionsPerCycle = 48;  // On one multiprocessor, in code that mostly loads.
constexpr double kStepLatencyCycles = 300;
// For each multiprocessor. Starting a block takes longer than a turn of its loop.
constexpr int64_t kMostElementBlocks = 8;
constexpr int kMostArgumentWords = 256;
// Kernels add strides to element numbers, so 32 bits serve only well below their limit.
constexpr int64_t kMostNarrowElements = int64_t{1} << 30;

std::string indented(std::string_view text) {
  std::string result;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if (end > start) result += fmt::format("  {}\n", text.substr(start, end - start));
    start = end + 1;
  }
  return result;
}

}  // namespace

int64_t KernelWriter::expected(const Dim& dim) const {
  return std::max<int64_t>(dim.evaluate(setting_.symbols), 1);
}

double KernelWriter::cycles_for(double instructions) const {
  const int multiprocessors = whole_model() ? 1 : setting_.target.multiprocessors;
  return kStepLatencyCycles + instructions / (kInstructionsPerCycle * multiprocessors);
}

std::string KernelWriter::signed_extent(const Dim& dim) {
  if (whole_model()) return dim_text(dim.evaluate(setting_.symbols));
  for (int symbol = 0; symbol < std::ssize(graph().symbols); ++symbol) {
    if (!dim.mentions(symbol) || !symbols_read_.insert(symbol).second) continue;
    const std::string words = header();
    declarations_ += fmt::format("const long long symbol{} = {}[{}];\n", symbol, words,
                                 gpu::kFirstSymbolWord + symbol);
  }
  return dim_text(dim);
}

std::string KernelWriter::extent(const Dim& dim) {
  if (whole_model() || dim.is_constant()) {
    const int64_t value = dim.evaluate(setting_.symbols);
    if (value > 0) return std::to_string(value);
  }
  return fmt::format("Index({})", signed_extent(dim));
}

std::string KernelWriter::elements(ValueId value) {
  return extent(product(graph().type(value).dims));
}

std::string KernelWriter::strided(Dims dims, Dims strides, std::string_view position) {
  // An axis that is known to have one element then costs no division.
  for (Dims* extents : {&dims, &strides}) {
    for (Dim& each : *extents) each = whole_model() ? Dim(each.evaluate(setting_.symbols)) : each;
  }
  std::vector<std::string> terms;
  const Dim all = product(dims);
  Dim inner = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    // Axes that continue one another count as one.
    Dim size = dims[axis];
    const Dim& stride = strides[axis];
    if (size == 1) continue;
    while (axis > 0 && (dims[axis - 1] == 1 || strides[axis - 1] == stride * size))
      size = size * dims[--axis];

    std::string term(position);
    if (inner != 1) term += " / " + extent(inner);
    inner = inner * size;
    if (inner != all) term += " % " + extent(size);
    if (stride != 1) term += " * " + extent(stride);
    if (stride != 0) terms.push_back(term);
  }
  return terms.empty() ? "0" : join(terms, " + ");
}

std::string KernelWriter::element_reader(const Node& node) {
  const TensorType& type = graph().type(node.outputs[0]);
  std::string body =
      product(type.dims) == 0 ? "return {};" : find_operator(graph(), node)->element(*this, node);
  // The compiler can then turn much of the arithmetic on indexes into constant offsets.
  if (whole_model() && product(type.dims) != 0)
    body = fmt::format("__builtin_assume(i < {});\n{}", elements(node.outputs[0]), body);
  return lambda("read", fmt::format("(Index i) -> {}", type_text(type.dtype)), body);
}

std::string KernelWriter::reader(ValueId value) {
  allow_for(value);
  const Node* node = setting_.schedule.inlined(value);
  if (node != nullptr && node->op == kReshape.name) return reader(node->inputs[0]);
  if (!readers_.contains(value)) {
    std::string name;
    if (node != nullptr) {
      name = element_reader(*node);
    } else {
      name = lambda("read", "(Index i)", fmt::format("return {}[i];", dense(value)));
    }
    readers_[value] = name;
  }
  return readers_[value];
}

std::string KernelWriter::dense(ValueId value) {
  allow_for(value);
  if (const Node* node = setting_.schedule.inlined(value))
    return node->op == kReshape.name ? dense(node->inputs[0]) : "";
  const std::string_view type = type_text(graph().type(value).dtype);
  std::string& name = addresses_[value];
  if (name.empty()) {
    name = graph().constant(value) != nullptr
               ? weights(Weights::Form::Plain, value, type)
               : stored(setting_.storage.offsets[value], type, "tensor");
    if (!whole_model()) declarations_ += fmt::format("{0} = aligned({0});\n", name);
  }
  return name;
}

std::optional<ValueId> KernelWriter::in_arena(ValueId value) const {
  if (const Node* node = setting_.schedule.inlined(value))
    return node->op == kReshape.name ? in_arena(node->inputs[0]) : std::nullopt;
  return whole_model() || graph().constant(value) != nullptr ? std::nullopt : std::optional(value);
}

std::string KernelWriter::tensor_map(ValueId value, int64_t row_bytes, int64_t box_rows) {
  allow_for(value);
  const int64_t bytes = byte_size(graph().type(value).dtype, {setting_.storage.elements[value]});
  const std::string name = fresh_name("map");
  arguments_.push_back({.kind = Argument::Kind::TensorMap,
                        .index = setting_.storage.offsets[value],
                        .matrix = {std::max<int64_t>(bytes / row_bytes, 1), row_bytes, box_rows}});
  parameters_.push_back("const __grid_constant__ TensorMap " + name);
  return name;
}

void KernelWriter::allow_for(ValueId value) {
  needs_wide_indexes_ |= setting_.storage.elements[value] >= kMostNarrowElements;
}

// What the leader's follower makes of `value`, which is its element `i`, or a Pack from there on.
std::string KernelWriter::follower_text(ValueId leader) {
  const Node& map = *setting_.schedule.follower(leader);
  const auto& formula = map.get<Formula>("formula");
  const DType from = graph().type(leader).dtype;
  // Only in an output would the bits of a NaN show.
  const bool is_hidden = std::ranges::none_of(graph().outputs, [&](const Output& output) {
    return is_half(graph().type(output.value).dtype);
  });
  if (is_hidden && is_narrowing(graph(), map) && map.inputs[0] == leader && from == DType::F32 &&
      formula.terms.size() == 2 && formula.terms[1].op == ScalarOp::Cast) {
    include("tensor_cores.cuh");
    return fmt::format("narrowed<{}>(value)", type_text(formula.dtype()));
  }
  // The Map gets readers of its own, in which the leader is a variable.
  const std::string given = fresh_name("given");
  declarations_ += fmt::format("{} {};\n", type_text(from), given);
  const auto others = std::exchange(readers_, {});
  readers_[leader] = lambda("read", "(Index)", fmt::format("return {};", given));
  const std::string read = element_reader(map);
  readers_ = others;
  return fmt::format("convert_each(i, value, {})",
                     lambda("follow", fmt::format("(Index i, {} value)", type_text(from)),
                            fmt::format("{} = value; return {}(i);", given, read)));
}

std::string KernelWriter::put(ValueId value, std::string_view exchange) {
  std::string body;
  const std::vector<ValueId>& answered = setting_.schedule.answered_by_last_wave();
  if (const auto output = std::ranges::find(answered, value);
      setting_.steps_answer && output != answered.end()) {
    const std::string answers =
        argument({Argument::Kind::Answer, output - answered.begin()}, "Word", "answers");
    const std::string tag = fresh_name("tag");
    const std::string words = header();
    declarations_ += fmt::format("const Word {} = {}[kTagWord];\n", tag, words);
    body = fmt::format("send({}, i, value, {});", answers, tag);
  } else if (!exchange.empty()) {
    body = fmt::format("{}.publish({} + i, value);", exchange, dense(value));
  } else if (!setting_.schedule.is_only_followed(value)) {
    body = fmt::format("store({} + i, value);", dense(value));
  }
  if (const Node* map = setting_.schedule.follower(value)) {
    const std::string followed = follower_text(value);
    body += fmt::format("\nstore({} + i, {});", dense(map->outputs[0]), followed);
  }
  return lambda("put", "(Index i, auto value)", body);
}

std::string KernelWriter::hold(int64_t bytes) {
  held_bytes_ += bytes;
  return fmt::format("shared + {}", setting_.storage.bytes + held_bytes_ - bytes);
}

std::string KernelWriter::exchange(int64_t bytes) {
  const std::string name = fresh_name("exchange");
  declarations_ += fmt::format("Exchange<{}> {}({});\n", bytes, name, hold(gpu::kExchangeBytes));
  return name;
}

std::string KernelWriter::adopt(const KernelWriter& part) {
  includes_.insert(part.includes_.begin(), part.includes_.end());
  arguments_.insert(arguments_.end(), part.arguments_.begin(), part.arguments_.end());
  parameters_.insert(parameters_.end(), part.parameters_.begin(), part.parameters_.end());
  needs_wide_indexes_ |= part.needs_wide_indexes_;
  return part.declarations_;
}

size_t KernelWriter::choose(Question question) {
  const size_t chosen = apply_tuning(graph(), question);
  if (question.answers.size() > 1) questions_.push_back(std::move(question));
  return chosen;
}

std::string KernelWriter::weights(Weights::Form form, ValueId value,
                                  std::string_view element_type) {
  return argument({.weights = {form, value}}, fmt::format("const {}", element_type), "weights");
}

std::string KernelWriter::argument(const Argument& argument, std::string_view element_type,
                                   std::string_view stem) {
  const std::string name = fresh_name(stem);
  const bool never_written = argument.kind == Argument::Kind::Weights;
  arguments_.push_back(argument);
  parameters_.push_back(
      fmt::format("{}* {}{}", element_type, never_written ? "__restrict__ " : "", name));
  return name;
}

std::string KernelWriter::request() {
  const int words = gpu::transfer_word(std::ssize(graph().symbols), std::ssize(graph().inputs));
  if (words > kMostArgumentWords)
    return argument({Argument::Kind::PinnedRequest}, "const Word", "request");
  const std::string name = fresh_name("request");
  arguments_.push_back({Argument::Kind::Request});
  parameters_.push_back(fmt::format("const __grid_constant__ Request<{}> {}", words, name));
  return name + ".words";
}

std::string KernelWriter::number() {
  const std::string name = fresh_name("number");
  arguments_.push_back({Argument::Kind::Number});
  parameters_.push_back("Word " + name);
  return name;
}

std::string KernelWriter::stored(int64_t offset, std::string_view element_type,
                                 std::string_view stem) {
  if (!whole_model()) return argument({Argument::Kind::Arena, offset}, element_type, stem);
  const std::string name = fresh_name(stem);
  declarations_ += fmt::format("auto* const {} = reinterpret_cast<{}*>(shared + {});\n", name,
                               element_type, offset);
  return name;
}

std::string KernelWriter::header() {
  if (header_.empty()) header_ = stored(setting_.storage.header, "Word", "header");
  return header_;
}

std::string KernelWriter::faults() {
  if (faults_.empty()) faults_ = stored(setting_.storage.faults, "unsigned", "faults");
  return faults_;
}

std::string KernelWriter::fault_reader() {
  return lambda("read", "(Index i)", fmt::format("return {}[i];", faults()));
}

std::string KernelWriter::reject(const Node& node, int input, std::string_view element) {
  include("elements.cuh");
  const std::optional<RowLayout>& layout = setting_.schedule.segment().layout;
  const Dim stride = layout ? layout->strides[node.inputs[input]].value_or(0) : 0;
  const std::string list = faults();
  const std::string rows = extent(Dim::symbol(kBatchSymbol));
  return fmt::format("record_fault({}, {}, {}, {}, {});", list, rows, extent(stride), element,
                     node.outputs[0]);
}

void KernelWriter::check_each(const Dim& count, std::string_view statements) {
  const std::string check = lambda("check", "(Index at)", statements);
  checks_.push_back({fmt::format("{}, {}", extent(count), check), expected(count)});
}

// Each check waits for a load. A step whose blocks are light gives each some blocks of its own, so
// that all those waits pass at once, and beside the step's work.
void KernelWriter::add_checks(StepCode& code) {
  const std::vector<Check> checks = std::exchange(checks_, {});
  if (checks.empty()) return;
  const int64_t most_blocks = setting_.target.multiprocessors / std::ssize(checks);
  std::string text;
  if (code.scratch_bytes > 0 || code.awaits_inputs || most_blocks == 0) {
    for (const Check& check : checks)
      text += fmt::format("for_each_element(blocks, {});\n", check.arguments);
    code.run = code.awaits_inputs ? code.run + '\n' + text : text + code.run;
    return;
  }
  int64_t taken = 0;
  for (const Check& check : checks) {
    const int64_t blocks = std::min(ceil_div(check.expected, code.threads), most_blocks);
    text += fmt::format(
        "if (blocks.index < {}) for_each_element({{blocks.index - {}, {}}}, {});\nelse ",
        taken + blocks, taken, blocks, check.arguments);
    taken += blocks;
  }
  code.run = fmt::format(
      "const Share others{{blocks.index - {0}, blocks.count - {0}}};\n"
      "if (blocks.index >= {0}) {{\nconst Share blocks = others;\n{1}\n}} else {2}{{}}",
      taken, code.run, text);
  code.blocks = std::max<int64_t>(code.blocks, 1) + taken;
}

std::string KernelWriter::lambda(std::string_view stem, std::string_view signature,
                                 std::string_view body) {
  const std::string name = fresh_name(stem);
  declarations_ +=
      body.find('\n') == std::string_view::npos
          ? fmt::format("const auto {} = [&]{} {{ {} }};\n", name, signature, body)
          : fmt::format("const auto {} = [&]{} {{\n{}}};\n", name, signature, indented(body));
  return name;
}

std::string KernelWriter::fresh_name(std::string_view stem) {
  return fmt::format("{}{}{}", stem, name_counts_[std::string(stem)]++, suffix_);
}

StepCode KernelWriter::store_elements(const Node& node) {
  return store_elements(node, element_reader(node), setting_.schedule.element_cost(node));
}

StepCode KernelWriter::store_elements(const Node& node, std::string_view read, int64_t cost) {
  const ValueId output = node.outputs[0];
  const int64_t count = expected(product(graph().type(output).dims));
  const std::string size = elements(output);
  // Where there are threads to spare, each takes neighbours, which share their arithmetic on
  // indexes and are loaded and stored together.
  const Dims& dims = graph().type(output).dims;
  const bool is_in_fours = std::ranges::any_of(
      dims, [](const Dim& dim) { return dim.is_constant() && dim.constant() % 4 == 0; });
  const int pack = !whole_model() && is_in_fours &&
                           count >= 4 * kDefaultThreads * int64_t{setting_.target.multiprocessors}
                       ? 4
                       : 1;
  std::string reader(read);
  if (pack > 1) {
    const auto write_four = find_operator(graph(), node)->four_elements;
    const std::string body = write_four != nullptr ? write_four(*this, node) : "";
    reader = lambda("read", "(Index i)",
                    body.empty() ? fmt::format("return read_four({}, i);", read) : body);
  }
  return {.kernel = "elements",
          .run = fmt::format("store_elements<{}>({}, {}, {}, {});", pack, share(), size, reader,
                             put(output)),
          .cycles = cycles_for(static_cast<double>(count) * (8 + cost)),
          .blocks = std::min(ceil_div(count / pack, kDefaultThreads),
                             kMostElementBlocks * setting_.target.multiprocessors)};
}

std::optional<StepCode> KernelWriter::step(const Node& node) {
  const Operator& known = *find_operator(graph(), node);
  std::optional<StepCode> code =
      known.step != nullptr ? known.step(*this, node) : store_elements(node);
  if (code) complete(*code);
  return code;
}

void KernelWriter::complete(StepCode& code) {
  // A block that had no work must wait too, or the kernel could end before the one that it follows.
  if (code.awaits_inputs) code.run += "\nawait_inputs();";
  add_checks(code);
  if (setting_.is_resident) setting_.free_registers -= code.held_registers;
}

Launch KernelWriter::finish(std::string_view statements, Launch launch, int resident_blocks,
                            int neighbour_threads) const {
  std::string& source = launch.source;
  source = fmt::format(
      "using Index = {};\nconstexpr int kThreads = {};\nconstexpr int kClusterSize = {};\n"
      "constexpr int kArchitecture = {};\n\n",
      needs_wide_indexes_ ? "unsigned long long" : "unsigned", launch.threads,
      setting_.cluster_size, setting_.target.architecture);
  for (const std::string& file : includes_) source += fmt::format("#include \"{}\"\n", file);
  source += fmt::format(
      "\nusing namespace tael;\nusing namespace tael::gpu;\n\n"
      "extern \"C\" __global__ void __launch_bounds__({}, {}){}\n{}({}) {{\n"
      "  extern __shared__ __align__(1024) char shared[];\n{}}}\n",
      launch.threads + neighbour_threads, resident_blocks,
      setting_.cluster_size > 1 ? " __cluster_dims__(kClusterSize)" : "", launch.name,
      join(parameters_, ",\n    "), indented(declarations_) + indented(statements));
  launch.cluster_size = setting_.cluster_size;
  launch.arguments = arguments_;
  return launch;
}

StepInfo describe_step(const Schedule& schedule, const Node& node, std::string kernel) {
  std::vector<std::string> layers;
  for (const Node* each : {&node, schedule.follower(node.outputs[0])}) {
    if (each == nullptr) continue;
    std::ranges::copy(schedule.inlined_layers(each->inputs), std::back_inserter(layers));
    std::ranges::copy(each->layers, std::back_inserter(layers));
  }
  return {node.name, std::move(layers), schedule.graph().type(node.outputs[0]), std::move(kernel)};
}

void describe_answers(const Schedule& schedule, const std::string& kernel,
                      std::vector<StepInfo>& steps) {
  for (const Output& output : schedule.graph().outputs) {
    const Node* node = schedule.inlined(output.value);
    if (node == nullptr) continue;
    StepInfo step = describe_step(schedule, *node, kernel);
    if (node->op != kReshape.name || !step.layers.empty()) steps.push_back(std::move(step));
  }
}

}  // namespace tael::cuda
