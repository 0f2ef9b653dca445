#include "cli/json_writer.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/strings.h"
#include "base/utf8.h"

namespace tael::cli {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char32_t character : to_utf32(text)) {
    if (character == '"' || character == '\\') json += '\\';
    if (character < ' ')
      json += fmt::format("\\u{:04x}", static_cast<int>(character));
    else
      append_utf8(character, json);
  }
  return json + '"';
}

std::string json_strings(std::span<const std::string> texts) {
  std::vector<std::string> elements(texts.size());
  std::ranges::transform(texts, elements.begin(), json_string);
  return json_array(elements);
}

std::string json_number(double number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

std::string json_bool(bool truth) { return truth ? "true" : "false"; }

std::string json_array(std::span<const std::string> elements) { return "[" + join(elements) + "]"; }

std::string json_object(const std::vector<JsonMember>& members) {
  std::vector<std::string> parts;
  parts.reserve(members.size());
  for (const auto& [name, json] : members) parts.push_back(json_string(name) + ": " + json);
  return "{" + join(parts) + "}";
}

}  // namespace tael::cli
