#include "import/document/document.h"

#include <algorithm>
#include <array>
#include <utility>

#include "import/document/scalars.h"
#include "import/document/ubjson_number.h"

namespace tael {
namespace {

// Calls visit(bytes) for each item of a Numbers entry.
template <class Visit>
void for_each_number(const DocumentEntry& list, Visit&& visit) {
  std::string_view rest = list.bytes;
  const size_t width = ubjson_width(list.marker);
  for (size_t i = 0; i < list.size; ++i) {
    const size_t length = width > 0 ? width : std::ranges::find(rest, ',') - rest.begin();
    visit(width > 0 ? rest.substr(0, length) : trim_space(rest.substr(0, length)));
    rest.remove_prefix(std::min(rest.size(), width > 0 ? length : length + 1));
  }
}

std::string number_text(char marker, std::string_view bytes) {
  if (marker == 0) return std::string(bytes);
  if (ubjson_is_float(marker)) return fmt::format("{}", ubjson_number<double>(marker, bytes));
  return fmt::format("{}", ubjson_number<int64_t>(marker, bytes));
}

template <class T>
T decode(char marker, std::string_view bytes) {
  if (marker == 0) return bytes == "true" ? 1 : bytes == "false" ? 0 : scalar_from<T>(bytes);
  if constexpr (std::is_floating_point_v<T>) {
    return ubjson_number<T>(marker, bytes);
  } else {
    if (!ubjson_is_float(marker)) {
      const auto value = ubjson_number<int64_t>(marker, bytes);
      if (std::in_range<T>(value)) return static_cast<T>(value);
    }
    return scalar_from<T>(number_text(marker, bytes));
  }
}

}  // namespace

Element Document::root() const { return {*this, 0}; }

Element Element::operator[](std::string_view member) const {
  expect(is_object(), "an object");
  const std::optional<Element> found = find(member);
  check(found.has_value(), "'{}' is missing", member);
  return *found;
}

std::optional<Element> Element::find(std::string_view member) const {
  if (!is_object()) return std::nullopt;
  for (Element child(*document_, index_ + 1); child.index_ < entry().end;
       child.index_ = child.entry().end) {
    if (child.key() == member && !child.is_null()) return child;
  }
  return std::nullopt;
}

std::vector<Element> Element::members() const {
  expect(is_object(), "an object");
  return children();
}

std::vector<Element> Element::items() const {
  expect(is_list(), "a list");
  check(!is_list_of_numbers(), "expected more than numbers in this list");
  return children();
}

std::vector<Element> Element::items_of(std::string_view member) const {
  const std::optional<Element> list = find(member);
  return list ? list->items() : std::vector<Element>();
}

std::string_view Element::string() const {
  expect(is_string(), "a string");
  return entry().bytes;
}

std::string Element::text() const {
  expect(is_string() || entry().kind == Kind::Number, "a string or a number");
  return number_text(entry().marker, entry().bytes);
}

std::vector<std::string> Element::texts() const {
  std::vector<std::string> all;
  if (entry().kind == Kind::Numbers) {
    for_each_number(
        entry(), [&](std::string_view item) { all.push_back(number_text(entry().marker, item)); });
  } else {
    for (const Element& item : items()) all.push_back(item.text());
  }
  return all;
}

template <class T>
T Element::number() const {
  expect(is_string() || entry().kind == Kind::Number, "a number");
  return blame([&] { return decode<T>(entry().marker, entry().bytes); });
}

template <class T>
std::vector<T> Element::numbers() const {
  std::vector<T> all;
  all.reserve(size());
  if (entry().kind == Kind::Numbers) {
    blame([&] {
      for_each_number(
          entry(), [&](std::string_view item) { all.push_back(decode<T>(entry().marker, item)); });
    });
  } else {
    for (const Element& item : items()) all.push_back(item.number<T>());
  }
  return all;
}

std::string Element::path() const {
  std::string steps;
  for (Element parent = document_->root(); parent.index_ != index_;) {
    Element child(*document_, parent.index_ + 1);
    size_t position = 0;
    for (; child.entry().end <= index_; ++position) child.index_ = child.entry().end;
    if (parent.is_object())
      steps += fmt::format("{}{}", steps.empty() ? "" : ".", child.key().substr(0, 60));
    else
      steps += fmt::format("[{}]", position);
    parent = child;
  }
  return steps;
}

void Element::reject(std::string_view why, ErrorCode code) const {
  fail(code, "{}{}{}", path(), index_ == 0 ? "" : ": ", why);
}

std::vector<Element> Element::children() const {
  std::vector<Element> all;
  for (size_t i = index_ + 1; i < entry().end; i = document_->entries_[i].end)
    all.push_back({*document_, i});
  return all;
}

void Element::expect(bool holds, std::string_view what) const {
  constexpr std::array kKinds = {"null", "a string", "a number", "a list", "a list", "an object"};
  check(holds, "expected {}, but found {}", what, kKinds[static_cast<size_t>(entry().kind)]);
}

template float Element::number() const;
template double Element::number() const;
template int32_t Element::number() const;
template int64_t Element::number() const;
template uint64_t Element::number() const;
template std::vector<float> Element::numbers() const;
template std::vector<double> Element::numbers() const;
template std::vector<int32_t> Element::numbers() const;
template std::vector<int64_t> Element::numbers() const;

}  // namespace tael
