#include "net/headers.h"

#include <algorithm>
#include <charconv>

#include "base/strings.h"

namespace tael::net {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  T number{};
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || !(number >= 0)) return std::nullopt;
  return number;
}

}  // namespace

void Headers::add(std::string_view name, std::string_view value) {
  fields_.push_back({static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(name.size()),
                     static_cast<uint32_t>(value.size())});
  text_.append(name).append(value);
}

void Headers::clear() {
  text_.clear();
  fields_.clear();
}

bool Headers::has_name(const Field& field, std::string_view name) const {
  return field.name_size == name.size() &&
         equal_ignoring_case({text_.data() + field.start, field.name_size}, name);
}

std::string_view Headers::value_of(const Field& field) const {
  return {text_.data() + field.start + field.name_size, field.value_size};
}

std::string_view Headers::operator[](std::string_view name) const {
  for (const Field& field : fields_) {
    if (has_name(field, name)) return value_of(field);
  }
  return {};
}

int Headers::count(std::string_view name) const {
  return static_cast<int>(
      std::ranges::count_if(fields_, [&](const Field& field) { return has_name(field, name); }));
}

std::string Headers::joined(std::string_view name) const {
  std::string list;
  for (const Field& field : fields_) {
    if (has_name(field, name)) list.append(list.empty() ? "" : ",").append(value_of(field));
  }
  return list;
}

std::string_view take_item(std::string_view& list, char separator) {
  std::string_view item = list.substr(0, list.find(separator));
  list.remove_prefix(std::min(item.size() + 1, list.size()));
  while (item.starts_with(' ') || item.starts_with('\t')) item.remove_prefix(1);
  while (item.ends_with(' ') || item.ends_with('\t')) item.remove_suffix(1);
  return item;
}

std::optional<int64_t> parse_count(std::string_view text) { return parse_whole<int64_t>(text); }
std::optional<double> parse_amount(std::string_view text) { return parse_whole<double>(text); }

void percent_decode(std::string_view text, std::string& decoded) {
  decoded.clear();
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool escaped = text[i] == '%' && i + 2 < text.size() &&
                         std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escaped ? static_cast<char>(byte) : text[i];
    if (escaped) i += 2;
  }
}

}  // namespace tael::net
