#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tael::cli {

// Each of these returns JSON text, so that they nest.

struct JsonMember {
  std::string name;
  std::string json;
};

std::string json_string(std::string_view text);
std::string json_strings(std::span<const std::string> texts);
// NaN and the infinities become null.
std::string json_number(double number);
std::string json_bool(bool truth);
std::string json_array(std::span<const std::string> elements);
std::string json_object(const std::vector<JsonMember>& members);

}  // namespace tael::cli
