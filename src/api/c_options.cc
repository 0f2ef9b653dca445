#include "api/c_options.h"

#include <charconv>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/strings.h"

namespace tael {
namespace {

using Setters = std::map<std::string, std::function<void(const std::string& value)>>;

void apply_options(const char* const* texts, const Setters& setters) {
  for (; texts != nullptr && *texts != nullptr; ++texts) {
    const std::string text = *texts;
    const size_t equals = text.find('=');
    const auto setter = setters.find(text.substr(0, equals));
    if (equals == std::string::npos || setter == setters.end()) {
      std::vector<std::string> names;
      for (const auto& [name, unused] : setters) names.push_back(name);
      fail(ErrorCode::InvalidArgument, "the option '{}' must be name=value, with one of {}", text,
           join(names));
    }
    at_place(text, [&] { setter->second(text.substr(equals + 1)); });
  }
}

template <class Number>
Number option_number(const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    fail(ErrorCode::InvalidArgument, "expected a number");
  return number;
}

bool is_first_choice(const std::string& text, std::string_view first, std::string_view second) {
  if (text != first && text != second)
    fail(ErrorCode::InvalidArgument, "expected {} or {}", first, second);
  return text == first;
}

auto appending_to(std::vector<std::string>& list) {
  return [&list](const std::string& value) { list.push_back(value); };
}

}  // namespace

LoadOptions parse_load_options(const char* const* texts) {
  LoadOptions options;
  using Text = const std::string&;
  apply_options(
      texts,
      {{"device", [&](Text value) { options.device = value; }},
       {"table_memory", [&](Text value) { options.table_memory = option_number<int64_t>(value); }},
       {"resident",
        [&](Text value) { options.resident = is_first_choice(value, "true", "false"); }},
       {"output", appending_to(options.outputs)},
       {"all_rounds",
        [&](Text value) { options.all_rounds = is_first_choice(value, "true", "false"); }},
       {"missing", [&](Text value) { options.missing = option_number<double>(value); }},
       {"category_column", appending_to(options.category_columns)},
       {"extra_output", appending_to(options.extra_outputs)},
       {"op_library", appending_to(options.op_libraries)}});
  return options;
}

StreamOptions parse_stream_options(const char* const* texts) {
  StreamOptions options;
  using Text = const std::string&;
  const auto set_mode = [&](Text value) {
    const bool slides = is_first_choice(value, "window", "carried");
    options.mode = slides ? StreamMode::Window : StreamMode::Carried;
  };
  const auto add_state = [&](Text value) {
    const size_t equals = value.find('=');
    if (equals == std::string::npos)
      fail(ErrorCode::InvalidArgument, "expected state=INPUT=OUTPUT");
    options.states.push_back({value.substr(0, equals), value.substr(equals + 1)});
  };
  apply_options(
      texts, {{"mode", set_mode},
              {"window", [&](Text value) { options.window = option_number<int64_t>(value); }},
              {"state", add_state},
              {"time_axis", [&](Text value) { options.time_axis = option_number<int>(value); }}});
  return options;
}

}  // namespace tael
