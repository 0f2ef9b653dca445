#include "import/pmml/classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/document/scalars.h"
#include "import/ensemble/trees.h"
#include "import/pmml/treatments.h"

namespace tael::pmml {
namespace {

std::optional<double> class_number(std::string_view name) {
  const std::optional<double> number = parse_scalar<double>(trim_space(name));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string class_key(std::string_view name) {
  const std::optional<double> number = class_number(name);
  return number ? fmt::format("{}", *number + 0.0) : std::string(trim_space(name));
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return equal_ignoring_case(class_key(name), word); });
}

}  // namespace

Classes::Classes(Xml model, const Reading& reading) {
  for (const Xml field : model.child("MiningSchema").children("MiningField")) {
    const auto data = reading.data_fields.find(field.get("name"));
    if (is_target(field) && !field_ && data != reading.data_fields.end()) field_ = data->second;
  }
  for (const std::string_view name : values_of(field_, "valid")) add(name);
  is_listed_ = !names_.empty();
  if (!is_listed_) add_named_in(model);
  model.check(!names_.empty(), "it is a classifier, but names no class");
}

void Classes::add(std::string_view name) {
  if (!places_.try_emplace(class_key(name), size()).second) return;
  names_.emplace_back(name);
  checked_output_count(size());
}

void Classes::add_named_in(Xml element) {
  const std::string_view kind = element.name();
  if (element.get("functionName", "classification") != "classification") return;
  if (kind == "NeuralOutput") {
    const Xml norm = element.child("DerivedField").child("NormDiscrete");
    if (norm) add(norm.get("value"));
  }
  const char* attribute = kind == "ScoreDistribution" || kind == "TargetValue" ? "value"
                          : kind == "Node"                                     ? "score"
                                                                               : "targetCategory";
  if (!element.get(attribute, "").empty()) add(element.get(attribute));
  std::vector<Xml> children = element.children();
  if (element.find("multipleModelMethod") == "modelChain" && !children.empty()) {
    // The segments before the last that always runs may have targets of their own.
    const auto last = std::find_if(children.rbegin(), children.rend(),
                                   [](Xml segment) { return bool(segment.child("True")); });
    if (last != children.rend()) children.erase(children.begin(), last.base() - 1);
  }
  for (const Xml child : children) add_named_in(child);
  if (element.find("targetReferenceCategory")) add(element.get("targetReferenceCategory"));
}

std::optional<int32_t> Classes::find(std::string_view name) const {
  auto found = places_.find(name);
  if (found == places_.end()) found = places_.find(class_key(name));
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

int32_t Classes::place_of(std::string_view name, Xml at) const {
  const std::optional<int32_t> place = find(name);
  if (!place)
    at.reject(
        fmt::format("{} is not one of the classes {}", excerpt(name), list_in_quotes(names_)));
  return *place;
}

// Where the dictionary gives no order, they are sorted, as the training libraries sort them.
std::vector<int32_t> Classes::output_order() const {
  std::vector<int32_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  if (!is_listed_) {
    std::ranges::sort(order, {}, [&](int32_t place) {
      return std::pair(class_number(names_[place]).value_or(kInfinity), names_[place]);
    });
  }
  if (size() == 2 && is_one_of(names_[order[0]], {"1", "true", "yes", "y"}) &&
      is_one_of(names_[order[1]], {"0", "-1", "false", "no", "n"}))
    std::swap(order[0], order[1]);
  return order;
}

}  // namespace tael::pmml
