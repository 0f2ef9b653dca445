#include "ir/graph.h"

#include <algorithm>

#include "base/strings.h"

namespace tael {

const AttributeValue* Node::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &found->value;
}

void Node::set(std::string_view attribute, AttributeValue value) {
  std::erase_if(attributes, [&](const Attribute& old) { return old.name == attribute; });
  attributes.push_back({std::string(attribute), std::move(value)});
}

Dim Graph::symbol(std::string_view name) {
  const auto index = std::ranges::find(symbols, name) - symbols.begin();
  if (index == std::ssize(symbols)) symbols.emplace_back(name);
  return Dim::symbol(static_cast<int>(index));
}

ValueId Graph::add_value(TensorType type, std::string name) {
  Shape fixed_extents;
  for (const Dim& dim : type.dims) {
    fixed_extents.push_back(dim.is_constant() ? dim.constant() : 1);
    if (!dim.is_constant() && !dim.never_negative()) {
      require(dim, fmt::format("the input is too short: the model needs {} to be at least 0",
                               dim.to_string(symbols)));
    }
  }
  byte_size(type.dtype, fixed_extents);  // Throws for what no call could hold.
  values.push_back({std::move(name), std::move(type), std::nullopt});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  const ValueId id = add_value({tensor.dtype(), to_dims(tensor.shape())}, std::move(name));
  values[id].constant = std::move(tensor);
  return id;
}

ValueId Graph::add_input(std::string name, TensorType type, std::vector<Column> columns) {
  const ValueId id = add_value(std::move(type), name);
  inputs.push_back({std::move(name), id, std::move(columns)});
  return id;
}

void Graph::require(const Dim& non_negative, std::string message) {
  if (non_negative.never_negative()) return;
  check_model(!non_negative.is_constant(), "{}", message);
  if (std::ranges::find(requirements, non_negative, &Requirement::non_negative) ==
      requirements.end()) {
    requirements.push_back({non_negative, std::move(message)});
  }
}

std::string Graph::describe(const TensorType& type) const {
  std::vector<std::string> extents;
  extents.reserve(type.dims.size());
  for (const Dim& dim : type.dims) extents.push_back(dim.to_string(symbols));
  return fmt::format("{} [{}]", dtype_name(type.dtype), join(extents));
}

}  // namespace tael
