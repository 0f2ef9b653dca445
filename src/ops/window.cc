#include "ops/window.h"

#include "base/arithmetic.h"

namespace tael {
namespace {

constexpr std::string_view kWindowSteps = "window";
constexpr std::string_view kWindowRange = "window_range";

}  // namespace

int64_t Window::taps() const {
  int64_t taps = 1;
  for (const Axis& axis : axes) taps = checked_multiply(taps, axis.size);
  return taps;
}

bool has_window(const Node& node) { return node.find(kWindowSteps) != nullptr; }

Window window_of(const Node& node) {
  const auto& steps = node.get<std::vector<int64_t>>(kWindowSteps);
  const Dims& range = node.get<Dims>(kWindowRange);
  check_model(steps.size() % 3 == 0 && range.size() == steps.size() / 3 * 2,
              "a window needs five numbers for each axis");
  for (const int64_t step : steps)
    check_model(step >= 1 && step <= INT32_MAX, "a window cannot have a size or step of {}", step);
  Window window;
  for (size_t i = 0; i < steps.size() / 3; ++i) {
    window.axes.push_back(
        {steps[3 * i], steps[3 * i + 1], steps[3 * i + 2], range[2 * i], range[2 * i + 1]});
  }
  return window;
}

void set_window(Node& node, const Window& window) {
  std::vector<int64_t> steps;
  Dims range;
  for (const Window::Axis& axis : window.axes) {
    steps.insert(steps.end(), {axis.size, axis.stride, axis.dilation});
    range.insert(range.end(), {axis.before, axis.count});
  }
  node.set(kWindowSteps, std::move(steps));
  node.set(kWindowRange, std::move(range));
}

TensorType windowed_type(const Graph& graph, const Node& node) {
  const Window window = window_of(node);
  TensorType type = graph.type(node.inputs[0]);
  check_model(!window.axes.empty() && type.dims.size() == window.axes.size() + 2 &&
                  type.dims.size() <= Shape::kMaxRank,
              "a window of {} axes does not fit {}", window.axes.size(), graph.describe(type));
  if (window.taps() > kMostTaps)
    fail(ErrorCode::Unsupported, "a window of over {} positions is not supported", kMostTaps);
  for (size_t i = 0; i < window.axes.size(); ++i) type.dims[i + 1] = window.axes[i].count;
  return type;
}

TensorType unfolded_type(const Graph& graph, const Node& node) {
  TensorType type = windowed_type(graph, node);
  type.dims.back() = type.dims.back() * window_of(node).taps();
  return type;
}

std::optional<int> carry_window_axis(const Graph& graph, const Node& node, int input, int axis,
                                     int /*output*/) {
  const Dims& dims = graph.type(node.inputs[0]).dims;
  if (input != 0 || axis + 1 == std::ssize(dims)) return std::nullopt;
  return axis == 0 || window_of(node).axes[axis - 1].is_identity(dims[axis]) ? std::optional(axis)
                                                                             : std::nullopt;
}

WindowGrid::WindowGrid(const Node& node, const Shape& x, Symbols symbols)
    : rank_(x.rank() - 2), channels_(x[x.rank() - 1]), windows_(x[0]) {
  const auto& steps = node.get<std::vector<int64_t>>(kWindowSteps);
  const Dims& range = node.get<Dims>(kWindowRange);
  for (size_t i = 0; i < rank_; ++i) {
    Axis& axis = axes_[i];
    axis = {x[i + 1],
            steps[3 * i],
            steps[3 * i + 1],
            steps[3 * i + 2],
            range[2 * i].evaluate(symbols),
            range[2 * i + 1].evaluate(symbols)};
    const int64_t travel = checked_multiply(axis.count, axis.stride);
    checked_add(checked_add(travel, axis.size * axis.dilation + axis.extent),
                checked_multiply(axis.before, axis.before < 0 ? -1 : 1));
    taps_ *= axis.size;
    windows_ = checked_multiply(windows_, axis.count);
  }
}

std::optional<int64_t> WindowGrid::line_at(int64_t window, int64_t tap) const {
  int64_t line = 0;
  int64_t step = 1;
  for (size_t i = rank_; i-- > 0;) {
    const Axis& axis = axes_[i];
    const int64_t at =
        window % axis.count * axis.stride + tap % axis.size * axis.dilation - axis.before;
    if (at < 0 || at >= axis.extent) return std::nullopt;
    line += at * step;
    step *= axis.extent;
    window /= axis.count;
    tap /= axis.size;
  }
  return line + window * step;
}

}  // namespace tael
