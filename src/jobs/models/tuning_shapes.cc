#include "jobs/models/tuning_shapes.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "engine/runner.h"
#include "engine/tuning.h"
#include "jobs/sample_rows.h"

namespace tael {
namespace {

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// "8x23".
std::vector<int64_t> parse_extents(std::string_view text) {
  std::vector<int64_t> extents;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view digits = take_until(rest, 'x');
    int64_t& extent = extents.emplace_back();
    const char* end = std::to_address(digits.end());
    if (std::from_chars(std::to_address(digits.begin()), end, extent).ptr != end || extent < 1)
      fail(ErrorCode::InvalidArgument, "'{}' is not a shape such as 8x23", text);
  }
  return extents;
}

const Input& input_named(const Graph& graph, std::string_view name) {
  if (name.size() > 1 && name.front() == '\'' && name.back() == '\'')
    name = name.substr(1, name.size() - 2);
  const auto input = std::ranges::find(graph.inputs, name, &Input::name);
  if (input != graph.inputs.end()) return *input;
  std::vector<std::string> names(graph.inputs.size());
  std::ranges::transform(graph.inputs, names.begin(), &Input::name);
  fail(ErrorCode::InvalidArgument, "the model has no input '{}': it has {}", name, join(names));
}

// "ids:8x128,mask:8x128". An input that is left out has the extents that the others imply.
std::vector<int64_t> symbols_of_shapes(const Graph& graph, std::string_view shapes) {
  std::vector<int64_t> symbols = sample_symbols(graph, 1, 64);
  std::vector<bool> stated(symbols.size());
  while (!shapes.empty()) {
    const std::string_view item = take_until(shapes, ',');
    const size_t colon = item.rfind(':');
    if (colon == std::string_view::npos)
      fail(ErrorCode::InvalidArgument, "'{}' is not an input and its shape, such as x:8x23", item);
    const TensorType& type = graph.type(input_named(graph, item.substr(0, colon)).value);
    const std::vector<int64_t> extents = parse_extents(item.substr(colon + 1));
    bool fits = extents.size() == type.dims.size();
    for (size_t axis = 0; fits && axis < extents.size(); ++axis) {
      for (int symbol = 0; symbol < std::ssize(symbols); ++symbol) {
        if (stated[symbol] || !type.dims[axis].mentions(symbol)) continue;
        symbols[symbol] = extents[axis];
        stated[symbol] = true;
      }
      fits = type.dims[axis].evaluate(symbols) == extents[axis];
    }
    if (!fits) {
      fail(ErrorCode::InvalidArgument,
           "{} does not fit the input, which is {}, or the shapes before it", item,
           graph.describe(type));
    }
  }
  for (const Requirement& requirement : graph.requirements) {
    if (requirement.non_negative.evaluate(symbols) < 0)
      fail(ErrorCode::InvalidArgument, "{}", requirement.message);
  }
  return symbols;
}

}  // namespace

std::vector<std::vector<int64_t>> TuningShapes::calls(const Graph& graph) const {
  std::vector<std::vector<int64_t>> all;
  const auto add = [&](std::string_view flag, const std::string& shapes) {
    if (shapes.empty()) return;
    std::vector<int64_t> symbols =
        at_place(setting_name(flag), [&] { return symbols_of_shapes(graph, shapes); });
    if (std::ranges::count(all, symbols) == 0) all.push_back(std::move(symbols));
  };
  add("--optShapes", typical);
  add("--minShapes", least);
  add("--maxShapes", most);
  return all;
}

std::optional<std::vector<int64_t>> TuningShapes::typical_call(const Graph& graph) const {
  const std::vector<std::vector<int64_t>> all = calls(graph);
  return all.empty() ? std::nullopt : std::optional(all[0]);
}

void TuningShapes::apply(Graph& graph, const Backend& backend, int threads,
                         const Notify& notify) const {
  std::vector<TuningCall> timed;
  for (const std::vector<int64_t>& symbols : calls(graph))
    timed.push_back({sample_inputs(graph, symbols), timed.empty() && !typical.empty() ? 2.0 : 1.0});
  if (timed.empty()) return;

  const TuningResult result = tune(graph, backend, timed, threads, seconds);
  const std::string hardware = backend.hardware();
  std::erase_if(graph.tuning, [&](const TunedChoice& old) { return old.hardware == hardware; });
  graph.tuning.insert(graph.tuning.end(), result.choices.begin(), result.choices.end());
  notify(fmt::format("tuned for {}: changed {} of {}, for {:.2f} times the speed", hardware,
                     result.choices.size(), counted(result.asked, "choice"), result.speedup));
  if (result.unanswered > 0) {
    notify(fmt::format("time ran out with {} to go; {} gives more", result.unanswered,
                       setting_name("--tune-seconds")));
  }
}

}  // namespace tael
