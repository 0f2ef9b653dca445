#include "import/lightgbm/model_text.h"

#include <algorithm>

#include "base/error.h"
#include "import/document/scalars.h"

namespace tael::lightgbm {

void Section::add(std::string_view line, size_t number) {
  const size_t equals = std::min(line.find('='), line.size());
  lines_.push_back(
      {line.substr(0, equals), line.substr(std::min(equals + 1, line.size())), number});
}

const Section::Line* Section::find(std::string_view key) const {
  const auto line = std::ranges::find(lines_, key, &Line::key);
  return line == lines_.end() ? nullptr : &*line;
}

const Section::Line& Section::get(std::string_view key) const {
  const Line* line = find(key);
  check_model(line != nullptr, "the section at line {} has no '{}'", first_line_, key);
  return *line;
}

std::string_view Section::text(std::string_view key) const { return get(key).value; }

template <class T>
std::vector<T> Section::numbers(std::string_view key, size_t count) const {
  if (count == 0 && !has(key)) return {};
  const Line& line = get(key);
  return at_place(fmt::format("line {}: {}", line.number, key), [&] {
    std::vector<T> values;
    for (const std::string_view word : split_on(line.value, " "))
      values.push_back(scalar_from<T>(word));
    check_model(values.size() == count, "expected {} numbers, but found {}", count, values.size());
    return values;
  });
}

template std::vector<double> Section::numbers(std::string_view, size_t) const;
template std::vector<int32_t> Section::numbers(std::string_view, size_t) const;
template std::vector<int64_t> Section::numbers(std::string_view, size_t) const;

int32_t Section::count(std::string_view key) const {
  const int32_t value = numbers<int32_t>(key, 1).front();
  check_model(value >= 0, "line {}: {} is negative", get(key).number, key);
  return value;
}

ModelText split_model(std::string_view text) {
  constexpr std::string_view kPandas = "pandas_categorical:";
  constexpr std::string_view kCategorical = "[categorical_feature:";
  enum class Part { Trees, Tail, Parameters } part = Part::Trees;
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  ModelText model;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t length = std::min(text.find(line_end), text.size());
    const std::string_view line = trim_space(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
    if (line.empty()) continue;

    if (line == "end of trees" || line == "feature importances:" || line == "end of parameters") {
      part = Part::Tail;
    } else if (part == Part::Trees) {
      if (line.starts_with("Tree=")) model.trees.emplace_back(number);
      (model.trees.empty() ? model.header : model.trees.back()).add(line, number);
    } else if (line == "parameters:") {
      part = Part::Parameters;
    } else if (line.starts_with(kCategorical)) {
      model.categorical_feature = line.substr(kCategorical.size());
    } else if (line.starts_with(kPandas)) {
      model.pandas_categorical = trim_space(line.substr(kPandas.size()));
      check_model(!model.pandas_categorical.empty(), "the file is truncated at line {}", number);
    } else {
      check_model(!kPandas.starts_with(line), "the file is truncated at line {}", number);
    }
  }
  check_model(part != Part::Trees, "the file is truncated: it has no line 'end of trees'");
  check_model(part != Part::Parameters,
              "the file is truncated: it has no line 'end of parameters'");
  return model;
}

}  // namespace tael::lightgbm
